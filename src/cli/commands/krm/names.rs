//! Suffixes, and how Kustomize is brought to rewrite references to a SealedSecret.
//!
//! Kustomize rewrites a reference when a Secret's earlier name matches it. So beside each
//! SealedSecret goes an empty Secret of the same name, marked as local so that it is never output.

use serde_json::{Value, json};

use crate::api::{SealedSecret, StringMap};
use crate::cli::files::suffix::SUFFIX_LENGTH;
use crate::cli::files::values::NAME_ALPHABET;
use crate::sealing::items_digest;

pub const LOCAL: &str = "config.kubernetes.io/local-config";
/// Makes Kustomize add a suffix after every function has run.
pub const NEEDS_SUFFIX: &str = "internal.config.kubernetes.io/needsHashSuffix";
const EARLIER_KINDS: &str = "internal.config.kubernetes.io/previousKinds";
const EARLIER_NAMES: &str = "internal.config.kubernetes.io/previousNames";
const EARLIER_NAMESPACES: &str = "internal.config.kubernetes.io/previousNamespaces";

/// Whether the last change of name was by Kustomize's `HashTransformer`.
pub fn has_kustomize_suffix(name: &str, annotations: &StringMap) -> bool {
    const DIGITS: &str = "2456789bcdfghkmt";
    let before = annotations.get(EARLIER_NAMES).and_then(|names| names.rsplit(',').next());
    let suffix = before.and_then(|before| name.strip_prefix(before)?.strip_prefix('-'));
    suffix.is_some_and(|suffix| suffix.len() == 10 && suffix.chars().all(|c| DIGITS.contains(c)))
}

/// Adds a digest of the ciphertext to the name, and records the old name as Kustomize would.
pub fn add_suffix(sealed: &mut SealedSecret) {
    let letter = |byte: u8| char::from(NAME_ALPHABET[usize::from(byte) % NAME_ALPHABET.len()]);
    let suffix: String = items_digest(sealed).into_iter().take(SUFFIX_LENGTH).map(letter).collect();
    let old_name = sealed.name().to_owned();
    let namespace = sealed.metadata.namespace.clone().unwrap_or_else(|| "default".into());
    sealed.metadata.name = Some(format!("{old_name}-{suffix}"));
    sealed.spec.template.metadata.name = sealed.metadata.name.clone();
    let annotations = sealed.metadata.annotations.get_or_insert_default();
    for (list, entry) in [
        (EARLIER_KINDS, "SealedSecret".to_owned()),
        (EARLIER_NAMES, old_name),
        (EARLIER_NAMESPACES, namespace),
    ] {
        let entries = annotations.remove(list).into_iter().chain([entry]);
        annotations.insert(list.into(), itertools::join(entries, ","));
    }
}

/// The SealedSecret, and the Secret that references follow.
pub fn with_stand_in(sealed: &SealedSecret) -> anyhow::Result<[Value; 2]> {
    const KEPT: [&str; 4] = [
        EARLIER_NAMES,
        EARLIER_NAMESPACES,
        "internal.config.kubernetes.io/prefixes",
        "internal.config.kubernetes.io/suffixes",
    ];
    let mut annotations = sealed.annotations().clone();
    let kinds = annotations.get(EARLIER_KINDS).map(|kinds| kinds.replace("SealedSecret", "Secret"));
    annotations.retain(|name, _| KEPT.contains(&name.as_str()));
    annotations.extend(kinds.map(|kinds| (EARLIER_KINDS.into(), kinds)));
    annotations.insert(LOCAL.into(), "true".into());
    let mut metadata = json!({"name": sealed.name(), "annotations": annotations});
    if let Some(namespace) = &sealed.metadata.namespace {
        metadata["namespace"] = json!(namespace);
    }
    // References follow a v1 Secret of any group. In the core group, an overlay's secretGenerator
    // could merge items into it, which would then be dropped in silence.
    let stand_in =
        json!({"apiVersion": "tenantseal.dev/v1", "kind": "Secret", "metadata": metadata});
    Ok([serde_json::to_value(sealed)?, stand_in])
}
