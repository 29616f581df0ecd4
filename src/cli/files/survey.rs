//! Reading a repository, where a bad file hides no other, and not all YAML is a manifest.

use std::path::{Path, PathBuf};

use regex::bytes::Regex;

use super::folders::{self, Hidden, Listed};
use super::passed_over::{PassedOver, Why};
use crate::manifest::{self, Error, Source, Stream};

pub enum File {
    Manifests(Stream),
    /// Not a manifest until Helm renders it, although it may parse.
    ChartTemplate(PathBuf, Option<Stream>),
    /// It does not parse, and shows no sign of the kinds that were asked for.
    Foreign(PathBuf, Error),
    Broken(Error),
}

/// Each file in turn. One that does not parse is broken only if it names one of `kinds`.
pub fn read(
    paths: &[PathBuf],
    kinds: &[&str],
    passed_over: &mut PassedOver,
) -> anyhow::Result<impl Iterator<Item = File>> {
    let kinds = kinds.join("|");
    let sign = Regex::new(&format!(r"(?i-u)\bkind[^\w\n]+({kinds})(List)?\b"))?;
    let files = folders::list(paths, Hidden::Listed, passed_over).into_iter();
    Ok(files.filter_map(move |file| match file {
        Err(error) => Some(File::Broken(error)),
        Ok(Listed { path, is_hidden }) => match manifest::read_bytes(&path) {
            Ok(bytes) => Some(classify(path, bytes, &sign)),
            // Tools keep huge caches, and files of other users, in hidden folders.
            Err(_) if is_hidden => {
                passed_over.add(Why::Unreadable, path);
                None
            }
            Err(error) => Some(File::Broken(error)),
        },
    }))
}

fn classify(path: PathBuf, mut bytes: Vec<u8>, sign: &Regex) -> File {
    let parsed = Source::of_file(&path, &bytes).and_then(Stream::parse);
    // Leaves the ASCII of any encoding.
    bytes.retain(|byte| (1..128).contains(byte));
    match parsed {
        // Most often a build that failed earlier in the pipeline.
        Ok(stream) if path.as_path() == "-" && stream.documents.is_empty() => {
            File::Broken(stream.source.place(None).error("the input is empty"))
        }
        parsed if bytes.windows(2).any(|pair| pair == b"{{") && is_in_chart(&path) => {
            File::ChartTemplate(path, parsed.ok())
        }
        Ok(stream) => File::Manifests(stream),
        Err(error) if path.as_path() == "-" || sign.is_match(&bytes) => File::Broken(error),
        Err(error) => File::Foreign(path, error),
    }
}

fn is_in_chart(path: &Path) -> bool {
    let is_templates = |folder: &Path| {
        folder.ends_with("templates") && folder.with_file_name("Chart.yaml").exists()
    };
    path != "-" && path.canonicalize().is_ok_and(|path| path.ancestors().any(is_templates))
}
