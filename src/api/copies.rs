//! A source is a SealedSecret whose Secret is copied into other namespaces, its targets. This is
//! where it may reach, and what its status says of that.

use std::collections::BTreeSet;
use std::fmt;

use itertools::Itertools;

use super::scope::matches_pattern;
use super::{
    Condition, NamespaceList, Scope, ScopeError, ScopeKind, SealedSecret, Stamp, Status, StringMap,
    annotation, condition, split_list,
};

/// Why a source gets no copy anywhere.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CopyRefusal {
    #[error("annotation {}: {}", annotation::COPY_TO, .0)]
    BadList(ScopeError),
    #[error(
        "scope {0} opens in one namespace only, so nothing can be copied: seal it again with --copy-to and no --scope"
    )]
    NarrowScope(ScopeKind),
}

/// What a SealedSecret asks for one other namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Covered,
    NotAsked,
    /// Its list names the namespace, but its scope does not open there.
    OutOfScope,
    /// Its annotations cannot be read, so they decide nothing.
    Unclear,
}

impl NamespaceList {
    /// None if the annotations ask for no copy.
    pub(crate) fn to_copy_to(annotations: &StringMap) -> Option<Result<Self, ScopeError>> {
        let list = annotations.get(annotation::COPY_TO)?;
        split_list(list).next().map(|_| Self::parse(list))
    }
}

impl Scope {
    /// The entries of `targets` in which a scope with a list surely opens nowhere.
    pub(crate) fn misses<'a>(&self, targets: &'a NamespaceList) -> Vec<&'a str> {
        let Self::Namespaces(list) = self else { return Vec::new() };
        let ends =
            |pattern: &'a str| Some((pattern.split_once('*')?.0, pattern.rsplit_once('*')?.1));
        // Two patterns share a name unless their starts or their ends disagree.
        let may_meet = |target: &'a str, allowed: &str| match (
            ends(target),
            allowed.split_once('*').zip(allowed.rsplit_once('*')),
        ) {
            (Some((start, end)), Some(((other_start, _), (_, other_end)))) => {
                (start.starts_with(other_start) || other_start.starts_with(start))
                    && (end.ends_with(other_end) || other_end.ends_with(end))
            }
            _ => matches_pattern(target, allowed) || matches_pattern(allowed, target),
        };
        targets
            .patterns()
            .filter(|it| !list.patterns().any(|allowed| may_meet(it, allowed)))
            .collect()
    }
}

impl SealedSecret {
    /// Whether it asks for copies, in a readable way or not.
    pub fn is_source(&self) -> bool {
        self.copy_to().is_some()
    }

    /// None unless it is a source.
    pub fn copy_to(&self) -> Option<Result<NamespaceList, ScopeError>> {
        NamespaceList::to_copy_to(self.annotations())
    }

    pub fn copy_refusal(&self) -> Option<CopyRefusal> {
        match self.copy_to()? {
            Err(error) => Some(CopyRefusal::BadList(error)),
            Ok(_) => {
                let narrow = self.scope().ok().filter(Scope::binds_namespace)?;
                Some(CopyRefusal::NarrowScope(narrow.kind()))
            }
        }
    }

    pub fn reach(&self, target: &str) -> Reach {
        match (self.copy_to(), self.scope()) {
            (None, _) => Reach::NotAsked,
            (Some(Ok(list)), _) if !list.matches(target) || target == self.namespace() => {
                Reach::NotAsked
            }
            (Some(Err(_)), _) | (_, Err(_)) => Reach::Unclear,
            (_, Ok(Scope::Tenant)) => Reach::Covered,
            (_, Ok(Scope::Namespaces(list))) if list.matches(target) => Reach::Covered,
            _ => Reach::OutOfScope,
        }
    }
}

/// The `reason` of the `Copied` condition. Of several that apply, the last counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CopyReason {
    Copied,
    /// Only joined namespaces lack their copy. Their users control them, so this fails no command.
    JoinedCopyFailed,
    /// It can end with nothing changed.
    CopyPending,
    CopyFailed,
    CopyRefused,
}

impl CopyReason {
    pub const ALL: [Self; 5] = [
        Self::Copied,
        Self::JoinedCopyFailed,
        Self::CopyPending,
        Self::CopyFailed,
        Self::CopyRefused,
    ];

    /// A reason of a later release counts as a failure.
    pub fn of(copied: &Condition) -> Self {
        let known = Self::ALL.into_iter().find(|reason| reason.to_string() == copied.reason);
        known.unwrap_or(Self::CopyFailed)
    }
}

impl fmt::Display for CopyReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Says for which state of the source `Copied` was made, and which copies were right then.
#[derive(Clone, Debug, PartialEq)]
pub struct CopyReceipt {
    pub stamp: Stamp,
    /// A short digest for each copy, of the source's ciphertext and the copy's version.
    pub tags: BTreeSet<String>,
}

impl Status {
    pub fn copy_receipt(&self) -> Option<CopyReceipt> {
        let text = self.condition(condition::COPY_RECEIPT)?.message.strip_prefix("v1 object=")?;
        let (stamp, tags) = text.split_once(" copies=")?;
        let tags = split_list(tags).map(str::to_owned).collect();
        Some(CopyReceipt { stamp: Stamp::parse(stamp)?, tags })
    }
}

impl fmt::Display for CopyReceipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v1 object={} copies={}", self.stamp, self.tags.iter().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_missed_only_if_no_namespace_could_be_in_both_lists() {
        let scope: Scope = "namespaces=red-prod,red-pr-*,*-qa".parse().unwrap();
        let missed = |list| scope.misses(&NamespaceList::parse(list).unwrap()).join(" ");
        assert_eq!(missed("red-pr-1,red-*,*,blue-*,red-pr-1*,r*d"), "");
        assert_eq!(missed("red-dev,blue-*-dev,red-prod"), "blue-*-dev red-dev");
    }

    #[test]
    fn a_copy_needs_both_the_list_and_the_scope() {
        let listed = (annotation::NAMESPACES, "red-prod,red-pr-*");
        let (tenant, strict) = ((annotation::CLUSTER_WIDE, "true"), ("note", ""));
        let cases = [
            ("red-*", listed, "red-pr-1", Reach::Covered),
            (" red-dev,\r\n red-pr-* ,\n", listed, "red-pr-1", Reach::Covered),
            ("*", tenant, "blue", Reach::Covered),
            ("*", listed, "red-dev", Reach::OutOfScope),
            ("*", strict, "red-dev", Reach::OutOfScope),
            ("*", (annotation::NAMESPACE_WIDE, "true"), "red-dev", Reach::OutOfScope),
            ("red-dev", tenant, "red-pr-1", Reach::NotAsked),
            ("red-*", tenant, "red-prod", Reach::NotAsked),
            (" ", tenant, "red-dev", Reach::NotAsked),
            ("red-dev;red-qa", tenant, "red-dev", Reach::Unclear),
            ("red-dev", (annotation::NAMESPACES, "Red"), "red-dev", Reach::Unclear),
        ];
        for (list, scope, target, expected) in cases {
            let mut source = SealedSecret::default();
            source.metadata.namespace = Some("red-prod".into());
            let annotations = [(annotation::COPY_TO, list), scope];
            source.metadata.annotations =
                Some(annotations.map(|(name, value)| (name.into(), value.into())).into());
            assert_eq!(source.reach(target), expected, "{list:?} {scope:?} {target}");
        }
    }
}
