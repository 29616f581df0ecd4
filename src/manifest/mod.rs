//! Reading, writing and editing YAML and JSON streams.
//!
//! Every command reads through [`Stream`], so all of them agree on encodings, limits and the
//! wording of errors. No error holds a value from the input.

mod edit;
mod json;
mod node;
pub mod objects;
mod parse;
mod source;
mod stream;
mod syntax_errors;
#[cfg(test)]
mod tests;
mod write;

use std::fmt;
use std::path::Path;

pub use node::{Descendant, Node};
pub use source::{Source, read_bytes};
pub use stream::{Document, Format, Object, Stream};
pub use write::{Writer, to_yaml};

/// Limits on one file. What an alias repeats counts each time.
pub const MAX_BYTES: usize = 64 << 20;
const MAX_DOCUMENTS: usize = 100_000;
const MAX_NODES: usize = 2_000_000;
const MAX_DEPTH: usize = 100;

/// Where something is in the input. Documents and lines count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: String,
    pub document: Option<usize>,
    pub line: Option<usize>,
}

impl Place {
    fn file(name: impl fmt::Display) -> Self {
        // As in `--key "$KEY"`, which must not end in a pipeline's log.
        let is_key = |name: &String| {
            name.contains(crate::crypto::IDENTITY_MARK) || name.contains("PRIVATE KEY-----")
        };
        let file = Some(name.to_string()).filter(|name| !is_key(name));
        let file = file.unwrap_or_else(|| "a private key in place of a file's name".to_owned());
        Self { file, document: None, line: None }
    }

    pub fn of_path(path: &Path) -> Self {
        Self::file(path.display())
    }

    pub fn error(self, problem: impl fmt::Display) -> Error {
        Error { place: self, problem: one_line(&problem.to_string()) }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&one_line(&self.file))?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))?;
        self.document.map_or(Ok(()), |number| write!(f, " (document {number})"))
    }
}

/// So that a name with a line end in it cannot pass for a message of its own.
fn one_line(text: &str) -> String {
    text.replace('\n', "\\n")
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct Error {
    pub place: Place,
    pub problem: String,
}
