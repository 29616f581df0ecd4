//! Telling that nobody serves a namespace. An instance leaves a record and a Role in each of its
//! own. One with `--all-namespaces` leaves neither, so it gets a moment to answer.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use k8s_openapi::api::rbac::v1::Role;
use kube::api::{ListParams, PartialObjectMeta};
use kube::{Api, Client, ResourceExt};
use tokio::time::Instant;

use super::{Progress, Row, State};
use crate::api::{ControllerId, Namespace, SealedSecret, condition, label};
use crate::cli::cluster::claims;
use crate::cli::cluster::sealed::sealed_secrets;
use crate::cli::terminal::warn;
use crate::instance::{Coverage, Instance, Published};

const TIME_TO_ANSWER: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Lookout {
    /// Since when an object has lain there untouched; None once all has been said.
    silent_since: BTreeMap<(Namespace, ControllerId), Option<Instant>>,
}

impl Lookout {
    /// An object with no id label may be for Bitnami's controller, which leaves no trace at all.
    pub async fn fail_unserved(&mut self, client: &Client, rows: &mut [Row]) {
        for row in rows.iter_mut().filter(|row| row.progress.is_untouched) {
            let Some(Ok(id)) = row.wanted.controller_id().map(str::parse::<ControllerId>) else {
                continue;
            };
            let (now, place) = (Instant::now(), (row.namespace.clone(), id));
            let is_first_look = !self.silent_since.contains_key(&place);
            let since = self.silent_since.entry(place.clone()).or_insert(Some(now));
            let is_due = since.is_some_and(|since| now >= since + TIME_TO_ANSWER);
            if !is_first_look && !is_due {
                continue;
            }
            let (namespace, id) = &place;
            if has_left_a_trace(client, namespace, id).await {
                if is_due {
                    *since = None;
                    warn(format_args!(
                        "instance {id} has not answered in {namespace} yet; if that lasts, it is down or no longer serves there"
                    ));
                }
            } else if is_due {
                let message = format!(
                    "instance {id} does not serve {namespace}: run `tenantseal namespaces add` or \
                     `join`, or pass --keep-waiting for an instance with --all-namespaces"
                );
                row.progress = Progress::new(State::Failed, "NotServed", &message);
            } else {
                warn(format_args!("instance {id} does not seem to serve {namespace}"));
            }
        }
    }
}

/// True also if that cannot be found out.
async fn has_left_a_trace(client: &Client, namespace: &Namespace, id: &ControllerId) -> bool {
    let Ok(record) = claims::published(client, namespace, id).await else { return true };
    // Home and the namespace of `--join-from` have a record whether or not they are served.
    let is_telling =
        |record: &Published| record.join_namespaces.is_none() && record.version.is_none();
    if record.as_ref().is_some_and(is_telling) {
        return true;
    }
    // A controller that has just been installed has only its Role yet, which few may read. That of a
    // request to join says nothing, since the request may have been refused.
    let labelled = ListParams::default().labels(&format!("{}={id}", label::CONTROLLER_ID));
    let roles =
        Api::<Role>::namespaced(client.clone(), namespace.as_str()).list_metadata(&labelled).await;
    let is_answered = |others: Vec<SealedSecret>| {
        let mut ours = others.iter().filter(|it| it.controller_id() == Some(id.as_str()));
        ours.any(|it| it.status.condition(condition::READY).is_some())
    };
    let serves = |role: &PartialObjectMeta<Role>| Instance::is_role_for_listed(&role.name_any());
    let is_listed = |it: &Published| {
        it.namespaces
            .as_ref()
            .map(|all| *all == Coverage::WholeCluster || all.listed().contains(namespace))
    };
    record.as_ref().and_then(is_listed) == Some(true)
        || roles.map_or(record.is_some_and(|it| it.namespaces.is_none()), |roles| {
            roles.iter().any(serves)
        })
        || sealed_secrets(client, Some(namespace)).await.is_ok_and(is_answered)
}
