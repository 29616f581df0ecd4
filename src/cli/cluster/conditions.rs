//! Takes our `Ready`, `Stalled` and `Copied` off objects that we no longer serve. Bitnami's controller never
//! touches them, so Helm and Flux would go by them for ever.

use std::collections::BTreeMap;

use anyhow::Result;
use kube::api::PostParams;
use kube::core::Request;
use kube::{Client, Resource};

use super::claims;
use super::objects::{Explain, FIELD_MANAGER, is_absent, is_lost_race};
use super::sealed::{sealed_secret, sealed_secrets};
use crate::api::{Condition, ControllerId, LiveObject, Namespace, SealedSecret, condition};
use crate::cli::terminal::{describe, warn};
use crate::instance::Instance;

const ATTEMPTS: usize = 5;

#[derive(Default)]
pub struct Cleared {
    pub objects: usize,
    /// How many were left alone, by the instance that has a claim on them.
    pub left: BTreeMap<ControllerId, usize>,
}

/// For an instance that has given up its claims in `scope`. A failure is only a warning.
pub async fn clear_after(client: &Client, instance: &Instance, scope: Option<&Namespace>) {
    // Home keeps its record whether or not it is served.
    let is_free = |id: &ControllerId| scope == Some(&instance.home) && *id == instance.id;
    let was_served = |sealed: &SealedSecret, claimant: Option<&ControllerId>| {
        claimant.is_none_or(is_free) && instance.serves(sealed)
    };
    if let Err(error) = clear(client, scope, was_served).await {
        let place = scope.map_or("-A".to_owned(), |namespace| format!("-n {namespace}"));
        warn(format_args!(
            "{}; run `tenantseal uninstall --conditions-only {place}`",
            describe(&error)
        ));
    }
}

/// `is_chosen` also gets the instance whose claim covers the object, if any does.
pub async fn clear(
    client: &Client,
    scope: Option<&Namespace>,
    is_chosen: impl Fn(&SealedSecret, Option<&ControllerId>) -> bool,
) -> Result<Cleared> {
    let (mut cleared, mut claimants) = (Cleared::default(), BTreeMap::new());
    for sealed in sealed_secrets(client, scope).await? {
        if !sealed.status.conditions.iter().any(is_ours_alone) {
            continue;
        }
        let claim =
            (sealed.namespace().parse::<Namespace>()?, sealed.controller_id().map(str::to_owned));
        if !claimants.contains_key(&claim) {
            claimants.insert(claim.clone(), claimant(client, &claim.0, claim.1.as_deref()).await?);
        }
        let claimant = claimants.get(&claim).and_then(Option::as_ref);
        if is_chosen(&sealed, claimant) {
            clear_one(client, sealed).await?;
            cleared.objects += 1;
        } else if let Some(id) = claimant {
            *cleared.left.entry(id.clone()).or_default() += 1;
        }
    }
    Ok(cleared)
}

/// `Receipt` stays, as a trace of the keys that the object needs.
fn is_ours_alone(found: &Condition) -> bool {
    [condition::READY, condition::STALLED, condition::COPIED].contains(&found.type_.as_str())
}

async fn claimant(
    client: &Client,
    namespace: &Namespace,
    label: Option<&str>,
) -> Result<Option<ControllerId>> {
    Ok(match label.map(str::parse::<ControllerId>) {
        None => claims::unlabelled_holder(client, namespace).await?.and_then(|holder| holder.id),
        Some(Ok(id)) => claims::published(client, namespace, &id)
            .await?
            .and_then(|it| it.holder.home)
            .map(|_| id),
        Some(Err(_)) => None,
    })
}

async fn clear_one(client: &Client, mut sealed: SealedSecret) -> Result<()> {
    let request = Request::new(SealedSecret::url_path(&(), Some(sealed.namespace())));
    let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
    let action = format!("clear the conditions of {}/{}", sealed.namespace(), sealed.name());
    let mut attempts = 0;
    loop {
        sealed.status.conditions.retain(|found| !is_ours_alone(found));
        attempts += 1;
        let update = request.replace_subresource(
            "status",
            sealed.name(),
            &params,
            serde_json::to_vec(&sealed)?,
        )?;
        match client.request::<LiveObject>(update).await.explain(&action) {
            Err(error) if is_lost_race(&error) && attempts < ATTEMPTS => {
                sealed = sealed_secret(client, &sealed.namespace().parse()?, sealed.name())
                    .await
                    .explain(&action)?;
            }
            Err(error) if !is_absent(&error) => return Err(error),
            _ => return Ok(()),
        }
    }
}
