//! The files under a folder. Each is either listed, or recorded as passed over; only `.git` is neither.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::passed_over::{PassedOver, Why};
use crate::manifest::{Error, Format, Place};

/// What becomes of files and folders whose names start with a dot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hidden {
    Listed,
    /// For commands that copy what they read, since tools keep their credentials in such files.
    PassedOver,
}

pub struct Listed {
    pub path: PathBuf,
    /// Whether it, or a folder between it and the one that was named, is hidden.
    pub is_hidden: bool,
}

/// Expands each folder to the YAML and JSON files below it, in order of name, and goes on past what
/// cannot be listed. A file that is reached twice is listed once.
pub fn list(
    paths: &[PathBuf],
    hidden: Hidden,
    passed_over: &mut PassedOver,
) -> Vec<Result<Listed, Error>> {
    let mut files = Vec::new();
    for path in paths {
        if path == "-" || !path.is_dir() {
            files.push(Ok(Listed { path: path.clone(), is_hidden: false }));
        } else {
            files.extend(walk(path, hidden, passed_over));
        }
    }
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut seen = HashSet::new();
    files.retain(|file| file.as_ref().map_or(true, |file| seen.insert(real(&file.path))));
    passed_over.retain(|path| seen.insert(real(path)));
    files
}

fn walk(root: &Path, hidden: Hidden, passed_over: &mut PassedOver) -> Vec<Result<Listed, Error>> {
    let is_hidden = |path: &Path| {
        let mut names = path.strip_prefix(root).into_iter().flatten();
        names.any(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    let mut files = Vec::new();
    let entries = WalkDir::new(root).min_depth(1).follow_links(true).sort_by_file_name();
    let mut entries = entries.into_iter().filter_entry(|entry| entry.file_name() != ".git");
    while let Some(entry) = entries.next() {
        match entry {
            Ok(entry) => {
                let (kind, path) = (entry.file_type(), entry.into_path());
                let is_hidden = is_hidden(&path);
                if is_hidden && hidden == Hidden::PassedOver {
                    if kind.is_dir() {
                        entries.skip_current_dir();
                    }
                    passed_over.add(Why::Hidden, path);
                } else if kind.is_file() && is_manifest(&path) {
                    files.push(Ok(Listed { path, is_hidden }));
                } else if kind.is_file() {
                    passed_over.add(Why::OtherName, path);
                } else if !kind.is_dir() {
                    passed_over.add(Why::Unreadable, path);
                }
            }
            // A link to a folder above leads to nothing new.
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error) => {
                let path = error.path().unwrap_or(root).to_owned();
                let cause = io::Error::from(error).kind();
                if is_hidden(&path) || (cause == io::ErrorKind::NotFound && !is_manifest(&path)) {
                    passed_over.add(Why::Unreadable, path);
                } else {
                    files.push(Err(
                        Place::of_path(&path).error(format_args!("cannot read: {cause}"))
                    ));
                }
            }
        }
    }
    files
}

fn is_manifest(path: &Path) -> bool {
    Format::of_file(path).is_some()
}
