//! Files as documents, and documents as Kubernetes objects.

use std::ops::Range;
use std::path::Path;

use itertools::Itertools;
use serde_json::Value;

use super::{Error, Node, Place, Source, parse};
use crate::crypto::ForeignCiphertext;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "programs", derive(clap::ValueEnum))]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    /// The format that a file's name promises.
    pub fn of_file(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "json" => Some(Self::Json),
            "yaml" | "yml" => Some(Self::Yaml),
            _ => None,
        }
    }
}

/// One file.
pub struct Stream {
    pub source: Source,
    pub format: Format,
    /// Without the empty ones.
    pub documents: Vec<Document>,
}

pub struct Document {
    /// Counts from 1, empty documents included.
    pub number: usize,
    pub root: Node,
    /// Its text, with its comments and its `---`.
    pub(super) span: Range<usize>,
    /// Whether that text has a `---`.
    pub(super) marked: bool,
    /// A key that a SealedSecret in it gives twice. As for kubectl, the last one counts.
    pub repeated_key: Option<Error>,
}

/// A document, or an item of one that is a list.
#[derive(Clone)]
pub struct Object<'a> {
    pub stream: &'a Stream,
    pub document: &'a Document,
    pub node: &'a Node,
    /// Empty if it has none. An item of a `SecretList` is a `Secret` without saying so.
    pub kind: &'a str,
    /// The JSON pointer to this object in its document's value.
    pub pointer: String,
}

impl Stream {
    /// Reads one file, or stdin for `-`. It may hold no document.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(Source::read(path)?)
    }

    pub fn parse(source: Source) -> Result<Self, Error> {
        let (format, documents) = parse::parse(&source, &source.text)?;
        Ok(Self { source, format, documents })
    }

    /// Every object, with lists (`List`, `SecretList`, `ResourceList`...) replaced by their items.
    pub fn objects(&self) -> impl Iterator<Item = Object<'_>> {
        self.documents.iter().flat_map(|document| self.objects_in(document))
    }

    /// As [`Self::objects`], and also the items of a list that has no `kind`, or is a bare array.
    pub fn loose_objects(&self) -> Vec<Object<'_>> {
        let mut objects = Vec::new();
        for object in self.objects() {
            let (list, step) = match object.node.get("items") {
                Some(items) => (items, "/items"),
                None => (object.node, ""),
            };
            if object.kind.is_empty() && list.is_sequence() {
                objects.extend(list.elements().iter().enumerate().map(|(index, node)| {
                    let pointer = format!("{}{step}/{index}", object.pointer);
                    Object { node, kind: node.kind().unwrap_or_default(), pointer, ..object }
                }));
            } else {
                objects.push(object);
            }
        }
        objects
    }

    /// A document as it is written, with its comments and its `---`.
    pub fn text_of(&self, document: &Document) -> &str {
        self.source.text.get(document.span.clone()).unwrap_or_default()
    }

    pub fn objects_in<'a>(&'a self, document: &'a Document) -> Vec<Object<'a>> {
        let node = &document.root;
        let kind = node.kind().unwrap_or_default();
        let mut objects = Vec::new();
        Object { stream: self, document, node, kind, pointer: String::new() }.flatten(&mut objects);
        objects
    }
}

impl<'a> Object<'a> {
    fn flatten(self, objects: &mut Vec<Self>) {
        let (Some(item_kind), Some(items)) =
            (self.kind.strip_suffix("List"), self.node.get("items").filter(|n| !n.is_mapping()))
        else {
            return objects.push(self);
        };
        for (index, node) in items.elements().iter().enumerate() {
            let pointer = format!("{}/items/{index}", self.pointer);
            let kind = node.kind().unwrap_or(item_kind);
            Self { node, kind, pointer, ..self }.flatten(objects);
        }
    }

    /// Itself, and the objects inside it, such as a chart's `extraObjects`. Those are for reading
    /// only: they have the pointer of the outer one.
    pub fn with_embedded(&self) -> Vec<Self> {
        // A SealedSecret's template may have a `kind` too.
        let below = if self.is_sealed_secret() { Vec::new() } else { self.node.descendants(&[]) };
        let below = below.into_iter().map(|below| below.node);
        let embedded = below.filter(|node| node.get("metadata").is_some()).filter_map(|node| {
            Some(Self { node, kind: node.kind()?, pointer: self.pointer.clone(), ..*self })
        });
        [self.clone()].into_iter().chain(embedded).collect()
    }

    /// See [`Node::value`].
    pub fn value(&self) -> Value {
        self.node.value_of_kind(self.kind)
    }

    /// The scalar at `path` as typed, unless it is absent, null or empty.
    pub fn text(&self, path: &[&str]) -> Option<&'a str> {
        self.node.at(path)?.text().filter(|text| !text.is_empty())
    }

    pub fn name(&self) -> Option<&'a str> {
        self.text(&["metadata", "name"])
    }

    pub fn namespace(&self) -> Option<&'a str> {
        self.text(&["metadata", "namespace"])
    }

    pub fn is_secret(&self) -> bool {
        self.kind == "Secret" && !self.is_custom()
    }

    /// Also with no `kind` but with items, which kubeseal takes for a Secret.
    pub fn may_be_secret(&self) -> bool {
        let has = |field| self.node.get(field).is_some();
        self.is_secret() || (self.kind.is_empty() && (has("stringData") || has("data")))
    }

    /// Whether another tool has encrypted even its `kind`.
    pub fn is_encrypted(&self) -> bool {
        ForeignCiphertext::of(self.kind.as_bytes()).is_some()
    }

    /// Such as `Secret red-dev/db`.
    pub fn title(&self) -> String {
        let kind = if self.may_be_secret() { "Secret" } else { self.kind };
        format!("{kind} {}", self.namespace().into_iter().chain(self.name()).join("/"))
    }

    /// Whether its API group has a domain name, as that of every custom resource has.
    pub fn is_custom(&self) -> bool {
        let group = self.text(&["apiVersion"]).and_then(|version| version.split_once('/'));
        group.is_some_and(|(group, _)| group.contains('.'))
    }

    /// Also with its kind misspelt, so that no command passes over its ciphertext in silence.
    pub fn is_sealed_secret(&self) -> bool {
        let is_bitnamis = self.text(&["apiVersion"]).is_some_and(|v| v.starts_with("bitnami.com/"));
        self.kind == "SealedSecret"
            || (is_bitnamis && self.node.at(&["spec", "encryptedData"]).is_some())
    }

    /// Where the field at `path` is, or its nearest parent that exists.
    pub fn place(&self, path: &[&str]) -> Place {
        let place = self.stream.source.place(Some(self.node.line_of(path)));
        Place { document: Some(self.document.number), ..place }
    }

    pub fn error(&self, path: &[&str], problem: impl std::fmt::Display) -> Error {
        self.place(path).error(problem)
    }
}
