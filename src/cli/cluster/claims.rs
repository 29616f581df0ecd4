//! The ConfigMaps by which a controller claims a namespace. It never deletes them itself.

use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};

use super::objects::{Explain, Object, is_lost_race};
use crate::api::{ControllerId, Namespace};
use crate::instance::{Claim, Holder, Instance, Published, UNLABELLED_CLAIM};

/// How long a controller that still serves a namespace takes, at most, to put a claim back.
const REPAIR_TIME: Duration = Duration::from_millis(500);
const ROUNDS: usize = 10;

pub async fn config_map(
    client: &Client,
    namespace: &Namespace,
    name: &str,
) -> Result<Option<ConfigMap>> {
    let found = Api::namespaced(client.clone(), namespace.as_str()).get_opt(name).await;
    found.explain(format_args!("read ConfigMap {namespace}/{name}"))
}

pub async fn published(
    client: &Client,
    namespace: &Namespace,
    id: &ControllerId,
) -> Result<Option<Published>> {
    let found = config_map(client, namespace, &id.object_name()).await?;
    Ok(found.as_ref().map(Published::of))
}

/// None if nobody holds it.
pub async fn unlabelled_holder(client: &Client, namespace: &Namespace) -> Result<Option<Holder>> {
    let found = config_map(client, namespace, UNLABELLED_CLAIM).await?;
    Ok(found.map(|claim| Published::of(&claim).holder).filter(|it| *it != Holder::default()))
}

/// Fails if an instance with another home has this one's id in `namespace`.
pub async fn ensure_id_is_free(
    client: &Client,
    instance: &Instance,
    namespace: &Namespace,
) -> Result<()> {
    match published(client, namespace, &instance.id).await?.and_then(|found| found.holder.home) {
        Some(home) if home != instance.home => bail!(
            "in {namespace}, the id {} belongs to the instance at home in {home}. \
             Nothing was changed. Choose another --controller-id.",
            instance.id
        ),
        _ => Ok(()),
    }
}

/// Deletes those of these claims that are the instance's, and sees that they stay deleted.
pub async fn release(
    client: &Client,
    instance: &Instance,
    claims: &[(&Namespace, String)],
) -> Result<()> {
    for _ in 0..ROUNDS {
        let mut found_one = false;
        for (namespace, name) in claims {
            let claim = config_map(client, namespace, name).await?;
            if let Some(claim) =
                claim.filter(|claim| Published::of(claim).holder.is(&instance.holder()))
            {
                found_one = true;
                match Object::new(client, &serde_json::to_value(claim)?).delete().await {
                    Err(error) if !is_lost_race(&error) => return Err(error),
                    _ => {}
                }
            }
        }
        if !found_one {
            return Ok(());
        }
        tokio::time::sleep(REPAIR_TIME).await;
    }
    bail!("a controller of instance {} keeps putting its claims back: stop it first", instance.id)
}

/// Both claims that an instance may hold in `namespace`.
pub fn both<'a>(instance: &Instance, namespace: &'a Namespace) -> [(&'a Namespace, String); 2] {
    [Claim::Id, Claim::Unlabelled].map(|claim| (namespace, claim.object_name(&instance.id)))
}
