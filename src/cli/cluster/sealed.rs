//! Reading SealedSecrets from the cluster, so that a malformed one hides no other.

use std::sync::Arc;

use anyhow::Result;
use kube::api::{GetParams, ListParams, ObjectList};
use kube::core::Request;
use kube::{Client, Resource};

use super::objects::Explain;
use crate::api::{CopyReason, LiveObject, Namespace, SealedSecret};
use crate::sealing::current_copies;

/// What a source's status says of its copies.
pub struct Copies {
    pub reason: CopyReason,
    pub message: String,
}

impl Copies {
    /// None for an object that asks for no copy.
    pub fn of(sealed: &SealedSecret) -> Option<Self> {
        sealed.is_source().then(|| match current_copies(sealed) {
            Some(copied) => {
                Self { reason: CopyReason::of(copied), message: copied.message.clone() }
            }
            None => Self {
                reason: CopyReason::CopyPending,
                message: "no controller has reported on the copies".into(),
            },
        })
    }

    /// Trouble in joined namespaces alone does not count.
    pub fn are_failing(&self) -> bool {
        self.reason > CopyReason::JoinedCopyFailed
    }
}

/// None stands for the whole cluster.
pub async fn live_objects(client: &Client, scope: Option<&Namespace>) -> Result<Vec<LiveObject>> {
    let listed =
        client.request::<ObjectList<LiveObject>>(within(scope).list(&ListParams::default())?).await;
    let place = scope.map_or("the cluster", Namespace::as_str);
    Ok(listed.explain(format_args!("list SealedSecrets in {place}"))?.items)
}

/// A malformed one comes with an empty spec.
pub async fn sealed_secrets(
    client: &Client,
    scope: Option<&Namespace>,
) -> Result<Vec<SealedSecret>> {
    Ok(live_objects(client, scope)
        .await?
        .into_iter()
        .map(|it| Arc::unwrap_or_clone(it.sealed))
        .collect())
}

pub async fn sealed_secret(
    client: &Client,
    namespace: &Namespace,
    name: &str,
) -> kube::Result<SealedSecret> {
    let request = within(Some(namespace))
        .get(name, &GetParams::default())
        .map_err(kube::Error::BuildRequest)?;
    Ok(Arc::unwrap_or_clone(client.request::<LiveObject>(request).await?.sealed))
}

fn within(scope: Option<&Namespace>) -> Request {
    Request::new(SealedSecret::url_path(&(), scope.map(Namespace::as_str)))
}
