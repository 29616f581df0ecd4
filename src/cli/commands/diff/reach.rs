//! Whether a change lets a value open where it did not before.

use crate::api::{NamespaceList, Scope};

/// Each side is a scope and its object's namespace, which is empty where an overlay gives it.
pub fn is_wider((old, was_in): (&Scope, &str), (new, is_in): (&Scope, &str)) -> bool {
    let frees_name = *old == Scope::Strict && *new != Scope::Strict;
    let had = |pattern: &str| match old {
        Scope::Tenant => true,
        Scope::Namespaces(list) => pattern.is_empty() || list.matches(pattern),
        _ => pattern == was_in,
    };
    frees_name
        || match new {
            Scope::Tenant => *old != Scope::Tenant,
            Scope::Namespaces(list) => !list.patterns().all(had),
            _ => !had(is_in),
        }
}

/// Whether `pattern` matches nothing that one of `earlier` does not. Its `*` is taken as a letter,
/// which only another `*` matches.
pub fn is_covered<'a>(pattern: &str, mut earlier: impl Iterator<Item = &'a str>) -> bool {
    earlier.any(|earlier| NamespaceList::parse(earlier).is_ok_and(|list| list.matches(pattern)))
}
