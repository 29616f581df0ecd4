//! Every instance in the cluster, from three lists that the `view` role allows.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt};
use serde::Serialize;

use super::backups::held_by;
use super::installed::{Installed, deployments, id_of, labelled};
use super::objects::Explain;
use super::sealed::{Copies, sealed_secrets};
use crate::api::{ControllerId, Namespace, SealedSecret};
use crate::cli::terminal::{age, describe};
use crate::crypto::EnvelopeKind;
use crate::instance::{Claim, Coverage, Holder, Published};
use crate::sealing::current_status;

#[derive(clap::Args)]
#[command(next_help_heading = None::<&str>)]
pub struct FleetFlag {
    /// One row for each instance in the cluster; needs the `view` role there
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,
}

pub struct Member {
    pub installed: Installed,
    pub summary: Summary,
    /// What is wrong with an entry in its list of namespaces.
    pub bad_list: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    home: Namespace,
    id: ControllerId,
    /// None for the first release, or if no controller has run.
    version: Option<String>,
    /// This and the next are None with no Deployment.
    pub ready_replicas: Option<i32>,
    replicas: Option<i32>,
    /// `*` for all.
    namespaces: Vec<String>,
    objects: usize,
    /// Those in joined namespaces do not count.
    pub failing_objects: usize,
    /// Of the key that is offered.
    key_created_at: Option<Timestamp>,
    /// None if it keeps no backup.
    keys_without_backup: Option<usize>,
    /// What is wrong with the instance itself.
    pub troubles: Vec<String>,
}

/// The claims and lists of all instances, by namespace and name.
struct ConfigMaps(BTreeMap<(Namespace, String), ConfigMap>);

/// In the order of their homes. With `only`, just those that have this id.
pub async fn members(client: &Client, only: Option<&ControllerId>) -> Result<Vec<Member>> {
    let maps = async {
        let listed = Api::<ConfigMap>::all(client.clone()).list(&labelled(None)).await;
        listed.explain("list ConfigMaps in the cluster")
    };
    let (deployments, maps, objects) =
        tokio::try_join!(deployments(client, None, only), maps, sealed_secrets(client, None))?;
    let by_name = |map: ConfigMap| Some(((namespace_of(&map)?, map.name_any()), map));
    let maps = ConfigMaps(maps.into_iter().filter_map(by_name).collect());
    let by_instance = |it: Deployment| Some(((namespace_of(&it)?, id_of(&it)?), it));
    let mut deployments: BTreeMap<_, _> = deployments.into_iter().filter_map(by_instance).collect();

    let mut instances: BTreeSet<_> = deployments.keys().cloned().chain(maps.instances()).collect();
    instances.retain(|(_, id)| only.is_none_or(|only| only == id));
    let objects = objects
        .into_iter()
        .into_group_map_by(|sealed| sealed.namespace().parse::<Namespace>().ok());
    let member = |instance: (Namespace, ControllerId)| {
        let (deployment, (home, id)) = (deployments.remove(&instance), instance);
        let mut installed =
            Installed::of(&id, &home, deployment, maps.claim(&home, Claim::Id, &id));
        let list =
            installed.instance.list.as_ref().and_then(|name| maps.0.get(&(home, name.to_string())));
        let bad_list =
            list.and_then(|list| installed.take_list(list).err()).map(|error| describe(&error));
        let installed = installed.or_as_published();
        let mut summary = Summary::of(&installed, &maps, &objects);
        summary.troubles.extend(bad_list.clone());
        Member { installed, summary, bad_list }
    };
    Ok(instances.into_iter().map(member).collect())
}

impl ConfigMaps {
    /// A claim shows an instance even if its home is gone.
    fn instances(&self) -> impl Iterator<Item = (Namespace, ControllerId)> {
        self.0.iter().filter_map(|((namespace, name), map)| {
            let id = id_of(map)?;
            let home = (name == id.list_name().as_str()).then(|| namespace.clone());
            Some((home.or(Published::of(map).holder.home)?, id))
        })
    }

    fn claim(&self, namespace: &Namespace, claim: Claim, id: &ControllerId) -> Published {
        self.0
            .get(&(namespace.clone(), claim.object_name(id)))
            .map(Published::of)
            .unwrap_or_default()
    }

    fn rival(&self, installed: &Installed, namespace: &Namespace, claim: Claim) -> Option<Holder> {
        let holder = self.claim(namespace, claim, &installed.instance.id).holder;
        Some(holder).filter(|holder| holder.is_rival_of(&installed.instance.holder()))
    }
}

impl Summary {
    pub const HEADING: [&str; 10] = [
        "HOME",
        "ID",
        "VERSION",
        "READY",
        "NAMESPACES",
        "OBJECTS",
        "FAILING",
        "KEY AGE",
        "BACKUP",
        "TROUBLE",
    ];

    fn of(
        installed: &Installed,
        maps: &ConfigMaps,
        objects: &HashMap<Option<Namespace>, Vec<SealedSecret>>,
    ) -> Self {
        let (joined, keys) = (installed.published.joined.clone(), &installed.published.keys);
        let coverage = installed.coverage().union(Coverage::Listed(joined));
        let is_covered = |namespace: &Namespace| {
            coverage == Coverage::WholeCluster || coverage.listed().contains(namespace)
        };
        let mut served = Vec::new();
        for (namespace, objects) in
            objects.iter().filter_map(|(there, all)| Some((there.as_ref()?, all)))
        {
            if is_covered(namespace) && maps.rival(installed, namespace, Claim::Id).is_none() {
                let yields_unlabelled =
                    maps.rival(installed, namespace, Claim::Unlabelled).is_some();
                let is_ours = |it: &&SealedSecret| {
                    installed.serves(it) && !(yields_unlabelled && it.controller_id().is_none())
                };
                served.extend(objects.iter().filter(is_ours));
            }
        }
        let deployment = installed.deployment.as_ref();
        let ready_replicas =
            deployment.map(|it| it.status.as_ref().and_then(|it| it.ready_replicas).unwrap_or(0));
        let listed = installed.coverage();
        let taken = listed.listed().filter_map(|there| {
            maps.rival(installed, there, Claim::Id)
                .map(|rival| format!("{rival} has its id in {there}"))
        });
        let missing_offer = installed.missing_offer(keys);
        let instance = &installed.instance;
        let held = |place: &Namespace| {
            held_by(maps.0.get(&(place.clone(), instance.id.backup_name())), instance)
        };
        let held_everywhere = instance.backup_places().map(held).reduce(|all, one| &all & &one);
        let keys_without_backup = held_everywhere
            .map(|held| keys.opening.iter().filter(|key| !held.contains(key)).count());
        let troubles = [
            (keys_without_backup.is_some_and(|count| count > 0), "a backup lacks a key"),
            (ready_replicas == Some(0), "no replica is ready"),
            (installed.ensure_list().is_err(), "its list of namespaces is missing"),
            (!keys.lost.is_empty(), "a key is lost"),
            (missing_offer == Some(EnvelopeKind::Rsa), "it offers no certificate"),
            (missing_offer == Some(EnvelopeKind::Age), "it offers no age recipient"),
            (
                keys.certificate.as_ref().is_some_and(|it| it.not_after() < Timestamp::now()),
                "its certificate has expired",
            ),
        ];
        Self {
            home: installed.instance.home.clone(),
            id: installed.instance.id.clone(),
            version: installed.published.version.clone(),
            ready_replicas,
            replicas: deployment.and_then(|it| it.spec.as_ref()?.replicas),
            namespaces: coverage
                .scopes()
                .iter()
                .map(|scope| scope.map_or("*", Namespace::as_str).to_owned())
                .collect(),
            objects: served.len(),
            failing_objects: served
                .iter()
                .filter(|it| {
                    !installed.published.joined.iter().any(|there| there.as_str() == it.namespace())
                })
                .filter(|it| {
                    !current_status(it).is_some_and(|it| it.is_synced())
                        || Copies::of(it).is_some_and(|copies| copies.are_failing())
                })
                .count(),
            key_created_at: keys.certificate.as_ref().map(|certificate| certificate.not_before()),
            keys_without_backup,
            troubles: troubles
                .iter()
                .filter(|(is_so, _)| *is_so)
                .map(|(_, what)| (*what).to_owned())
                .chain(taken)
                .collect(),
        }
    }

    pub fn cells(&self, trouble: String) -> [String; 10] {
        let ready =
            self.ready_replicas.map(|ready| format!("{ready}/{}", self.replicas.unwrap_or(1)));
        let or_dash = |cell: Option<String>| cell.unwrap_or("-".into());
        [
            self.home.to_string(),
            self.id.to_string(),
            // A tenant wrote it, and must not be able to widen everybody's table.
            or_dash(self.version.as_ref().map(|version| format!("{version:.20}"))),
            or_dash(ready),
            if self.namespaces == ["*"] { "all".into() } else { self.namespaces.len().to_string() },
            self.objects.to_string(),
            self.failing_objects.to_string(),
            or_dash(self.key_created_at.map(age)),
            match self.keys_without_backup {
                None => "none".into(),
                Some(0) => "ok".into(),
                Some(count) => format!("lacks {count}"),
            },
            trouble,
        ]
    }
}

fn namespace_of(object: &impl ResourceExt) -> Option<Namespace> {
    object.namespace()?.parse().ok()
}
