//! How a namespace comes to be served, and the list in home that names some.

use std::collections::BTreeMap;

use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;

use super::published::NAMESPACES_ENTRY;
use crate::api::{NameError, Namespace, Uid, split_list};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Membership {
    /// Somebody with rights in home named it.
    Listed,
    /// It asked. Whoever opened a pull request may control it.
    Joined,
}

/// The terms on which one namespace is served.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Terms {
    pub membership: Membership,
    /// With none, any namespace of that name will do.
    pub uid: Option<Uid>,
}

/// The namespaces in the ConfigMap that `--watch-namespaces-from` names, each with its UID if it
/// is pinned, and what is wrong with the list.
///
/// A pin is written `NAME=UID`. A release that knows no pins skips that entry, and so never serves
/// the name unchecked.
pub fn listed_namespaces(
    list: Option<&ConfigMap>,
) -> (BTreeMap<Namespace, Option<Uid>>, Option<ListProblem>) {
    let Some(text) = list.and_then(|list| list.data.as_ref()?.get(NAMESPACES_ENTRY)) else {
        return (BTreeMap::new(), Some(ListProblem::Missing));
    };
    let parse = |entry: &str| match entry.split_once('=') {
        Some((name, uid)) => Ok((name.parse()?, Some(uid.parse()?))),
        None => Ok((entry.parse()?, None)),
    };
    let (mut good, bad): (Vec<_>, Vec<_>) = split_list(text).map(parse).partition_result();
    // Of two entries for one name the last counts, and that should be the pinned one.
    good.sort();
    (good.into_iter().collect(), bad.into_iter().next().map(ListProblem::BadEntry))
}

#[derive(Debug, thiserror::Error)]
pub enum ListProblem {
    #[error("the ConfigMap or its entry `{NAMESPACES_ENTRY}` is missing")]
    Missing,
    #[error("skipped an entry: {0}")]
    BadEntry(NameError),
}

#[test]
fn a_pin_is_never_read_as_a_bare_name() {
    let read = |text: &str| {
        let data = Some([(NAMESPACES_ENTRY.into(), text.into())].into());
        let (listed, problem) = listed_namespaces(Some(&ConfigMap { data, ..Default::default() }));
        let entry =
            |(name, uid): (Namespace, Option<Uid>)| format!("{name}:{}", uid.iter().join(""));
        (listed.into_iter().map(entry).join(" "), problem.is_some())
    };
    assert_eq!(read("dev=1-a\r\ndev, prod\n"), ("dev:1-a prod:".into(), false));
    for broken in ["dev=", "dev=1=2", "dev=1_a"] {
        assert_eq!(read(&format!("{broken} prod")), ("prod:".into(), true), "{broken}");
    }
}
