//! An instance's records of its keys, in home and in each namespace that it serves.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, PostParams};
use kube::{Api, Client};
use tokio::time::{Instant, sleep};

use super::claims;
use super::installed::Installed;
use super::joins::{Existence, existence};
use super::objects::{Explain, FIELD_MANAGER, is_forbidden, is_lost_race};
use crate::api::Namespace;
use crate::cli::terminal::{describe, warn};
use crate::crypto::Fingerprint;
use crate::instance::{Coverage, Instance, KeyHistory, OFFER_ENTRIES, Published};

const REQUESTS_AT_ONCE: usize = 16;
/// A controller that can see the keyring has published a change by then.
const CONTROLLERS_HEAD_START: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(100);
const ATTEMPTS: usize = 5;

/// The union of the records that the caller may read. Read it before the keyring: a key is stored
/// before it is published, so in that order no key can seem lost that is not.
pub async fn history(client: &Client, installed: &Installed) -> Result<KeyHistory> {
    let instance = &installed.instance;
    let mut history = KeyHistory::new(&instance.home);
    history.absorb(&instance.home, &installed.published.keys);
    let coverage = installed.coverage();
    let read = async |namespace| match own_record(client, instance, namespace).await {
        Err(error) if is_forbidden(&error) => Ok(None),
        found => found.map(|found| Some((namespace, Published::of(&found?).keys))),
    };
    let found: Vec<_> =
        stream::iter(coverage.listed()).map(read).buffered(REQUESTS_AT_ONCE).try_collect().await?;
    found.iter().flatten().for_each(|(namespace, record)| history.absorb(namespace, record));
    Ok(history)
}

/// Sees to it that no record offers a key that was retired, even if no controller is there to.
pub async fn record_retirement(client: &Client, installed: &Installed, key: Fingerprint) {
    let (instance, coverage) = (&installed.instance, installed.coverage());
    let our_turn = Instant::now() + CONTROLLERS_HEAD_START;
    let left_behind = match coverage {
        Coverage::WholeCluster => with_records(client, instance).await,
        Coverage::Listed(_) => Vec::new(),
    };
    let requests_in = instance.joining.iter().map(|rules| &rules.from);
    let listed = coverage.listed().chain([&instance.home]).chain(&left_behind);
    let namespaces: BTreeSet<_> =
        listed.chain(requests_in).chain(&installed.published.joined).collect();
    let in_namespace = async |namespace| {
        if let Err(error) = record_retirement_in(client, instance, namespace, key, our_turn).await {
            warn(format_args!("{namespace} may still offer the retired key: {}", describe(&error)));
        }
    };
    stream::iter(namespaces).for_each_concurrent(REQUESTS_AT_ONCE, in_namespace).await;
}

/// An instance that once had a list of namespaces no longer updates its records there.
async fn with_records(client: &Client, instance: &Instance) -> Vec<Namespace> {
    let named = ListParams::default().fields(&format!("metadata.name={}", instance.name()));
    let found = Api::<ConfigMap>::all(client.clone()).list_metadata(&named).await;
    let found =
        found.explain("look for records outside home").inspect_err(|error| warn(describe(error)));
    found.into_iter().flatten().filter_map(|map| map.metadata.namespace?.parse().ok()).collect()
}

async fn record_retirement_in(
    client: &Client,
    instance: &Instance,
    namespace: &Namespace,
    key: Fingerprint,
    our_turn: Instant,
) -> Result<()> {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace.as_str());
    let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
    let (name, mut attempts) = (instance.name(), 0);
    while let Some(mut map) = own_record(client, instance, namespace).await? {
        let mut published = Published::of(&map);
        if published.keys.with_retired(key) == published.keys {
            break;
        }
        if Instant::now() >= our_turn {
            published.keys = published.keys.with_retired(key);
            let data = map.data.get_or_insert_default();
            data.retain(|entry, _| !OFFER_ENTRIES.contains(&entry.as_str()));
            data.extend(published.entries());
            attempts += 1;
            match api
                .replace(&name, &params, &map)
                .await
                .explain(format_args!("update ConfigMap {name}"))
            {
                Err(error) if is_lost_race(&error) && attempts < ATTEMPTS => {}
                written => return written.map(drop),
            }
        }
        sleep(POLL).await;
    }
    Ok(())
}

async fn own_record(
    client: &Client,
    instance: &Instance,
    namespace: &Namespace,
) -> Result<Option<ConfigMap>> {
    let found = claims::config_map(client, namespace, &instance.name()).await?;
    // One in the successor of a pinned namespace is a squatter's.
    if let Some(pinned) = instance.pins.get(namespace)
        && matches!(existence(client, namespace).await?, Existence::Has(uid) if uid != *pinned)
    {
        return Ok(None);
    }
    Ok(found.filter(|map| Published::of(map).holder.is(&instance.holder())))
}
