//! Values that would stay in clear in an object which is not sealed. Sealing and `lint` both ask.

use crate::api::annotation;
use crate::cli::terminal::warn;
use crate::manifest::objects::{SEALED_METADATA, check_decrypted};
use crate::manifest::{Error, Node, Object};
use crate::sealing::{is_compressed, looks_like_copy};

/// A misspelt kind, or a file that is no manifest, must not reach git as "the rest".
pub fn check_passes_through(object: &Object) -> Result<(), Error> {
    if object.is_encrypted() {
        return check_decrypted(object);
    }
    // Only the last of the two is seen here, and the first may hold anything.
    if let Some(repeated) = &object.document.repeated_key {
        return Err(repeated.clone());
    }
    if object.kind.is_empty() {
        return Err(object.error(&[], "this is not a Kubernetes object: it has no kind"));
    }
    if let Some((path, _)) = stray_items(object).next() {
        let problem = format!(
            "{} would stay in clear: only a \"Secret\" of apiVersion v1 is sealed",
            path.join(".")
        );
        return Err(object.error(path, problem));
    }
    let has = |field| object.node.get(field).is_some();
    if !object.is_custom() && (has("stringData") || (has("data") && object.kind != "ConfigMap")) {
        let problem = format!("{:?} has items, but only a \"Secret\" is sealed", object.kind);
        return Err(object.error(&["kind"], problem));
    }
    let copy = copies(object).into_iter().next();
    if let Some(copy) = copy.as_ref().filter(|_| object.is_sealed_secret()) {
        return Err(object.error(&copy.path, &copy.problem));
    }
    if copy.is_some() || embeds_secret(object.node) {
        warn(
            object.error(&[], format_args!("a Secret inside this {} stays in clear", object.kind)),
        );
    }
    Ok(())
}

fn embeds_secret(node: &Node) -> bool {
    let has_items = |field| node.get(field).is_some_and(|items| items.entries().next().is_some());
    let is_secret = node.get("kind").and_then(Node::text) == Some("Secret");
    (is_secret && (has_items("stringData") || has_items("data")))
        || node.entries().map(|(_, child)| child).chain(node.elements()).any(embeds_secret)
}

/// The items of an object that was turned by hand only halfway from a Secret into a SealedSecret.
pub fn stray_items<'a>(
    object: &Object<'a>,
) -> impl Iterator<Item = (&'static [&'static str], &'a Node)> + use<'a> {
    const PATHS: [&[&str]; 5] = [
        &["stringData"],
        &["data"],
        &["spec", "stringData"],
        &["spec", "data"],
        &["spec", "template", "stringData"],
    ];
    let is_bitnamis = object.text(&["apiVersion"]).is_some_and(|v| v.starts_with("bitnami.com/"));
    let is_sealed = is_bitnamis || object.is_sealed_secret();
    // Another group may have a kind of this name, with a `spec` of its own.
    let is_foreign_secret = object.kind == "Secret" && object.is_custom();
    let node = object.node;
    PATHS
        .into_iter()
        .filter(move |path| is_sealed || (is_foreign_secret && path.len() == 1))
        .filter_map(move |path| Some((path, node.at(path)?)))
        .filter(|(_, items)| items.entries().next().is_some())
}

/// A label or annotation that holds a copy of a Secret.
pub struct LeakedCopy<'a> {
    pub path: Vec<&'a str>,
    pub problem: String,
}

pub fn copies<'a>(object: &Object<'a>) -> Vec<LeakedCopy<'a>> {
    let [own, template] = SEALED_METADATA;
    let mut found = Vec::new();
    for metadata in [own].into_iter().chain(object.is_sealed_secret().then_some(template)) {
        for field in ["labels", "annotations"] {
            let path: Vec<&str> = [metadata, &[field]].concat();
            for (name, node) in object.node.at(&path).into_iter().flat_map(Node::entries) {
                let text = node.text().unwrap_or_default();
                // A tool's annotation copies the object that it is on; in a template, the Secret.
                let is_tools = annotation::OBJECT_COPIES.contains(&name);
                let may_hide_secret =
                    object.is_secret() || (object.is_sealed_secret() && !is_tools);
                let what = if (is_tools && metadata == template) || looks_like_copy(text) {
                    "holds a copy of a Secret in clear"
                } else if may_hide_secret && is_compressed(text) {
                    "is compressed, as tools keep a copy of a Secret"
                } else {
                    continue;
                };
                let advice = "remove it, and change the values if it was ever pushed";
                let problem = format!("{name:?} {what}: {advice}");
                found.push(LeakedCopy { path: [&path[..], &[name]].concat(), problem });
            }
        }
    }
    found
}
