//! What a reviewer can know of one SealedSecret. It takes any object, whole or not, so that a
//! Kustomize patch or a slip of the hand hides nothing.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::Value;

use crate::api::{Scope, StringMap, annotation, label, split_list};
use crate::cli::files::editing::{ANNOTATIONS, ENCRYPTED_DATA, LABELS};
use crate::cli::files::{clear_text, digests, suffix};
use crate::crypto::unfolded;
use crate::manifest::{Node, Object};

pub struct Outline<'a> {
    pub file: &'a str,
    pub document: usize,
    /// Its own, else the one that it was sealed for; empty if it names none.
    pub namespace: &'a str,
    pub name: &'a str,
    /// None if its annotations name no valid one.
    pub scope: Option<Scope>,
    pub copy_to: BTreeSet<&'a str>,
    pub controller: Option<&'a str>,
    /// The keys that its annotation names.
    pub hinted: BTreeSet<&'a str>,
    /// Unfolded ciphertext.
    pub items: BTreeMap<&'a str, String>,
    pub templates: BTreeMap<&'a str, Value>,
    pub omitted: BTreeSet<&'a str>,
    /// All else, by kind and name. The values are compared, and never shown.
    pub rest: BTreeMap<(&'static str, &'a str), Value>,
    /// What it holds in clear by mistake.
    pub in_clear: Vec<Value>,
}

/// How the deprecated `spec.data` is listed among the items.
const WHOLE_SECRET: &str = "spec.data";

impl<'a> Outline<'a> {
    pub fn of(file: &'a str, object: &Object<'a>) -> Self {
        let node = object.node;
        let entries = |path: &[&str]| node.at(path).into_iter().flat_map(Node::entries);
        let text = |node: &'a Node| node.text().unwrap_or_default();
        let annotations: StringMap =
            entries(ANNOTATIONS).map(|(name, node)| (name.into(), text(node).into())).collect();
        let listed = |name| {
            split_list(object.text(&["metadata", "annotations", name]).unwrap_or_default())
                .collect()
        };
        let whole = object.text(&["spec", "data"]).map(|text| (WHOLE_SECRET, unfolded(text)));
        let items = entries(ENCRYPTED_DATA).filter(|(_, node)| !node.is_null());
        let mut rest = BTreeMap::new();
        for (kind, path, own_rows) in SECTIONS {
            let others = entries(path).filter(|(name, _)| !own_rows.contains(name));
            rest.extend(others.map(|(name, node)| ((kind, name), node.value())));
        }
        let copies = clear_text::copies(object).into_iter().filter_map(|it| node.at(&it.path));
        let stray = clear_text::stray_items(object).map(|(_, items)| items);
        let recorded_namespace = || object.text(&["spec", "template", "metadata", "namespace"]);
        Self {
            file,
            document: object.document.number,
            namespace: object.namespace().or_else(recorded_namespace).unwrap_or_default(),
            name: object.name().unwrap_or_default(),
            scope: Scope::of(&annotations).ok(),
            copy_to: listed(annotation::COPY_TO),
            controller: object.text(&["metadata", "labels", label::CONTROLLER_ID]),
            hinted: listed(annotation::SEALED_WITH),
            items: items.map(|(item, node)| (item, unfolded(text(node)))).chain(whole).collect(),
            templates: entries(&["spec", "template", "data"])
                .map(|(item, node)| (item, node.value()))
                .collect(),
            omitted: listed(annotation::OMIT),
            rest,
            in_clear: stray.chain(copies).map(Node::value).collect(),
        }
    }

    pub fn plain_name(&self) -> &str {
        suffix::strip(self.name)
    }

    pub fn title(&self) -> String {
        title("SealedSecret", self.namespace, self.name)
    }
}

pub fn title(kind: &str, namespace: &str, name: &str) -> String {
    let parts = [namespace, name].into_iter().filter(|part| !part.is_empty());
    format!("{kind} {}", parts.map(|part| format!("{part:.253}")).join("/"))
}

/// The mappings that make up [`Outline::rest`], each without the entries that are compared apart or
/// only follow from others.
const SECTIONS: [(&str, &[&str], &[&str]); 9] = [
    ("field", &[], &["metadata", "spec", "status"]),
    (
        "field of metadata",
        &["metadata"],
        &["name", "namespace", "labels", "annotations", "creationTimestamp"],
    ),
    ("field of spec", &["spec"], &["encryptedData", "template", "data"]),
    ("label", LABELS, &[label::CONTROLLER_ID]),
    (
        "annotation",
        ANNOTATIONS,
        &[
            annotation::NAMESPACE_WIDE,
            annotation::CLUSTER_WIDE,
            annotation::NAMESPACES,
            annotation::SEALED_WITH,
            annotation::OMIT,
            annotation::COPY_TO,
            digests::ANNOTATION,
            suffix::MADE_FROM,
        ],
    ),
    ("the Secret's field", &["spec", "template"], &["metadata", "data"]),
    (
        "the Secret's field of metadata",
        &["spec", "template", "metadata"],
        &["name", "namespace", "labels", "annotations", "creationTimestamp"],
    ),
    ("the Secret's label", &["spec", "template", "metadata", "labels"], &[]),
    (
        "the Secret's annotation",
        &["spec", "template", "metadata", "annotations"],
        &[annotation::NAMESPACE_WIDE, annotation::CLUSTER_WIDE, annotation::NAMESPACES],
    ),
];
