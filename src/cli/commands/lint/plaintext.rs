//! Values that are in clear, in an object of any kind.

use std::sync::LazyLock;

use regex::Regex;

use super::findings::{Findings, Rule};
use crate::cli::files::clear_text::{copies, stray_items};
use crate::cli::files::streams::GENERATOR;
use crate::crypto::Envelope;
use crate::manifest::{Node, Object, Place, Source, Stream};

const ADVICE: &str = "seal it, and change the value if it was ever pushed";

/// What Helm, Flux, OpenShift or Argo CD's Vault plugin fills in later, and what SOPS encrypted.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)\{\{.*?\}\}|\$\{.*?\}|<path:.*?>|ENC\[AES256_GCM,.*?\]")
        .expect("the pattern is valid")
});

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Content {
    Clear,
    PartlyPlaceholder,
}

#[derive(Clone, Copy)]
enum Holder {
    Secret,
    Patch,
    Literal,
    EncryptedData,
}

struct Suspect {
    line: usize,
    content: Content,
    holder: Holder,
}

/// A scalar, and its line.
type Item<'a> = (usize, &'a Node);

pub fn check(object: &Object, findings: &mut Findings, unproven: &mut Vec<String>) {
    for Suspect { line, content, holder } in
        suspects(object, None).into_iter().chain(inline(object))
    {
        let place = Place { line: Some(line), ..object.place(&[]) };
        if content == Content::PartlyPlaceholder {
            unproven
                .push(format!("{place}: the text around this value's placeholder may be secret"));
            continue;
        }
        let (rule, what) = match holder {
            Holder::Secret => (Rule::Plaintext, "a Secret holds a value in clear"),
            Holder::Patch => (Rule::Plaintext, "a patch gives a Secret a value in clear"),
            Holder::Literal => (Rule::Plaintext, "a secretGenerator holds a literal in clear"),
            Holder::EncryptedData => (Rule::Ciphertext, "this is not a whole ciphertext"),
        };
        findings.about(rule, object, place.error(format_args!("{what}: {ADVICE}")));
    }
    for copy in copies(object) {
        findings.at(Rule::LeakingAnnotation, object, &copy.path, copy.problem);
    }
}

/// The worst value of each holder. `target` is the kind that the object is a patch for.
fn suspects(object: &Object, target: Option<&str>) -> Vec<Suspect> {
    // A kind that is misspelt or left out hides nothing.
    let has = |field| object.name().is_some() && object.node.get(field).is_some();
    let has_items = has("stringData") || (object.kind.is_empty() && has("data"));
    let is_secret = !object.is_custom()
        && (has_items || strsim::osa_distance(&object.kind.to_lowercase(), "secret") <= 2);
    let mut found = Vec::new();
    if is_secret || (target == Some("Secret") && object.node.is_mapping()) {
        found.extend(worst(Holder::Secret, secret_items(object.node)));
    } else {
        let stray = stray_items(object).flat_map(|(_, items)| scalars(items));
        found.extend(worst(Holder::Secret, stray.collect()));
    }
    if object.kind == GENERATOR {
        found.extend(unsealed(object.node.get("encryptedData")));
    }
    // Inside another object, such as an OpenShift Template, a chart's values or a list of patches.
    for below in object.node.descendants(&[]) {
        found.extend(match below.node.get("kind").and_then(Node::text) {
            Some("Secret") => worst(Holder::Secret, secret_items(below.node)),
            Some("SealedSecret") => unsealed(below.node.at(&["spec", "encryptedData"])),
            _ => operation(below.node, target),
        });
    }
    let is_generator = object.kind == "SecretGenerator";
    let listed = object.node.get("secretGenerator").map(Node::elements).unwrap_or_default();
    for generator in listed.iter().chain(is_generator.then_some(object.node)) {
        let literals = generator.get("literals").map(Node::elements).unwrap_or_default();
        let contents = literals.iter().filter_map(|node| content(node.text()?.split_once('=')?.1));
        let line = generator.line_of(&["literals"]);
        found.extend(contents.min().map(|content| Suspect {
            line,
            content,
            holder: Holder::Literal,
        }));
    }
    found
}

/// Manifests and patches that are written as text, as under a kustomization's `patch: |-`.
fn inline(object: &Object) -> Vec<Suspect> {
    const SIGNS: [&str; 3] = ["Secret", "stringData", "encryptedData"];
    let mut found = Vec::new();
    // A copy in a label or annotation has a rule of its own.
    for field in object.node.descendants(&["labels", "annotations"]) {
        let Some(text) = field.node.text().filter(|text| text.contains(':')) else { continue };
        let target = (field.key == "patch").then(|| field.parent.at(&["target", "kind"])?.text());
        let target = target.flatten();
        if target != Some("Secret") && !SIGNS.iter().any(|sign| text.contains(sign)) {
            continue;
        }
        let stream = Source::from_bytes("", text.as_bytes()).and_then(Stream::parse);
        for inner in stream.iter().flat_map(Stream::objects) {
            let items = inner.node.at(&["spec", "encryptedData"]);
            let all = suspects(&inner, target).into_iter().chain(unsealed(items));
            found.extend(all.map(|suspect| Suspect { line: field.line, ..suspect }));
        }
    }
    found
}

/// One step of a JSON patch.
fn operation(step: &Node, target: Option<&str>) -> Option<Suspect> {
    let (path, value) = (step.get("op").and(step.get("path"))?.text()?, step.get("value"));
    match path.split('/').collect::<Vec<_>>()[..] {
        ["", "stringData", ..] => worst(Holder::Patch, scalars(value?)),
        ["", "data", ..] if target == Some("Secret") => worst(Holder::Patch, scalars(value?)),
        ["", "spec", "encryptedData", ..] => unsealed(value),
        _ => None,
    }
}

/// In a whole Secret, unlike a reference to one, a misspelt or misplaced field counts too.
fn secret_items(secret: &Node) -> Vec<Item<'_>> {
    const OTHERS: [&str; 7] =
        ["apiVersion", "kind", "metadata", "type", "immutable", "sops", "$patch"];
    let version = secret.get("apiVersion").and_then(Node::text).unwrap_or_default();
    let metadata = secret.get("metadata").filter(|_| !version.contains('/'));
    let is_items = |field| matches!(field, "stringData" | "data");
    let own = secret
        .entries()
        .filter(|(field, _)| is_items(*field) || (metadata.is_some() && !OTHERS.contains(field)));
    let indented = metadata.into_iter().flat_map(Node::entries).filter(|(f, _)| is_items(*f));
    own.chain(indented).flat_map(|(_, items)| scalars(items)).collect()
}

fn unsealed(items: Option<&Node>) -> Option<Suspect> {
    let mut items = scalars(items?);
    items.retain(|(_, node)| node.text().is_none_or(|text| text.parse::<Envelope>().is_err()));
    worst(Holder::EncryptedData, items)
}

/// The node or all that is below it, without Kustomize's directive.
fn scalars(node: &Node) -> Vec<Item<'_>> {
    node.scalars(&["$patch"])
}

fn worst(holder: Holder, items: Vec<Item>) -> Option<Suspect> {
    let judged = items.into_iter().filter_map(|(line, node)| {
        Some((if node.is_tagged() { Content::Clear } else { content(node.text()?)? }, line))
    });
    judged.min().map(|(content, line)| Suspect { line, content, holder })
}

/// None if it is empty, or only placeholders.
fn content(text: &str) -> Option<Content> {
    if PLACEHOLDER.is_match(text) {
        let has_more = PLACEHOLDER.split(text).any(|rest| !rest.trim().is_empty());
        return has_more.then_some(Content::PartlyPlaceholder);
    }
    (!text.is_empty()).then_some(Content::Clear)
}
