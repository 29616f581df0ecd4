//! Reading a repository, where a bad file hides no other, and not all YAML is a manifest.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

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
    let sign = sign_of(kinds)?;
    let files = folders::list(paths, Hidden::Listed, passed_over).into_iter();
    Ok(files.filter_map(move |file| match file {
        Err(error) => Some(File::Broken(error)),
        Ok(Listed { path, is_hidden }) => match manifest::read_bytes(&path) {
            Ok(bytes) => Some(classify(path, &bytes, &sign)),
            // Tools keep huge caches, and files of other users, in hidden folders.
            Err(_) if is_hidden => {
                passed_over.add(Why::Unreadable, path);
                None
            }
            Err(error) => Some(File::Broken(error)),
        },
    }))
}

/// As [`read`] does for Secrets and SealedSecrets, with bytes that are or once were at `path`.
pub fn classify_secrets(path: &Path, bytes: &[u8]) -> File {
    static SIGN: LazyLock<Regex> =
        LazyLock::new(|| sign_of(&["Secret", "SealedSecret"]).expect("it is valid"));
    classify(path.to_owned(), bytes, &SIGN)
}

fn sign_of(kinds: &[&str]) -> Result<Regex, regex::Error> {
    Regex::new(&format!(r"(?i-u)\bkind[^\w\n]+({})(List)?\b", kinds.join("|")))
}

fn classify(path: PathBuf, bytes: &[u8], sign: &Regex) -> File {
    let parsed = Source::of_file(&path, bytes).and_then(Stream::parse);
    // The ASCII of any encoding.
    let ascii = || bytes.iter().copied().filter(|byte| (1..128).contains(byte)).collect::<Vec<_>>();
    match parsed {
        // Most often a build that failed earlier in the pipeline.
        Ok(stream) if path.as_path() == "-" && stream.documents.is_empty() => {
            File::Broken(stream.source.place(None).error("the input is empty"))
        }
        parsed if is_in_chart(&path) && ascii().windows(2).any(|pair| pair == b"{{") => {
            File::ChartTemplate(path, parsed.ok())
        }
        Ok(stream) => File::Manifests(stream),
        Err(error) if path.as_path() == "-" || sign.is_match(&ascii()) => File::Broken(error),
        Err(error) => File::Foreign(path, error),
    }
}

fn is_in_chart(path: &Path) -> bool {
    let is_templates = |folder: &Path| {
        folder.ends_with("templates") && folder.with_file_name("Chart.yaml").exists()
    };
    let real = || path.canonicalize().unwrap_or_else(|_| path.to_owned());
    path != "-" && real().ancestors().any(is_templates)
}
