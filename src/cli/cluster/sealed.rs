//! Reading SealedSecrets from the cluster, so that a malformed one hides no other.

use std::sync::Arc;

use anyhow::Result;
use kube::api::{GetParams, ListParams, ObjectList};
use kube::core::Request;
use kube::{Client, Resource};

use super::objects::Explain;
use crate::api::{LiveObject, Namespace, SealedSecret};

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
