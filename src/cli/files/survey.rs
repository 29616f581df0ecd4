//! Reading a repository, where a bad file hides no other, and not all YAML is a manifest.

use std::path::{Path, PathBuf};

use regex::bytes::Regex;

use crate::manifest::{self, Error, Source, Stream};

pub enum File {
    Manifests(Stream),
    /// Not a manifest until Helm renders it, although it may parse.
    ChartTemplate(RawFile, Option<Stream>),
    /// It does not parse, and shows no sign of the kinds that were asked for.
    Foreign(RawFile, Error),
    Broken(Error),
}

pub struct RawFile {
    pub path: PathBuf,
    /// Only these bytes, which read the same in any encoding.
    pub ascii: Vec<u8>,
}

/// Each file in turn. One that does not parse is broken only if it names one of `kinds`.
pub fn read(paths: &[PathBuf], kinds: &[&str]) -> anyhow::Result<impl Iterator<Item = File>> {
    let kinds = kinds.join("|");
    let sign = Regex::new(&format!(r"(?i-u)\bkind[^\w\n]+({kinds})(List)?\b"))?;
    let files = manifest::walk(paths).into_iter();
    Ok(files
        .map(move |path| path.and_then(|path| read_one(path, &sign)).unwrap_or_else(File::Broken)))
}

fn read_one(path: PathBuf, sign: &Regex) -> Result<File, Error> {
    let mut bytes = manifest::read_bytes(&path)?;
    let parsed = Source::of_file(&path, &bytes).and_then(Stream::parse);
    // Leaves the ASCII of any encoding.
    bytes.retain(|byte| (1..128).contains(byte));
    Ok(match parsed {
        // Most often a build that failed earlier in the pipeline.
        Ok(stream) if path.as_path() == "-" && stream.documents.is_empty() => {
            File::Broken(stream.source.place(None).error("the input is empty"))
        }
        parsed if bytes.windows(2).any(|pair| pair == b"{{") && is_in_chart(&path) => {
            File::ChartTemplate(RawFile { path, ascii: bytes }, parsed.ok())
        }
        Ok(stream) => File::Manifests(stream),
        Err(error) if path.as_path() == "-" || sign.is_match(&bytes) => File::Broken(error),
        Err(error) => File::Foreign(RawFile { path, ascii: bytes }, error),
    })
}

fn is_in_chart(path: &Path) -> bool {
    let is_templates = |folder: &Path| {
        folder.ends_with("templates") && folder.with_file_name("Chart.yaml").exists()
    };
    path != "-" && path.canonicalize().is_ok_and(|path| path.ancestors().any(is_templates))
}
