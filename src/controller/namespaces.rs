//! Runs one worker for each namespace while this replica leads. Receipts make a fresh start
//! cheap, so a follower watches no namespace and holds no object.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::task::{AbortHandle, JoinSet};
use tracing::info;

use super::client::Kind;
use super::config::Coverage;
use super::worker::{self, Duty};
use super::{Context, logging, tasks, waiting};
use crate::api::{Namespace, entry, split_list};

pub(super) async fn serve_while_leading(context: Arc<Context>) -> Infallible {
    let mut keys = context.keys.clone();
    loop {
        let mut leadership = context.leadership.listener();
        let has_keys = keys.borrow_and_update().as_ref().is_some_and(|keys| keys.fit_to_publish);
        if has_keys && leadership.is_leader() {
            tokio::select! {
                never = serve(&context) => match never {},
                () = leadership.changed() => {}
            }
        } else {
            tokio::select! {
                () = waiting::changed(&mut keys) => {}
                () = leadership.changed() => {}
            }
        }
    }
}

async fn serve(context: &Arc<Context>) -> Infallible {
    let config = &context.config;
    let mut list_changes = match &config.coverage {
        Coverage::Listed { more_in_config_map: Some(name), .. } => {
            context.api.watch(Kind::ConfigMaps.within(&config.home).named(name))
        }
        _ => stream::pending().boxed(),
    };
    let mut workers = JoinSet::new();
    let mut running = BTreeMap::<Duty, AbortHandle>::new();
    let mut listed = BTreeSet::new();
    let mut problem = logging::Once::default();
    loop {
        let duties = duties(context, &listed);
        for (duty, worker) in running.extract_if(.., |duty, _| !duties.contains(duty)) {
            worker.abort();
            if let Duty::Serve(namespace) = duty {
                info!(%namespace, "no longer serving the namespace");
            }
        }
        for duty in duties {
            running
                .entry(duty.clone())
                .or_insert_with(|| workers.spawn(worker::run(context.clone(), duty)));
        }
        tokio::select! {
            Some(ended) = workers.join_next() => drop(tasks::unless_cancelled(ended)),
            change = waiting::next(&mut list_changes) => {
                let trouble = match change.into_latest() {
                    Ok(config_map) => read_list(config_map, &mut listed),
                    Err(error) => Some(error.to_string()),
                };
                problem.report(trouble.map(|trouble| format!("--watch-namespaces-from: {trouble}")));
            }
        }
    }
}

/// Takes the entries that are namespaces, and returns what is wrong with the rest.
fn read_list(config_map: Option<ConfigMap>, listed: &mut BTreeSet<Namespace>) -> Option<String> {
    let text = config_map.and_then(|config_map| config_map.data?.remove(entry::NAMESPACES));
    let entries = split_list(text.as_deref().unwrap_or("")).map(str::parse::<Namespace>);
    let (good, bad): (BTreeSet<_>, Vec<_>) = itertools::Itertools::partition_result(entries);
    *listed = good;
    match text {
        None => Some(format!("the ConfigMap or its entry `{}` is missing", entry::NAMESPACES)),
        Some(_) => bad.first().map(|error| format!("skipped an entry: {error}")),
    }
}

fn duties(context: &Context, listed: &BTreeSet<Namespace>) -> BTreeSet<Duty> {
    let home = &context.config.home;
    let mut duties: BTreeSet<_> = match &context.config.coverage {
        Coverage::Listed { namespaces, .. } => {
            namespaces.union(listed).cloned().map(Duty::Serve).collect()
        }
        Coverage::WholeCluster => [Duty::ServeCluster].into(),
    };
    if !duties.contains(&Duty::Serve(home.clone())) {
        duties.insert(Duty::Publish(home.clone()));
    }
    duties
}
