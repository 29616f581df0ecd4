//! Files of age identities and recipients, and files of keys that are encrypted to them.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use data_encoding::BASE64_MIME_PERMISSIVE;
use zeroize::Zeroizing;

use crate::cli::terminal::Misuse;
use crate::crypto::{AgeFile, AgeRecipient, FileRecipients, Identities};
use crate::instance::{BACKUP_ENTRY, Listing};
use crate::keyring::WRAPPED_ITEM;
use crate::manifest::{Place, Source, Stream, read_bytes};

/// Where a text with keys was found.
pub enum Wrapper {
    None,
    /// Anybody can encrypt to a recipient, so it may be forged.
    Age(Option<Listing>),
}

pub fn identities(paths: &[PathBuf]) -> Result<Identities> {
    let mut identities = Identities::default();
    for path in paths {
        if AgeRecipient::is_meant_by(&path.to_string_lossy()) {
            bail!(Misuse("an identity is given as the name of its file, and never itself".into()));
        }
        let file = Zeroizing::new(read_bytes(path)?);
        identities.add(&file).map_err(|cause| Place::of_path(path).error(cause))?;
    }
    Ok(identities)
}

/// Each word is a recipient, or a file with one on each line. No error repeats one, since it may
/// be a private key.
pub fn recipients(flag: &str, words: &[String]) -> Result<FileRecipients> {
    let misuse = |cause| Misuse(format!("{flag}: {cause}"));
    let mut all = Vec::new();
    for word in words {
        if AgeRecipient::is_meant_by(word.trim()) || word.starts_with("ssh-") {
            all.push(word.parse().map_err(misuse)?);
            continue;
        }
        let source = Source::read(Path::new(word))?;
        let before = all.len();
        for (line, number) in AgeRecipient::lines_in(&source.text) {
            all.push(line.parse().map_err(|cause| source.place(Some(number)).error(cause))?);
        }
        if all.len() == before {
            bail!(source.place(None).error("it holds no recipient"));
        }
    }
    Ok(FileRecipients::new(all).map_err(misuse)?)
}

/// The texts in a file: itself, decrypted if it is an age file, and what is inside each backup's
/// ConfigMap and each wrapped keyring that it holds.
pub fn texts(path: &Path, bytes: &[u8], identities: &Identities) -> Result<Vec<(Source, Wrapper)>> {
    let decrypt = |file: Result<AgeFile, _>| {
        let refuse = |cause| Place::of_path(path).error(cause);
        let file = file.map_err(refuse)?;
        if identities.recipients().is_none() {
            bail!(Place::of_path(path).error(
                "it is encrypted with age: give the identity's file too, with --identity or --key"
            ));
        }
        let plain = file.decrypt(identities).map_err(refuse)?;
        Ok((Source::of_file(path, &plain)?, Wrapper::Age(Listing::of(&file))))
    };
    if let Some(file) = AgeFile::read(bytes) {
        return Ok(vec![decrypt(file)?]);
    }
    let source = Source::of_file(path, bytes)?;
    let mut texts = Vec::new();
    if source.text.contains(WRAPPED_ITEM)
        && let Ok(stream) = Stream::parse(source.with_text(&source.text))
    {
        for object in stream.loose_objects() {
            let inside = match object.kind {
                "ConfigMap" => {
                    object.text(&["data", BACKUP_ENTRY]).map(|text| text.as_bytes().to_vec())
                }
                _ => object
                    .text(&["data", WRAPPED_ITEM])
                    .and_then(|it| BASE64_MIME_PERMISSIVE.decode(it.as_bytes()).ok()),
            };
            texts.extend(inside.and_then(|bytes| AgeFile::read(&bytes)).map(decrypt).transpose()?);
        }
    }
    texts.push((source, Wrapper::None));
    Ok(texts)
}
