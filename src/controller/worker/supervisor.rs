//! Runs one worker for each namespace while this replica leads. Receipts make a fresh start
//! cheap, so a follower watches no namespace and holds no object.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;

use futures::{StreamExt, TryFutureExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::task::{AbortHandle, JoinSet};
use tracing::info;

use super::gate::Duty;
use super::task;
use crate::api::Namespace;
use crate::controller::client::{Change, Kind};
use crate::controller::context::Context;
use crate::controller::runtime::{logging, tasks, waiting};
use crate::instance::{Coverage, listed_namespaces};

pub async fn serve_while_leading(context: Arc<Context>) -> Infallible {
    let mut keys = context.keys.views.clone();
    loop {
        let mut leadership = context.leadership.listener();
        if keys.borrow_and_update().is_some() && leadership.is_leader() {
            tokio::select! {
                never = serve(&context) => match never {},
                Ok(()) = keys.wait_for(Option::is_none).map_ok(drop) => {}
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
    let settings = &context.settings;
    let mut list_changes = match &settings.flags.watch_namespaces_from {
        Some(name) => {
            context.api.watch(Kind::ConfigMaps.within(&settings.home).named(name.as_str()))
        }
        None => stream::iter([Change::<ConfigMap>::Listed(Vec::new())]).boxed(),
    };
    let mut workers = JoinSet::new();
    let mut running = BTreeMap::<Duty, AbortHandle>::new();
    let mut problem = logging::Once::default();
    loop {
        // Nothing starts before the list's first news, so that home does not publish part of it.
        let change = tokio::select! {
            change = waiting::next(&mut list_changes) => change,
            Some(ended) = workers.join_next() => {
                tasks::unless_cancelled(ended);
                continue;
            }
        };
        let trouble = match change.into_latest() {
            Ok(list) => {
                let (listed, problem) = listed_namespaces(list.as_ref());
                let coverage = Some(settings.coverage().union(Coverage::Listed(listed)));
                context
                    .served
                    .send_if_modified(|old| std::mem::replace(old, coverage.clone()) != coverage);
                problem
                    .filter(|_| settings.flags.watch_namespaces_from.is_some())
                    .map(|it| it.to_string())
            }
            Err(error) => Some(error.to_string()),
        };
        problem.report(trouble.map(|trouble| format!("--watch-namespaces-from: {trouble}")));

        let coverage = context.served.borrow().clone().unwrap_or_else(|| settings.coverage());
        let duties = duties(coverage, &settings.home);
        for (duty, worker) in running.extract_if(.., |duty, _| !duties.contains(duty)) {
            worker.abort();
            if let Duty::Serve(namespace) = duty {
                info!(%namespace, "no longer serving the namespace");
            }
        }
        for duty in duties {
            running
                .entry(duty.clone())
                .or_insert_with(|| workers.spawn(task::run(context.clone(), duty)));
        }
    }
}

fn duties(coverage: Coverage, home: &Namespace) -> BTreeSet<Duty> {
    let mut duties: BTreeSet<_> = match coverage {
        Coverage::Listed(namespaces) => namespaces.into_iter().map(Duty::Serve).collect(),
        Coverage::WholeCluster => [Duty::ServeCluster].into(),
    };
    if !duties.contains(&Duty::Serve(home.clone())) {
        duties.insert(Duty::Publish(home.clone()));
    }
    duties
}
