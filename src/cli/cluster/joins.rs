//! The requests to join an instance, and the namespaces that they are for.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace as NamespaceObject};
use kube::api::ListParams;
use kube::{Api, Client};

use super::claims;
use super::installed::Installed;
use super::objects::{Explain, is_absent, is_forbidden};
use crate::api::{ControllerId, Namespace, Uid};
use crate::instance::{Answer, JoinRequest};

/// Each request in `within`, with the controller's answer if it has given one.
pub async fn requests(
    client: &Client,
    id: &ControllerId,
    within: &Namespace,
) -> Result<Vec<(JoinRequest, Option<Answer>)>> {
    let ours = ListParams::default().labels(&JoinRequest::selector(id));
    let found =
        Api::<ConfigMap>::namespaced(client.clone(), within.as_str()).list_metadata(&ours).await;
    let found = found.explain(format_args!("list the requests to join in {within}"))?;
    let answers = claims::published(client, within, id).await?.unwrap_or_default().joins;
    let with_answer = |request: JoinRequest| {
        let answer = answers.to(&request);
        (request, answer)
    };
    Ok(found.into_iter().map(|map| with_answer(JoinRequest::read(id, &map.metadata))).collect())
}

/// The namespaces that have joined, or will have once a controller has looked.
pub async fn joined_or_joining(
    client: &Client,
    installed: &Installed,
) -> Result<BTreeSet<Namespace>> {
    let (instance, mut joined) = (&installed.instance, installed.published.joined.clone());
    if let Some(rules) = &instance.joining {
        let asked = requests(client, &instance.id, &rules.from).await?;
        let asked = asked.iter().filter_map(|(request, _)| request.namespace());
        joined.extend(asked.filter(|it| instance.bar_to_joining(it).is_none()).cloned());
    }
    Ok(joined)
}

/// What the caller can find out about the namespace of some name.
#[derive(Clone, Debug, PartialEq)]
pub enum Existence {
    Has(Uid),
    /// Or being deleted.
    Gone,
    /// To a tenant, a deleted namespace is a forbidden one.
    GoneOrClosed,
}

pub async fn existence(client: &Client, namespace: &Namespace) -> Result<Existence> {
    let found = Api::<NamespaceObject>::all(client.clone()).get_metadata(namespace.as_str()).await;
    match found.explain(format_args!("read namespace {namespace}")).map(|it| it.metadata) {
        Ok(found) if found.deletion_timestamp.is_some() => Ok(Existence::Gone),
        Ok(found) => Ok(Existence::Has(found.uid.unwrap_or_default().parse()?)),
        Err(error) if is_absent(&error) => Ok(Existence::Gone),
        Err(error) if is_forbidden(&error) => Ok(Existence::GoneOrClosed),
        Err(error) => Err(error),
    }
}

pub async fn uid_of(client: &Client, namespace: &Namespace) -> Result<Uid> {
    match existence(client, namespace).await? {
        Existence::Has(uid) => Ok(uid),
        Existence::Gone => {
            anyhow::bail!("namespace {namespace} does not exist, or is being deleted")
        }
        Existence::GoneOrClosed => anyhow::bail!(
            "namespace {namespace} does not exist, or you lack the `admin` role there"
        ),
    }
}
