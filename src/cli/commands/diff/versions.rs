//! The two versions of a file, and what each holds.

use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};

use crate::cli::files::survey::{self, File};
use crate::cli::recipient::config::{self, Config};
use crate::cli::terminal::Misuse;
use crate::manifest::{Error, Format, Place, Source, Stream, read_bytes};

#[derive(PartialEq)]
pub enum Version {
    Absent,
    Bytes(Vec<u8>),
    /// With the cause.
    Unread(String),
    /// What it is instead of a file.
    Elsewhere(&'static str),
}

pub struct ChangedFile {
    /// From the top of the repository.
    pub name: String,
    pub is_pin: bool,
    pub old: Content,
    pub new: Content,
}

pub enum Content {
    Manifests(Stream),
    /// A Helm template that names a Secret.
    Template(String),
    /// Any other file, with no text if it is binary or absent.
    Other(String),
    /// It may hold a Secret, and cannot be read. With the cause.
    Broken(String),
    Elsewhere(&'static str),
}

impl ChangedFile {
    /// None if the two are the same. Only a manifest is parsed.
    pub fn if_relevant(name: &Path, path: PathBuf, old: Version, new: Version) -> Option<Self> {
        if old == new && matches!(new, Version::Bytes(_) | Version::Absent) {
            return None;
        }
        let (old, new) = rayon::join(|| content(&path, old), || content(&path, new));
        let is_pin = name.ends_with(config::FILE_NAME)
            || name.parent().is_some_and(|folder| folder.ends_with(config::PINS_FOLDER))
            || (may_be_public_key(&new) && is_named_by_rule(&path));
        Some(Self { name: name.display().to_string(), is_pin, old, new })
    }
}

fn may_be_public_key(content: &Content) -> bool {
    let signs = ["CERTIFICATE", "age1"];
    matches!(content, Content::Other(text) if signs.iter().any(|sign| text.contains(sign)))
}

/// A rule that was written by hand may keep its keys in any folder.
fn is_named_by_rule(path: &Path) -> bool {
    let real = path.canonicalize().ok();
    let is_it = |named: &Path| real.is_some() && named.canonicalize().ok() == real;
    let configs = path.ancestors().filter_map(|it| Config::read(&it.join(config::FILE_NAME)).ok());
    configs.flat_map(|config| config.rules).any(|rule| {
        let recipients = rule.recipients.iter().filter_map(|source| source.path());
        recipients.chain(rule.certificate.as_deref()).any(is_it)
    })
}

fn content(path: &Path, version: Version) -> Content {
    let text = |bytes: &[u8]| Source::from_bytes("", bytes).map(|it| it.text).unwrap_or_default();
    let is_manifest = Format::of_file(path).is_some();
    match version {
        Version::Bytes(bytes) if is_manifest => match survey::classify_secrets(path, &bytes) {
            File::Manifests(stream) => Content::Manifests(stream),
            File::Broken(error) => Content::Broken(cause(&error)),
            File::ChartTemplate(..) if text(&bytes).contains("Secret") => {
                Content::Template(text(&bytes))
            }
            File::ChartTemplate(..) | File::Foreign(..) => Content::Other(text(&bytes)),
        },
        Version::Bytes(bytes) => Content::Other(text(&bytes)),
        Version::Unread(cause) if is_manifest => Content::Broken(cause),
        Version::Unread(_) | Version::Absent => Content::Other(String::new()),
        Version::Elsewhere(what) => Content::Elsewhere(what),
    }
}

fn cause(Error { place, problem }: &Error) -> String {
    place.line.map_or(problem.clone(), |line| format!("line {line}: {problem}"))
}

/// For what Kustomize or Helm rendered, where an empty input is most often a build that failed.
pub fn of_two_files(old: &Path, new: &[PathBuf]) -> anyhow::Result<ChangedFile> {
    let new = match new {
        [new] if old != "-" || new != "-" => new,
        _ => bail!(Misuse("with --old, -f names one file, and only one of the two is -".into())),
    };
    let (old_bytes, new_bytes) = (read_bytes(old)?, read_bytes(new)?);
    let parse = |path, bytes| Source::of_file(path, bytes).and_then(Stream::parse);
    let (old, new) = rayon::join(|| parse(old, &old_bytes), || parse(new, &new_bytes));
    let (old, new) = (old?, new?);
    for Stream { source, documents, .. } in [&old, &new] {
        let place: Place = source.place(None);
        ensure!(source.is_file() || !documents.is_empty(), place.error("the input is empty"));
    }
    let name = new.source.name.clone();
    let (old, new) = (Content::Manifests(old), Content::Manifests(new));
    Ok(ChangedFile { name, is_pin: false, old, new })
}
