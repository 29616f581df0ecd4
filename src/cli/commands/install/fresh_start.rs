//! Keeps `install` from starting a fresh keyring in place of one that was lost.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use kube::{Api, Client};

use crate::api::{KeyringAccess, Namespace, Secret};
use crate::cli::cluster::claims;
use crate::cli::cluster::objects::Explain;
use crate::cli::cluster::sealed::sealed_secrets;
use crate::instance::Instance;

/// The controller would refuse too, but only its log would say so. If home still has its record,
/// this is an instance in trouble, which must stay possible to upgrade.
pub async fn ensure_it_hides_no_loss(
    client: &Client,
    instance: &Instance,
    out_of_reach: &BTreeSet<Namespace>,
) -> Result<()> {
    let Instance { home, keyring, .. } = instance;
    if instance.access == KeyringAccess::Read || lists_keys(client, instance, home).await? {
        return Ok(());
    }
    let secrets = Api::<Secret>::namespaced(client.clone(), keyring.namespace.as_str());
    let found = secrets.get_metadata_opt(keyring.name.as_str()).await;
    if found.explain(format_args!("read the keyring {keyring}"))?.is_some() {
        return Ok(());
    }
    for namespace in instance.watched.difference(out_of_reach) {
        if let Some(trace) = trace_of_keys(client, instance, namespace).await? {
            bail!(
                "there is no keyring {keyring}, but there was one: {trace}. Nothing was changed.\n\
                 Restore it with `tenantseal keys import -n {home} --keyring {keyring} -f FILE`, or \
                 start afresh with `tenantseal keys renew -n {home} --keyring {keyring}`. Then install."
            );
        }
    }
    Ok(())
}

async fn lists_keys(client: &Client, instance: &Instance, namespace: &Namespace) -> Result<bool> {
    let published = claims::published(client, namespace, &instance.id).await?;
    Ok(published.is_some_and(|published| published.keys.listed_keys().next().is_some()))
}

async fn trace_of_keys(
    client: &Client,
    instance: &Instance,
    namespace: &Namespace,
) -> Result<Option<String>> {
    if lists_keys(client, instance, namespace).await? {
        return Ok(Some(format!("ConfigMap {namespace}/{} lists keys", instance.name())));
    }
    // Not `Synced`, which Bitnami's controller writes too.
    let objects = sealed_secrets(client, Some(namespace)).await?;
    let opened =
        objects.iter().find(|sealed| instance.serves(sealed) && sealed.status.receipt().is_some());
    Ok(opened.map(|sealed| format!("SealedSecret {namespace}/{} was unsealed", sealed.name())))
}
