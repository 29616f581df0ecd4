//! Which keys the SealedSecrets in the cluster depend on.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::installed::{Installed, id_of, sealed_secrets};
use super::objects::{Explain, is_forbidden};
use crate::api::{ControllerId, Namespace, SealedSecret, Status, condition, label};
use crate::crypto::{Fingerprint, PrivateKey};
use crate::instance::KeyringAddress;
use crate::sealing;

/// The keys with which the controller opened the present generation.
fn receipted_keys(sealed: &SealedSecret) -> Option<Vec<String>> {
    let is_synced =
        |status: &&Status| status.condition(condition::SYNCED).is_some_and(|c| c.is_true());
    Some(sealed.current_status().filter(is_synced)?.receipt()?.keys)
}

/// From the receipt, else from the file's hint; none if neither tells.
pub fn reported_keys(sealed: &SealedSecret) -> Vec<String> {
    receipted_keys(sealed).unwrap_or_else(|| sealed.sealed_with().map(str::to_owned).collect())
}

/// Whether the object needs `key`; None if that cannot be known. A hint can be stale, so without
/// a receipt the values are opened.
pub fn depends_on(sealed: &SealedSecret, key: Fingerprint, all: &[PrivateKey]) -> Option<bool> {
    match receipted_keys(sealed) {
        Some(keys) => Some(keys.contains(&key.to_string())),
        None => sealing::open(sealed, all).ok().map(|opened| opened.keys().contains(&key)),
    }
}

/// The objects of every instance that uses one keyring.
#[derive(Default)]
pub struct Dependants {
    pub objects: Vec<SealedSecret>,
    /// Why there may be more.
    pub blind_spots: Vec<String>,
}

impl Dependants {
    pub async fn find(
        client: &Client,
        keyring: &KeyringAddress,
        known: Option<&Installed>,
    ) -> Result<Self> {
        let mut found = Self::default();
        let mut users = found.seen(users_of(client, keyring).await)?.unwrap_or_default();
        users.extend(known.map(|known| (known.instance.id.clone(), known.instance.home.clone())));
        if users.is_empty() {
            found.blind_spots.push(format!("no instance that uses {keyring} was found"));
        }
        for (id, home) in users {
            let Some(user) = found.seen(Installed::load(client, &id, &home).await)? else {
                continue;
            };
            if user.deployment.is_none() {
                found
                    .blind_spots
                    .push(format!("instance {id} has no Deployment that says what it serves"));
            }
            found.blind_spots.extend(user.ensure_list().err().map(|missing| missing.problem()));
            for scope in user.scopes() {
                let objects = found.seen(sealed_secrets(client, scope).await)?;
                found
                    .objects
                    .extend(objects.into_iter().flatten().filter(|sealed| user.serves(sealed)));
            }
        }
        let mut counted = BTreeSet::new();
        found.objects.retain(|sealed| counted.insert(sealed.metadata.uid.clone()));
        Ok(found)
    }

    fn seen<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if is_forbidden(&error) => {
                self.blind_spots.push(format!("{error}: forbidden"));
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}

/// The id and home of each instance that is bound to a Role that names the keyring.
async fn users_of(
    client: &Client,
    keyring: &KeyringAddress,
) -> Result<BTreeSet<(ControllerId, Namespace)>> {
    let namespace = keyring.namespace.as_str();
    let ours = ListParams::default().labels(label::CONTROLLER_ID);
    let roles = Api::<Role>::namespaced(client.clone(), namespace).list(&ours).await;
    let mut roles = roles.explain(format_args!("list Roles in {namespace}"))?.items;
    roles.retain(|role| {
        let mut names =
            role.rules.iter().flatten().flat_map(|rule| rule.resource_names.iter().flatten());
        names.any(|name| *name == keyring.name)
    });
    let bindings = Api::<RoleBinding>::namespaced(client.clone(), namespace)
        .list(&ListParams::default())
        .await;
    let mut users = BTreeSet::new();
    for binding in bindings.explain(format_args!("list RoleBindings in {namespace}"))? {
        let role = roles.iter().find(|role| role.name_any() == binding.role_ref.name);
        let homes = binding
            .subjects
            .iter()
            .flatten()
            .filter_map(|subject| subject.namespace.as_ref()?.parse().ok());
        users.extend(homes.filter_map(|home| Some((id_of(role?)?, home))));
    }
    Ok(users)
}
