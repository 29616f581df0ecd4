//! One namespace's watches, feeding its objects. Nothing here waits on another namespace.

mod gate;
mod objects;
mod queue;
mod space;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use itertools::Itertools;
use tokio::task::JoinSet;

use super::client::{Change, Collection, Kind};
use super::reconcile::{self, Done};
use super::{Context, tasks, waiting};
use crate::api::{Namespace, label};
use gate::{Gate, Source};
use objects::{Located, SecretStub, Selection, Watched};
use space::Space;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Duty {
    Serve(Namespace),
    /// Only keep the ConfigMap there, for a home that is not watched.
    Publish(Namespace),
    ServeCluster,
}

enum Input {
    Sealed(Selection, Box<Change<Watched>>),
    Secrets(Change<SecretStub>),
}

struct Worker {
    context: Arc<Context>,
    gate: Gate,
    /// One, unless the duty is the whole cluster.
    spaces: BTreeMap<String, Space>,
    jobs: JoinSet<Done>,
}

pub(super) async fn run(context: Arc<Context>, duty: Duty) -> Infallible {
    let (sources, inputs): (Vec<_>, Vec<_>) = watches(&context, &duty).into_iter().unzip();
    let mut inputs = stream::select_all(inputs);
    let mut keys = context.keys.clone();
    let gate = Gate::new(context.clone(), duty, sources);
    let mut worker = Worker { context, gate, spaces: BTreeMap::new(), jobs: JoinSet::new() };
    loop {
        let next_timer = worker.spaces.values().filter_map(Space::next_timer).min();
        tokio::select! {
            input = waiting::next(&mut inputs) => worker.take(input),
            Some(joined) = worker.jobs.join_next() => {
                if let Some(done) = tasks::unless_cancelled(joined) {
                    worker.space(done.sealed.namespace()).finish(done);
                }
            }
            () = worker.gate.claims_changed() => worker.spaces.values_mut().for_each(Space::recheck_all),
            () = waiting::changed(&mut keys) => worker.spaces.values_mut().for_each(Space::recheck_all),
            () = waiting::until(next_timer) => worker.spaces.values_mut().for_each(Space::fire_timers),
        }
        worker.dispatch();
    }
}

fn watches(context: &Context, duty: &Duty) -> Vec<(Source, BoxStream<'static, Input>)> {
    let Context { config, api, .. } = context;
    let namespace = match duty {
        Duty::Serve(namespace) => Some(namespace.to_string()),
        Duty::ServeCluster => None,
        Duty::Publish(_) => return Vec::new(),
    };
    let all = |kind| Collection { kind, namespace: namespace.clone() };
    let sealed = |selection, ours: String| {
        let selector = [ours].iter().chain(&config.label_selector).join(",");
        let changes = api.watch(all(Kind::SealedSecrets).labelled(selector));
        (
            Source::Sealed(selection),
            changes.map(move |change| Input::Sealed(selection, Box::new(change))).boxed(),
        )
    };
    let mut watches =
        vec![sealed(Selection::Labelled, format!("{}={}", label::CONTROLLER_ID, config.id))];
    if config.claim_unlabelled {
        watches.push(sealed(Selection::Unlabelled, format!("!{}", label::CONTROLLER_ID)));
    }
    if config.watch_secrets {
        watches.push((
            Source::Secrets,
            api.watch(all(Kind::Secrets).all().metadata_only()).map(Input::Secrets).boxed(),
        ));
    }
    watches
}

impl Worker {
    fn take(&mut self, input: Input) {
        match input {
            Input::Sealed(selection, change) => match *change {
                Change::Listed(objects) => {
                    self.relist(objects, |space, objects| space.relist_sealed(selection, objects));
                    self.gate.listed(Source::Sealed(selection));
                }
                Change::Applied(object) => {
                    self.space(object.namespace()).apply_sealed(selection, object)
                }
                Change::Deleted(object) => {
                    self.space(object.namespace()).delete_sealed(selection, &object)
                }
                Change::Failed(error) => self.gate.failed(Source::Sealed(selection), &error),
            },
            Input::Secrets(Change::Listed(secrets)) => {
                self.relist(secrets, Space::relist_secrets);
                self.gate.listed(Source::Secrets);
            }
            Input::Secrets(Change::Applied(secret)) => {
                self.space(secret.namespace()).apply_secret(secret)
            }
            Input::Secrets(Change::Deleted(secret)) => {
                self.space(secret.namespace()).delete_secret(&secret)
            }
            Input::Secrets(Change::Failed(error)) => self.gate.failed(Source::Secrets, &error),
        }
    }

    fn relist<T: Located>(&mut self, objects: Vec<T>, replace: impl Fn(&mut Space, Vec<T>)) {
        let mut by_namespace =
            objects.into_iter().into_group_map_by(|object| object.namespace().to_owned());
        for namespace in by_namespace.keys() {
            self.space(namespace);
        }
        for (namespace, space) in &mut self.spaces {
            replace(space, by_namespace.remove(namespace).unwrap_or_default());
        }
    }

    fn space(&mut self, namespace: &str) -> &mut Space {
        self.spaces
            .entry(namespace.to_owned())
            .or_insert_with(|| Space::new(self.context.clone(), namespace))
    }

    fn dispatch(&mut self) {
        let keys = self.context.keys.borrow().clone();
        let Some(keys) = keys.filter(|_| self.gate.is_current()) else { return };
        self.spaces.retain(|namespace, space| {
            while let Some(job) =
                space.next_job(&keys, |selection| self.gate.admits(namespace, selection))
            {
                self.jobs.spawn(reconcile::run(self.context.clone(), job));
            }
            !space.is_empty()
        });
    }
}
