//! Whether a SealedSecret has left the place that it was sealed for. An age value says where it
//! belongs; for the others, the template may tell.

use crate::api::{Scope, SealedSecret, TemplateMetadata};
use crate::crypto::EnvelopeKind;
use crate::sealing::{envelope_kinds, misplaced};

pub struct Move {
    /// The field that changed.
    pub path: [&'static str; 2],
    pub message: String,
}

pub fn find(sealed: &SealedSecret) -> Option<Move> {
    let proven = misplaced(sealed).into_iter().next();
    let proven = proven.map(|found| Move { path: ["spec", "encryptedData"], message: found.how });
    proven.or_else(|| by_template(sealed))
}

/// All but what the age values show themselves.
pub fn by_template(sealed: &SealedSecret) -> Option<Move> {
    let scope = sealed.scope().ok()?;
    let no_record = TemplateMetadata::default();
    let is_all_age = envelope_kinds(sealed).into_iter().eq([EnvelopeKind::Age]);
    let then = if is_all_age { &no_record } else { &sealed.spec.template.metadata };
    let moved = |field, message| Some(Move { path: ["metadata", field], message });
    // An object written by hand around `--raw` values names its scope on the outside only.
    let records_scope = |old: &Scope| {
        *old != Scope::Strict || (then.name.is_some() && sealed.sealed_with().next().is_some())
    };
    if let Some(old) = Scope::of(&then.annotations).ok().filter(records_scope)
        && old != scope
    {
        return moved(
            "annotations",
            format!("sealed with scope {old}, but its annotations now say {scope}"),
        );
    }
    let (namespace, name) = (sealed.namespace(), sealed.name());
    let changed = |old: &Option<String>, new: &str| {
        old.clone().filter(|old| !old.is_empty() && !new.is_empty() && old != new)
    };
    match (&scope, changed(&then.name, name), changed(&then.namespace, namespace)) {
        (Scope::Strict, Some(old), _) => {
            moved("name", format!("sealed for the name {old:?}, but this is {name:?}"))
        }
        (Scope::Strict | Scope::NamespaceWide, _, Some(old)) => {
            moved("namespace", format!("sealed for namespace {old:?}, but this is {namespace:?}"))
        }
        (Scope::Namespaces(list), ..) if !namespace.is_empty() && !list.matches(namespace) => {
            moved("namespace", format!("sealed for namespaces {list}, but this is {namespace:?}"))
        }
        _ => None,
    }
}
