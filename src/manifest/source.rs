//! A file's text, and the way back to its bytes.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::{Error, MAX_BYTES, Place};
use crate::crypto::ForeignCiphertext;

const STDIN: &str = "stdin";

pub struct Source {
    /// The path as the user gave it, or `stdin`.
    pub name: String,
    /// Set when the text came from a file.
    pub path: Option<PathBuf>,
    pub text: String,
    bom: Option<&'static Encoding>,
}

impl Source {
    /// Reads a text file, or stdin for `-`.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::of_file(path, &read_bytes(path)?)
    }

    /// The text of a file that was read already.
    pub fn of_file(path: &Path, bytes: &[u8]) -> Result<Self, Error> {
        let source = Self::from_bytes(&name_of(path), bytes)?;
        Ok(Self { path: (path != "-").then(|| path.to_owned()), ..source })
    }

    pub fn from_bytes(name: &str, bytes: &[u8]) -> Result<Self, Error> {
        if let Some(found) = ForeignCiphertext::of(bytes) {
            return Err(Place::file(name).error(format_args!("this is {found}")));
        }
        let (text, _, malformed) = UTF_8.decode(bytes);
        let is_damage = |c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER);
        if let Some((before, _)) = text.split_once(is_damage) {
            let place = Place { line: Some(before.split('\n').count()), ..Place::file(name) };
            return Err(place.error("this is not UTF-8 text; save the file as UTF-8"));
        }
        let bom = Encoding::for_bom(bytes).map(|(encoding, _)| encoding);
        Ok(Self { name: name.to_owned(), path: None, text: text.into_owned(), bom })
    }

    /// Whether it came from a file that can be replaced, rather than from a pipe.
    pub fn is_file(&self) -> bool {
        self.path.as_deref().is_some_and(Path::is_file)
    }

    pub fn place(&self, line: Option<usize>) -> Place {
        Place { line, ..Place::file(&self.name) }
    }

    /// This file once it holds `text`.
    pub fn with_text(&self, text: &str) -> Self {
        Self { name: self.name.clone(), path: self.path.clone(), text: text.into(), bom: self.bom }
    }

    /// `text` in this file's encoding.
    pub fn encode(&self, text: &str) -> Vec<u8> {
        let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
        match self.bom {
            Some(bom) if bom == UTF_16LE => units().flat_map(u16::to_le_bytes).collect(),
            Some(bom) if bom == UTF_16BE => units().flat_map(u16::to_be_bytes).collect(),
            Some(_) => ["\u{feff}", text].concat().into_bytes(),
            None => text.into(),
        }
    }

    pub(super) fn line_end(&self) -> &'static str {
        let first = self.text.find(['\r', '\n']).and_then(|at| self.text.as_bytes().get(at..));
        match first {
            Some([b'\r', b'\n', ..]) => "\r\n",
            Some([b'\r', ..]) => "\r",
            _ => "\n",
        }
    }
}

/// The exact bytes of a file, or of stdin for `-`, up to the limit on input.
pub fn read_bytes(path: &Path) -> Result<Vec<u8>, Error> {
    let place = || Place::file(name_of(path));
    let unreadable = |error| place().error(format_args!("cannot read: {error}"));
    let reader: Box<dyn Read> = if path == "-" {
        Box::new(std::io::stdin().lock())
    } else {
        Box::new(File::open(path).map_err(unreadable)?)
    };
    let mut bytes = Vec::new();
    reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > MAX_BYTES {
        return Err(place().error(format_args!("over the limit of {} MiB", MAX_BYTES >> 20)));
    }
    Ok(bytes)
}

fn name_of(path: &Path) -> String {
    if path == "-" { STDIN.to_owned() } else { path.display().to_string() }
}
