//! The changes, as text, Markdown or JSON.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::Serialize;

use crate::cli::terminal::{one_line, say, say_json};

/// GitHub takes a comment of 65,536 characters.
const MAX_MARKDOWN_BYTES: usize = 60_000;
const VALUES_ARE_UNKNOWN: &str =
    "Only a key shows whether an item that was sealed again has another value.";
const KEYS_ARE_UNKNOWN: &str =
    "The files do not show whose a key is, nor prove that it sealed them.";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Style {
    Text,
    Markdown,
    Json,
}

/// How closely a reviewer should look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Mark {
    /// Any change to a secret
    Change,
    /// A key that an object did not name before, or a changed pin
    NewKey,
    /// A value that reaches further than before, or is not sealed
    Widening,
    /// A file that may hold a secret and cannot be read
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Added,
    Removed,
    SealedAgain,
    Moved,
    Scope,
    CopyTo,
    Recipients,
    Template,
    Omit,
    Metadata,
    Plaintext,
    LooseCiphertext,
    Pin,
    NotCompared,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Subject {
    file: String,
    object: Option<String>,
}

#[derive(Serialize)]
pub struct Change {
    #[serde(flatten)]
    subject: Subject,
    kind: Kind,
    /// Of the item, template, label or field.
    name: Option<String>,
    pub mark: Mark,
    pub message: String,
}

impl Subject {
    pub fn file(file: &str) -> Self {
        Self { file: file.into(), object: None }
    }

    pub fn object(file: &str, title: String) -> Self {
        Self { file: file.into(), object: Some(title) }
    }

    pub fn change(&self, kind: Kind, message: impl Into<String>) -> Change {
        Change {
            subject: self.clone(),
            kind,
            name: None,
            mark: Mark::Change,
            message: message.into(),
        }
    }

    /// A change to one named part. Of a key such as `password=x`, only the name is kept.
    pub fn about(&self, kind: Kind, part: &str, key: &str, what: &str) -> Change {
        let is_usual = |c: &char| c.is_ascii_alphanumeric() || "-._/".contains(*c);
        let name: String = key.chars().take_while(is_usual).take(317).collect();
        let cut = if name.len() < key.len() { "..." } else { "" };
        let change = self.change(kind, format!("{part} {name:?}{cut} {what}"));
        Change { name: Some(name), ..change }
    }
}

impl Change {
    pub fn marked(self, mark: Mark) -> Self {
        Self { mark, ..self }
    }

    pub fn widening_if(self, is_wider: bool) -> Self {
        if is_wider { self.marked(Mark::Widening) } else { self }
    }

    /// Its first character is the one that a `diff` block is coloured by.
    fn line(&self) -> String {
        let sign = match (self.mark, self.kind) {
            (Mark::Unknown, _) => "! UNKNOWN:",
            (Mark::Widening, _) => "! WIDENING:",
            (Mark::NewKey, _) => "! NEW KEY:",
            (_, Kind::Added) => "+",
            (_, Kind::Removed) => "-",
            _ => "~",
        };
        format!("{sign} {}", one_line(&self.message))
    }
}

#[derive(Serialize)]
pub struct Report {
    changes: Vec<Change>,
    /// What the files cannot show.
    unproven: Vec<&'static str>,
}

impl Report {
    pub fn new(mut changes: Vec<Change>) -> Self {
        changes.sort_by(|one, other| one.subject.cmp(&other.subject));
        let limits = [
            (changes.iter().any(|it| it.kind == Kind::SealedAgain), VALUES_ARE_UNKNOWN),
            (changes.iter().any(|it| it.mark == Mark::NewKey), KEYS_ARE_UNKNOWN),
        ];
        let unproven = limits.into_iter().filter_map(|(applies, limit)| applies.then_some(limit));
        Self { unproven: unproven.collect(), changes }
    }

    pub fn heaviest(&self) -> Option<Mark> {
        self.changes.iter().map(|change| change.mark).max()
    }

    pub fn summary(&self) -> String {
        let marks = self.changes.iter().map(|change| change.mark as usize).counts();
        let kinds =
            [(Mark::Widening, "widenings"), (Mark::NewKey, "new keys"), (Mark::Unknown, "unknown")];
        let counts = kinds.into_iter().filter_map(|(mark, name)| {
            marks.get(&(mark as usize)).map(|count| format!("; {name}: {count}"))
        });
        format!("changes: {}{}", self.changes.len(), counts.format(""))
    }

    pub fn print(&self, style: Style) -> anyhow::Result<()> {
        match style {
            Style::Json => say_json(self),
            Style::Text => {
                let blocks = self.blocks().into_iter().map(|(_, block)| block + "\n");
                let limits = self.unproven.iter().map(|limit| (*limit).to_owned());
                say(blocks.chain(limits).chain([self.summary()]).join("\n"))
            }
            Style::Markdown => say(self.markdown()),
        }
    }

    /// The lines for each object, with its heaviest mark.
    fn blocks(&self) -> Vec<(Option<Mark>, String)> {
        let block = |changes: &[Change]| {
            let Subject { file, object } = &changes.first()?.subject;
            let object = object.as_ref().map(|title| format!(": {title}")).unwrap_or_default();
            let heading = format!("@@ {} @@", one_line(&format!("{file}{object}")));
            let lines = [heading].into_iter().chain(changes.iter().map(Change::line)).join("\n");
            Some((changes.iter().map(|change| change.mark).max(), lines))
        };
        self.changes.chunk_by(|one, other| one.subject == other.subject).filter_map(block).collect()
    }

    /// Others' text stands only inside a code block, where nothing is a link, a mention or HTML. No
    /// line there starts with their text, so none can end the block.
    pub fn markdown(&self) -> String {
        if self.changes.is_empty() {
            return "**Sealed secrets:** no change.".into();
        }
        let blocks = self.blocks().into_iter().sorted_by_key(|(mark, _)| Reverse(*mark));
        let all = blocks.map(|(_, block)| block).join("\n\n");
        let kept = &all[..all.floor_char_boundary(MAX_MARKDOWN_BYTES)];
        let cut = (kept.len() < all.len())
            .then_some("The rest is too long for a comment. Marked objects come first.");
        let notes = cut.iter().chain(&self.unproven).map(|note| format!("\n\n{note}")).join("");
        format!("**Sealed secrets:** {}\n\n```diff\n{kept}\n```{notes}", self.summary())
    }
}
