//! Where a sealed value may be opened.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

use super::{StringMap, annotation, names, split_list};

const MAX_LIST_BYTES: usize = 4096;

/// Where a sealed value may be opened. It is bound into the ciphertext.
///
/// Parse one from `strict`, `namespace-wide`, `tenant`, `cluster-wide` or `namespaces=a,b-*`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// Under one name in one namespace.
    #[default]
    Strict,
    /// Under any name in one namespace.
    NamespaceWide,
    /// Wherever the keyring is held. Bitnami calls this `cluster-wide`.
    Tenant,
    /// Under any name in the namespaces that match a list.
    Namespaces(NamespaceList),
}

/// A scope without its list, as policy names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "programs", derive(clap::ValueEnum))]
pub enum ScopeKind {
    Strict,
    NamespaceWide,
    #[cfg_attr(feature = "programs", value(alias = "cluster-wide"))]
    Tenant,
    Namespaces,
}

/// Why text or annotations name no scope.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ScopeError {
    /// No scope has this name.
    #[error(
        "unknown scope {0:?}: use strict, namespace-wide, tenant, cluster-wide or namespaces=A,B"
    )]
    Unknown(String),
    /// An entry of the list is no namespace and no pattern.
    #[error(
        "{0:?} in the list of namespaces is neither a namespace nor a pattern such as preview-*"
    )]
    BadPattern(String),
    /// The list is over its limit.
    #[error("the list of namespaces is longer than {MAX_LIST_BYTES} bytes")]
    ListTooLong,
    /// Two annotations name different scopes.
    #[error("annotation {} cannot stand beside {}: keep the one that it was sealed with", annotation::NAMESPACES, .0)]
    Conflict(&'static str),
}

/// Namespaces and patterns with `*`, separated by commas.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamespaceList(String);

impl NamespaceList {
    /// Keeps the text as it is, because the exact text is bound into the ciphertext.
    fn exact(text: &str) -> Result<Self, ScopeError> {
        if text.len() > MAX_LIST_BYTES {
            return Err(ScopeError::ListTooLong);
        }
        let list = Self(text.to_owned());
        if let Some(bad) = list.patterns().find(|p| !names::is_dns_label(&p.replace('*', "x"))) {
            return Err(ScopeError::BadPattern(bad.to_owned()));
        }
        Ok(list)
    }

    /// From a list as people type it.
    pub(crate) fn parse(text: &str) -> Result<Self, ScopeError> {
        let sorted: BTreeSet<_> = split_list(text).collect();
        Self::exact(&sorted.iter().join(","))
    }

    /// The entries that are no patterns.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.patterns().filter(|pattern| !pattern.contains('*'))
    }

    pub(crate) fn patterns(&self) -> impl Iterator<Item = &str> {
        self.0.split(',').map(str::trim)
    }

    pub(crate) fn matches(&self, namespace: &str) -> bool {
        self.patterns().any(|pattern| matches_pattern(pattern, namespace))
    }
}

pub(super) fn matches_pattern(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail));
    between
        .and_then(|text| {
            middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))
        })
        .is_some()
}

impl fmt::Display for NamespaceList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Scope {
    /// The scope that an object's annotations name.
    pub(crate) fn of(annotations: &StringMap) -> Result<Self, ScopeError> {
        let wide = [
            (annotation::CLUSTER_WIDE, Self::Tenant),
            (annotation::NAMESPACE_WIDE, Self::NamespaceWide),
        ]
        .into_iter()
        .find(|(name, _)| annotation::is_set(annotations, name));
        match (annotations.get(annotation::NAMESPACES), wide) {
            (Some(_), Some((other, _))) => Err(ScopeError::Conflict(other)),
            (Some(list), None) => NamespaceList::exact(list).map(Self::Namespaces),
            (None, wide) => Ok(wide.map_or(Self::Strict, |(_, scope)| scope)),
        }
    }

    /// The annotation that names this scope; strict has none.
    pub(crate) fn annotation(&self) -> Option<(&'static str, &str)> {
        match self {
            Self::Strict => None,
            Self::NamespaceWide => Some((annotation::NAMESPACE_WIDE, "true")),
            Self::Tenant => Some((annotation::CLUSTER_WIDE, "true")),
            Self::Namespaces(list) => Some((annotation::NAMESPACES, &list.0)),
        }
    }

    /// Makes the annotations name this scope and no other.
    pub(crate) fn annotate(&self, annotations: &mut StringMap) {
        for name in [annotation::NAMESPACE_WIDE, annotation::CLUSTER_WIDE, annotation::NAMESPACES] {
            annotations.remove(name);
        }
        annotations.extend(self.annotation().map(|(name, value)| (name.into(), value.into())));
    }

    /// The OAEP label. A namespace holds no colon, so a list's label equals no other scope's.
    pub(crate) fn label(&self, namespace: &str, name: &str) -> String {
        match self {
            Self::Strict => format!("{namespace}/{name}"),
            Self::NamespaceWide => namespace.to_owned(),
            Self::Tenant => String::new(),
            Self::Namespaces(list) => format!("namespaces:{list}"),
        }
    }

    pub(crate) fn binds_namespace(&self) -> bool {
        matches!(self, Self::Strict | Self::NamespaceWide)
    }

    pub(crate) fn kind(&self) -> ScopeKind {
        match self {
            Self::Strict => ScopeKind::Strict,
            Self::NamespaceWide => ScopeKind::NamespaceWide,
            Self::Tenant => ScopeKind::Tenant,
            Self::Namespaces(_) => ScopeKind::Namespaces,
        }
    }
}

impl FromStr for Scope {
    type Err = ScopeError;

    fn from_str(text: &str) -> Result<Self, ScopeError> {
        match text {
            "strict" => Ok(Self::Strict),
            "namespace-wide" => Ok(Self::NamespaceWide),
            "tenant" | "cluster-wide" => Ok(Self::Tenant),
            _ => {
                let list = text.strip_prefix("namespaces=");
                let list = list.ok_or_else(|| ScopeError::Unknown(text.to_owned()))?;
                NamespaceList::parse(list).map(Self::Namespaces)
            }
        }
    }
}

impl fmt::Display for ScopeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Strict => "strict",
            Self::NamespaceWide => "namespace-wide",
            Self::Tenant => "tenant",
            Self::Namespaces => "namespaces",
        })
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Namespaces(list) => write!(f, "namespaces={list}"),
            _ => self.kind().fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scope_of(pairs: &[(&str, &str)]) -> Result<Scope, ScopeError> {
        Scope::of(&pairs.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect())
    }

    #[test]
    fn annotations_name_the_scope() {
        assert_eq!(scope_of(&[(annotation::CLUSTER_WIDE, "True")]), Ok(Scope::Strict));
        let both = [(annotation::NAMESPACE_WIDE, "true"), (annotation::CLUSTER_WIDE, "true")];
        assert_eq!(scope_of(&both), Ok(Scope::Tenant));
        let conflict = [(annotation::NAMESPACE_WIDE, "true"), (annotation::NAMESPACES, "a")];
        assert_eq!(scope_of(&conflict), Err(ScopeError::Conflict(annotation::NAMESPACE_WIDE)));
    }

    #[test]
    fn a_flag_is_sorted_but_an_annotation_is_bound_as_written() {
        let from_flag: Scope = "namespaces=b, a-*,b".parse().unwrap();
        assert_eq!(from_flag.label("x", "y"), "namespaces:a-*,b");
        let written = scope_of(&[(annotation::NAMESPACES, "b, a")]).unwrap();
        assert_eq!(written.label("x", "y"), "namespaces:b, a");
    }

    #[test]
    fn a_list_holds_only_namespaces_and_patterns() {
        for list in ["", "a/b", "A", "a,,b", "a?", &"a,".repeat(3000)] {
            assert!(scope_of(&[(annotation::NAMESPACES, list)]).is_err(), "{list}");
        }
    }

    #[test]
    fn patterns_match_as_a_regular_expression_would() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut word = |alphabet: &[char]| -> String {
            (0..rng.usize(1..6)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
        };
        for _ in 0..200 {
            let pattern = word(&['a', 'b', '*']);
            let oracle = regex::Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap();
            for text in (0..20).map(|_| word(&['a', 'b'])) {
                assert_eq!(
                    matches_pattern(&pattern, &text),
                    oracle.is_match(&text),
                    "{pattern} {text}"
                );
            }
        }
    }
}
