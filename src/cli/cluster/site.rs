//! The namespace that a command was pointed at, and the instance that is meant by it.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt};

use super::connection::ClusterFlags;
use super::installed::{Installed, deployments, id_of, labelled};
use super::objects::{Explain, is_forbidden};
use crate::api::{ControllerId, Namespace};
use crate::cli::terminal::Misuse;
use crate::instance::Published;

#[derive(clap::Args)]
pub struct InstanceFlags {
    /// The instance [default: the only one in the namespace]
    #[arg(long, value_name = "ID")]
    pub controller_id: Option<ControllerId>,
    #[command(flatten)]
    pub cluster: ClusterFlags,
}

pub struct Site {
    pub client: Client,
    pub namespace: Namespace,
    pub id: Option<ControllerId>,
}

impl InstanceFlags {
    pub async fn connect(&self) -> Result<Site> {
        let cluster = self.cluster.connect().await?;
        let namespace = parse_namespace(&cluster.namespace)?;
        Ok(Site { client: cluster.client, namespace, id: self.controller_id.clone() })
    }
}

pub fn parse_namespace(text: &str) -> Result<Namespace, Misuse> {
    text.parse().map_err(|error| Misuse(format!("--namespace: {error}")))
}

impl Site {
    /// The id and home of the instance that is at home here, else of the one that serves here.
    pub async fn locate(&self) -> Result<Option<(ControllerId, Namespace)>> {
        let mut homes = self.homes().await?;
        if homes.values().contains(&self.namespace) {
            homes.retain(|_, home| *home == self.namespace);
        }
        homes.into_iter().at_most_one().map_err(|several| {
            let ids = several.map(|(id, _)| id).join(", ");
            Misuse(format!("{} has instances {ids}: choose with --controller-id", self.namespace))
                .into()
        })
    }

    /// The instance that is at home here. Changes never follow a ConfigMap to another namespace,
    /// because whoever can write one here could then redirect them.
    pub async fn resident(&self) -> Result<Option<Installed>> {
        match self.locate().await? {
            None => Ok(None),
            Some((id, home)) if home == self.namespace => {
                Installed::load(&self.client, &id, &home).await.map(Some)
            }
            Some((id, home)) => {
                bail!("the home of instance {id} is {home}: pass --namespace {home}")
            }
        }
    }

    pub fn nothing_here(&self) -> String {
        let instance =
            self.id.as_ref().map_or("instance".to_owned(), |id| format!("instance {id}"));
        format!("there is no {instance} in {}; name its home with --namespace", self.namespace)
    }

    async fn homes(&self) -> Result<BTreeMap<ControllerId, Namespace>> {
        let (client, here) = (&self.client, &self.namespace);
        let labelled = labelled(self.id.as_ref());
        let maps =
            Api::<ConfigMap>::namespaced(client.clone(), here.as_str()).list(&labelled).await;
        let mut homes = BTreeMap::new();
        for map in maps.explain(format_args!("list ConfigMaps in {here}"))? {
            let Some(id) = id_of(&map) else { continue };
            if map.name_any() == id.list_name().as_str() {
                homes.insert(id, here.clone());
            } else if let Some(home) = Published::of(&map).holder.home {
                homes.entry(id).or_insert(home);
            }
        }
        match deployments(client, Some(here), self.id.as_ref()).await {
            Err(error) if is_forbidden(&error) => {}
            found => homes.extend(found?.iter().filter_map(id_of).map(|id| (id, here.clone()))),
        }
        Ok(homes)
    }
}
