//! `tenantseal namespaces add|remove`

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use kube::Client;
use serde_json::Value;

use crate::api::Namespace;
use crate::cli::cluster::installed::Installed;
use crate::cli::cluster::objects::{apply_all, delete_all};
use crate::cli::cluster::preflight::{Preflight, reachable};
use crate::cli::cluster::site::InstanceFlags;
use crate::cli::cluster::{claims, conditions};
use crate::cli::terminal::note;
use crate::instance::{Instance, Place};

/// Change which namespaces a controller serves, with no restart
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  tenantseal namespaces add red-staging -n red-system")]
pub enum Namespaces {
    /// Grant the controller its Role in each namespace, and have it serve there
    #[command(
        after_help = "Example:\n  tenantseal namespaces add red-staging red-qa -n red-system"
    )]
    Add(Change),
    /// Stop serving each namespace, and leave its SealedSecrets and Secrets
    #[command(after_help = "Example:\n  tenantseal namespaces remove red-qa -n red-system")]
    Remove(Change),
}

#[derive(clap::Args)]
pub struct Change {
    /// The namespaces
    #[arg(required = true, value_name = "NAME", value_delimiter = ',')]
    names: Vec<Namespace>,
    #[command(flatten)]
    target: InstanceFlags,
}

impl Namespaces {
    pub async fn run(self) -> Result<()> {
        let (Self::Add(change) | Self::Remove(change)) = &self;
        let site = change.target.connect().await?;
        let installed = site.resident().await?.with_context(|| site.nothing_here())?;
        installed.ensure_unmanaged()?;
        installed.ensure_list()?;
        if installed.instance.list.is_none() || !installed.knows_its_namespaces() {
            bail!(
                "instance {} takes its namespaces from its flags; \
                 run `tenantseal install` on it to give it a list that can change",
                installed.instance.id
            );
        }
        let names = change.names.iter().unique().collect_vec();
        match self {
            Self::Add(_) => add(&site.client, &installed, &names).await,
            Self::Remove(_) => remove(&site.client, &installed, &names).await,
        }
    }
}

async fn add(client: &Client, installed: &Installed, names: &[&Namespace]) -> Result<()> {
    let mut instance = installed.instance.clone();
    instance.watched.extend(names.iter().copied().cloned());
    // Rights first, so that the controller is never refused.
    let mut manifests =
        names.iter().flat_map(|name| instance.grant(Place::Watched, name)).collect_vec();
    manifests.extend(list(installed, &instance));
    let places = names.iter().map(|name| (Place::Watched, *name));
    Preflight::new(client).applying(&manifests).granting(&instance, places).check().await?;
    for name in names {
        claims::ensure_id_is_free(client, &instance, name).await?;
    }
    apply_all(client, &manifests).await
}

async fn remove(client: &Client, installed: &Installed, names: &[&Namespace]) -> Result<()> {
    let mut instance = installed.instance.clone();
    let fixed = installed.settings().map(Instance::of).map(|it| it.watched).unwrap_or_default();
    let (mut grants, mut held, mut left) = (Vec::new(), Vec::new(), Vec::new());
    for name in names {
        if installed.deployment.is_some() && fixed.contains(name) {
            bail!("the Deployment's own settings name {name}: remove it there");
        }
        if !instance.watched.remove(name) {
            note(format_args!("{name} is not on the list of instance {}.", instance.id));
        }
        if reachable(client, &instance, Place::Watched, name).await? {
            grants.extend(instance.grant(Place::Watched, name));
            held.extend(claims::both(&instance, name));
            left.push(*name);
        }
    }
    // Home keeps its certificate whether or not it is served.
    held.retain(|claim| *claim != (&instance.home, instance.name()));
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

fn list(installed: &Installed, changed: &Instance) -> Vec<Value> {
    let mut list = Vec::from_iter(changed.namespace_list());
    installed.guard_list(&mut list);
    list
}
