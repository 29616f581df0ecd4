//! `tenantseal namespaces add|remove`: the list in home.

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use kube::Client;
use serde_json::Value;

use super::Change;
use crate::api::Namespace;
use crate::cli::cluster::installed::Installed;
use crate::cli::cluster::objects::{Object, apply_all, delete_all};
use crate::cli::cluster::preflight::{Preflight, reachable};
use crate::cli::cluster::site::{InstanceFlags, Site};
use crate::cli::cluster::{claims, conditions, joins};
use crate::cli::terminal::note;
use crate::instance::{Instance, Place};

/// Grant the controller its Role in each namespace, and have it serve there
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal namespaces add red-staging red-qa -n red-system
  tenantseal namespaces add red-prod --pin -n red-system")]
pub struct Add {
    /// Record each namespace's UID, so that a later namespace of that name gets nothing
    #[arg(long)]
    pin: bool,
    #[command(flatten)]
    change: Change,
}

pub async fn open(target: &InstanceFlags) -> Result<(Site, Installed)> {
    let site = target.connect().await?;
    let installed = site.resident().await?.with_context(|| site.nothing_here())?;
    ensure_changeable(&installed)?;
    Ok((site, installed))
}

pub fn ensure_changeable(installed: &Installed) -> Result<()> {
    installed.ensure_unmanaged()?;
    installed.ensure_list()?;
    if installed.instance.list.is_none() || !installed.knows_its_namespaces() {
        bail!(
            "instance {} takes its namespaces from its flags; \
             run `tenantseal install` on it to give it a list that can change",
            installed.instance.id
        );
    }
    Ok(())
}

impl Add {
    pub async fn run(self) -> Result<()> {
        let (site, installed) = open(&self.change.target).await?;
        let (client, names) = (&site.client, self.change.names());
        let mut instance = installed.instance.clone();
        instance.watched.extend(names.iter().copied().cloned());
        for name in names.iter().copied().filter(|_| self.pin) {
            if is_fixed(&installed, name) {
                bail!("the Deployment's own settings name {name}, with no pin: remove it there");
            }
            let uid = joins::uid_of(client, name).await?;
            if instance.pins.insert(name.clone(), uid.clone()).is_some_and(|before| before != uid) {
                note(format_args!("{name} is another namespace than the one that was pinned."));
            }
        }
        let places = || names.iter().map(|name| (instance.place_of(name), *name));
        // Rights first, so that the controller is never refused.
        let mut manifests =
            places().flat_map(|(place, name)| instance.grant(place, name)).collect_vec();
        manifests.extend(list(&installed, &instance));
        Preflight::new(client).applying(&manifests).granting(&instance, places()).check().await?;
        for name in &names {
            claims::ensure_id_is_free(client, &instance, name).await?;
        }
        apply_all(client, &manifests).await
    }
}

pub async fn remove(client: &Client, installed: &Installed, names: &[&Namespace]) -> Result<()> {
    let mut instance = installed.instance.clone();
    let (mut grants, mut held, mut left) = (Vec::new(), Vec::new(), Vec::new());
    for name in names {
        if is_fixed(installed, name) {
            bail!("the Deployment's own settings name {name}: remove it there");
        }
        instance.pins.remove(name);
        if !instance.watched.remove(name) {
            note(format_args!("{name} is not on the list of instance {}.", instance.id));
        }
        if reachable(client, &instance, Place::Watched, name).await? {
            let [as_joined, _] = instance.grant(Place::Joined, name);
            if let Some(rules) = &instance.joining
                && Object::new(client, &as_joined).live().await?.is_some()
            {
                bail!(
                    "{name} has also asked to join, and would go on being served: first run \
                     `tenantseal namespaces leave {name} -n {}`",
                    rules.from
                );
            }
            grants.extend(instance.grant(Place::Watched, name));
            held.extend(claims::both(&instance, name));
            left.push(*name);
        }
    }
    // These keep their certificate whether or not they are served.
    for kept in instance.joining.iter().map(|rules| &rules.from).chain([&instance.home]) {
        held.retain(|claim| *claim != (kept, instance.name()));
    }
    let list = list(installed, &instance);
    Preflight::new(client).applying(&list).deleting(&grants).check().await?;
    apply_all(client, &list).await?;
    delete_all(client, &grants).await?;
    claims::release(client, &instance, &held).await?;
    for namespace in left {
        conditions::clear_after(client, &instance, Some(namespace)).await;
    }
    Ok(())
}

fn is_fixed(installed: &Installed, name: &Namespace) -> bool {
    let settings = installed.settings().filter(|_| installed.deployment.is_some());
    settings.is_some_and(|settings| Instance::of(settings).watched.contains(name))
}

fn list(installed: &Installed, changed: &Instance) -> Vec<Value> {
    let mut list = Vec::from_iter(changed.namespace_list());
    installed.guard_list(&mut list);
    list
}
