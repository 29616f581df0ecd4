//! `tenantseal keys backup`

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};

use super::export::Destination;
use crate::api::ControllerId;
use crate::cli::cluster::backups::backup_in;
use crate::cli::cluster::claims;
use crate::cli::cluster::installed::{id_of, labelled};
use crate::cli::cluster::objects::Explain;
use crate::cli::cluster::site::{InstanceFlags, Site};
use crate::cli::files::losses::Content;
use crate::cli::terminal::{Misuse, note};

/// Fetch the encrypted backup that a controller keeps; needs only the right to read ConfigMaps
///
/// --namespace is the instance's home, or one that it names in --backup-in.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tenantseal keys backup -n red-backup --file red-keys.age")]
pub struct Fetch {
    #[command(flatten)]
    destination: Destination,
    #[command(flatten)]
    target: InstanceFlags,
}

impl Fetch {
    pub async fn run(self) -> Result<()> {
        let site = self.target.connect().await?;
        let here = &site.namespace;
        let none = || {
            format!(
                "there is no backup in {here}: its controller needs --backup-to, and outside home --backup-in"
            )
        };
        let id = only_id(&site).await?.with_context(none)?;
        let map = claims::config_map(&site.client, here, &id.backup_name()).await?;
        let backup = map.as_ref().and_then(backup_in).with_context(none)?;
        let Some(listing) = backup.listing.as_ref().filter(|_| backup.is_intact) else {
            bail!(
                "ConfigMap {here}/{} is damaged or cut off, so nothing was written",
                id.backup_name()
            );
        };
        self.destination.write(&backup.file, Content::Backup(listing))?;
        note(format_args!("Keys in the backup of {}: {}", listing.keyring, listing.keys.len()));
        Ok(())
    }
}

async fn only_id(site: &Site) -> Result<Option<ControllerId>> {
    if site.id.is_some() {
        return Ok(site.id.clone());
    }
    let (api, here) = (
        Api::<ConfigMap>::namespaced(site.client.clone(), site.namespace.as_str()),
        &site.namespace,
    );
    let maps = api
        .list_metadata(&labelled(None))
        .await
        .explain(format_args!("list ConfigMaps in {here}"))?;
    let ids =
        maps.iter().filter_map(|map| id_of(map).filter(|id| id.backup_name() == map.name_any()));
    ids.at_most_one().map_err(|mut several| {
        Misuse(format!("{here} has backups of {}: choose with --controller-id", several.join(", ")))
            .into()
    })
}
