//! The encrypted backups that a controller keeps in ConfigMaps.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;

use super::claims::config_map;
use crate::api::Namespace;
use crate::crypto::Fingerprint;
use crate::instance::{Backup, Instance};

pub fn backup_in(map: &ConfigMap) -> Option<Backup> {
    Backup::read(map.data.as_ref()?)
}

/// The keys that the instance's backup in `place` holds for its present recipients.
pub async fn held_in(
    client: &Client,
    instance: &Instance,
    place: &Namespace,
) -> Result<BTreeSet<Fingerprint>> {
    Ok(held_by(config_map(client, place, &instance.id.backup_name()).await?.as_ref(), instance))
}

pub fn held_by(map: Option<&ConfigMap>, instance: &Instance) -> BTreeSet<Fingerprint> {
    let found = map.and_then(backup_in).zip(instance.backup.as_ref());
    found.map(|(backup, rules)| backup.keys_for(&rules.to)).unwrap_or_default()
}

/// The keys that all of its backups hold. None for an instance that keeps none.
pub async fn held_everywhere(
    client: &Client,
    instance: &Instance,
) -> Result<Option<BTreeSet<Fingerprint>>> {
    let each = instance.backup_places().map(|place| held_in(client, instance, place));
    Ok(futures::future::try_join_all(each).await?.into_iter().reduce(|all, one| &all & &one))
}
