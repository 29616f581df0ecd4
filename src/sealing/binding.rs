//! What age values say of themselves: where they belong, and which keys they are sealed to.

use std::collections::BTreeSet;

use super::opening::WHOLE_SECRET;
use crate::api::{Scope, SealedSecret};
use crate::crypto::{Binding, Envelope, EnvelopeKind, Fingerprint};

/// What the deprecated `spec.data` is bound to in place of an item's name, which holds no slash.
const WHOLE_SECRET_ITEM: &str = "spec/data";

/// An age value that stands where it will not open.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{item} was {how}")]
pub struct Misplaced {
    pub item: String,
    /// Starts with "sealed".
    pub how: String,
    /// If not, only its scope, name or namespace is wrong.
    pub is_other_item: bool,
}

pub(super) fn binding<'a>(label: &'a str, item: &'a str) -> Binding<'a> {
    Binding { label, item: if item == WHOLE_SECRET { WHOLE_SECRET_ITEM } else { item } }
}

/// Each value of the object, by the name that messages give it.
pub fn ciphertexts(sealed: &SealedSecret) -> impl Iterator<Item = (&str, &str)> {
    let items =
        sealed.spec.encrypted_data.iter().map(|(item, text)| (item.as_str(), text.as_str()));
    items.chain(sealed.spec.whole_secret().map(|whole| (WHOLE_SECRET, whole)))
}

pub fn envelope_kinds(sealed: &SealedSecret) -> BTreeSet<EnvelopeKind> {
    ciphertexts(sealed).map(|(_, text)| EnvelopeKind::of(text)).collect()
}

/// The age values that can be read.
pub fn age_values(sealed: &SealedSecret) -> impl Iterator<Item = (&str, Envelope)> {
    let age = ciphertexts(sealed).filter(|(_, text)| EnvelopeKind::of(text) == EnvelopeKind::Age);
    age.filter_map(|(item, text)| Some((item, text.parse().ok()?)))
}

/// Every key that some age value is sealed to.
pub fn age_recipients(sealed: &SealedSecret) -> BTreeSet<Fingerprint> {
    age_values(sealed).flat_map(|(_, envelope)| envelope.named_keys().to_vec()).collect()
}

/// The age values that were moved, renamed or swapped. A file may leave its namespace to whoever
/// applies it, and then any will do.
pub fn misplaced(sealed: &SealedSecret) -> Vec<Misplaced> {
    let Ok(scope) = sealed.scope() else { return Vec::new() };
    let check = |(item, envelope): (&str, Envelope)| {
        let bound = envelope.binding()?;
        let namespace = match (sealed.namespace(), Place::of(bound.label)) {
            ("", Place::Object(namespace, _) | Place::Namespace(namespace)) => namespace,
            (own, _) => own,
        };
        compare(bound, &scope.label(namespace, sealed.name()), item)
    };
    age_values(sealed).filter_map(check).collect()
}

/// None if the value is bound to this label and item.
pub(super) fn compare(bound: Binding, label: &str, item: &str) -> Option<Misplaced> {
    let here = binding(label, item);
    let how = if bound.label != here.label {
        format!("sealed for {}, but this is {}", Place::of(bound.label), Place::of(here.label))
    } else if bound.item != here.item {
        format!("sealed as item {}, but this is item {}", quoted(bound.item), quoted(here.item))
    } else {
        return None;
    };
    Some(Misplaced { item: item.to_owned(), how, is_other_item: bound.item != here.item })
}

/// A label, read back.
enum Place<'a> {
    Object(&'a str, &'a str),
    Namespace(&'a str),
    Namespaces(&'a str),
    Tenant,
}

impl<'a> Place<'a> {
    fn of(label: &'a str) -> Self {
        match (label.strip_prefix("namespaces:"), label.split_once('/')) {
            (Some(list), _) => Self::Namespaces(list),
            (None, Some((namespace, name))) => Self::Object(namespace, name),
            (None, None) if label.is_empty() => Self::Tenant,
            (None, None) => Self::Namespace(label),
        }
    }
}

impl std::fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Object(namespace, name) => {
                write!(f, "{} in scope {}", quoted(&format!("{namespace}/{name}")), Scope::Strict)
            }
            Self::Namespace(it) => write!(f, "{} in scope {}", quoted(it), Scope::NamespaceWide),
            Self::Namespaces(list) => write!(f, "{} in scope namespaces", quoted(list)),
            Self::Tenant => write!(f, "scope {}", Scope::Tenant),
        }
    }
}

/// A header holds whatever its author wrote.
fn quoted(text: &str) -> String {
    const LONGEST_NAMES: usize = 63 + 1 + 253;
    format!("{:?}", text.chars().take(LONGEST_NAMES).collect::<String>())
}
