//! Which keys the SealedSecrets in the cluster depend on.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::installed::{Installed, id_of};
use super::joins::joined_or_joining;
use super::objects::{Explain, is_forbidden};
use super::sealed::live_objects;
use crate::api::{ControllerId, LiveObject, Namespace, SealedSecret, label};
use crate::crypto::Fingerprint;
use crate::instance::{Coverage, Instance, KeyringAddress};
use crate::keyring::Keyring;
use crate::sealing::{current_status, depends_on};

/// From the receipt, else from the file's hint; none if neither tells. For display only.
pub fn reported_keys(sealed: &SealedSecret) -> Vec<String> {
    let receipt =
        current_status(sealed).filter(|status| status.is_synced()).and_then(|it| it.receipt());
    receipt
        .map_or_else(|| sealed.sealed_with().map(str::to_owned).collect(), |receipt| receipt.keys)
}

/// What was found, and why there may be more.
pub struct Partial<T> {
    pub found: Vec<T>,
    pub blind_spots: Vec<String>,
}

impl<T> Partial<T> {
    fn unless_forbidden<R>(&mut self, result: Result<R>) -> Result<Option<R>> {
        match result {
            Err(error) if is_forbidden(&error) => {
                self.blind_spots.push(format!("{error}: forbidden"));
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}

impl Partial<SealedSecret> {
    /// Each reason not to erase `key`.
    pub fn obstacles_to_retiring(&self, key: Fingerprint, keyring: &Keyring) -> Vec<String> {
        let all: Vec<_> = keyring.keys().into_iter().map(|key| key.private_key().clone()).collect();
        let obstacle = |sealed: &SealedSecret| {
            let verdict = match depends_on(sealed, key, &all) {
                Some(false) => return None,
                Some(true) if sealed.is_source() => "uses it, for its copies too",
                Some(true) => "uses it",
                None => "does not open, so it may use it",
            };
            Some(format!("{}/{} {verdict}", sealed.namespace(), sealed.name()))
        };
        self.blind_spots.iter().cloned().chain(self.found.iter().filter_map(obstacle)).collect()
    }
}

/// Every instance that uses one keyring.
pub async fn users(
    client: &Client,
    keyring: &KeyringAddress,
    known: Option<&Installed>,
) -> Result<Partial<Installed>> {
    let mut users = Partial { found: Vec::new(), blind_spots: Vec::new() };
    let mut names = users.unless_forbidden(bound_to(client, keyring).await)?.unwrap_or_default();
    names.extend(known.map(|known| (known.instance.id.clone(), known.instance.home.clone())));
    if names.is_empty() {
        users.blind_spots.push(format!("no instance that uses {keyring} was found"));
    }
    for (id, home) in names {
        let user = users.unless_forbidden(Installed::load(client, &id, &home).await)?;
        users.blind_spots.extend(user.iter().flat_map(Installed::unknowns));
        users.found.extend(user);
    }
    Ok(users)
}

/// The objects that these instances serve.
pub async fn dependants(
    client: &Client,
    users: &Partial<Installed>,
) -> Result<Partial<SealedSecret>> {
    let mut objects = Partial { found: Vec::new(), blind_spots: users.blind_spots.clone() };
    for user in &users.found {
        let joined = objects.unless_forbidden(joined_or_joining(client, user).await)?;
        let joined = Coverage::Listed(joined.unwrap_or_else(|| user.published.joined.clone()));
        for scope in user.coverage().union(joined).scopes() {
            let listed = objects.unless_forbidden(live_objects(client, scope).await)?;
            for LiveObject { sealed, malformed } in
                listed.into_iter().flatten().filter(|it| user.serves(&it.sealed))
            {
                if malformed {
                    objects.blind_spots.push(format!(
                        "{}/{} is malformed",
                        sealed.namespace(),
                        sealed.name()
                    ));
                } else {
                    objects.found.push(Arc::unwrap_or_clone(sealed));
                }
            }
        }
    }
    let mut counted = BTreeSet::new();
    objects.found.retain(|sealed| counted.insert(sealed.metadata.uid.clone()));
    Ok(objects)
}

/// The id and home of each instance that has a Role that names the keyring.
async fn bound_to(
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
        names.any(|name| name == keyring.name.as_str())
    });
    let bindings = Api::<RoleBinding>::namespaced(client.clone(), namespace)
        .list(&ListParams::default())
        .await;
    // One whose RoleBinding is gone still opens values with the keys that it has read.
    let named_for =
        |role: &Role| Some((id_of(role)?, Instance::home_in_role_name(&role.name_any())?));
    let mut users: BTreeSet<_> = roles.iter().filter_map(named_for).collect();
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
