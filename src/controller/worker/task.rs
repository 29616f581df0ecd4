//! One worker's watches, claims and jobs.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use itertools::Itertools;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::gate::{self, Duty, Gate, Source};
use super::objects::{Action, Event, Objects, Outlook, Rules};
use super::watched::{Located, SecretStub, Selection};
use crate::api::{LiveObject, Namespace, condition, label};
use crate::controller::claims::{self, ClaimState};
use crate::controller::client::{Change, Kind};
use crate::controller::context::Context;
use crate::controller::metrics::Series;
use crate::controller::pool::Lane;
use crate::controller::reconcile::{self, Done};
use crate::controller::runtime::{tasks, waiting};
use crate::instance::Claim;

/// Enough to keep the CPUs and the API server busy, and few enough to leave room for others.
const MIN_JOBS_AT_ONCE: usize = 8;

enum Input {
    Sealed(Selection, Box<Change<LiveObject>>),
    Secrets(Change<SecretStub>),
}

struct Claiming {
    states: BoxStream<'static, ClaimState>,
    gauge: Series<2>,
}

struct Served {
    objects: Objects,
    lane: Lane,
    depth_gauge: Series<1>,
}

struct Worker {
    context: Arc<Context>,
    duty: Duty,
    gate: Gate,
    id: Claiming,
    unlabelled: Claiming,
    /// One, unless the duty is the whole cluster.
    namespaces: BTreeMap<Namespace, Box<Served>>,
    jobs: JoinSet<Box<Done>>,
    state_gauge: Series<2>,
}

pub async fn run(context: Arc<Context>, duty: Duty) -> Infallible {
    let (sources, inputs): (Vec<_>, Vec<_>) = watches(&context, &duty).into_iter().unzip();
    let mut inputs = stream::select_all(inputs);
    let mut keys = context.keys.views.clone();
    keys.mark_changed();
    let mut worker = Worker::new(context, duty, sources);
    loop {
        let next_timer = worker.namespaces.values().filter_map(|it| it.objects.next_timer()).min();
        tokio::select! {
            input = waiting::next(&mut inputs) => worker.take(input),
            Some(joined) = worker.jobs.join_next() => {
                if let Some(done) = tasks::unless_cancelled(joined) {
                    worker.tell(Some(done.job.namespace.clone()), Event::Done(done));
                }
            }
            state = waiting::next(&mut worker.id.states) => worker.claim_changed(Claim::Id, state),
            state = waiting::next(&mut worker.unlabelled.states) => worker.claim_changed(Claim::Unlabelled, state),
            () = waiting::changed(&mut keys) => worker.keys_changed(),
            () = waiting::until(next_timer) => {}
        }
        worker.dispatch();
    }
}

fn watches(context: &Context, duty: &Duty) -> Vec<(Source, BoxStream<'static, Input>)> {
    let Context { settings, api, .. } = context;
    let scope = match duty {
        Duty::Serve(namespace) => Some(namespace),
        Duty::ServeCluster => None,
        Duty::Publish(_) => return Vec::new(),
    };
    let sealed = |selection, ours: String| {
        let selector = [ours].iter().chain(settings.label_selector()).join(",");
        let changes = api.watch(Kind::SealedSecrets.in_scope(scope).labelled(selector));
        (
            Source::Sealed(selection),
            changes.map(move |change| Input::Sealed(selection, Box::new(change))).boxed(),
        )
    };
    let mut watches =
        vec![sealed(Selection::Labelled, format!("{}={}", label::CONTROLLER_ID, settings.id))];
    if settings.flags.claim_unlabelled {
        watches.push(sealed(Selection::Unlabelled, format!("!{}", label::CONTROLLER_ID)));
    }
    if !settings.flags.skip_recreate {
        let changes = api.watch(Kind::Secrets.in_scope(scope).all().metadata_only());
        watches.push((Source::Secrets, changes.map(Input::Secrets).boxed()));
    }
    watches
}

impl Worker {
    fn new(context: Arc<Context>, duty: Duty, sources: Vec<Source>) -> Self {
        let (settings, metrics) = (&context.settings, &context.metrics);
        let rules = gate::Rules {
            id: settings.id.clone(),
            claims_unlabelled: settings.flags.claim_unlabelled,
            may_work_without_config_maps: settings.may_work_without_config_maps(),
        };
        let idle = || Claiming {
            states: stream::pending().boxed(),
            gauge: Series::of(&metrics.claim_held),
        };
        let mut worker = Self {
            gate: Gate::new(rules, duty.clone(), sources.into_iter().chain([Source::Keyring])),
            id: idle(),
            unlabelled: idle(),
            namespaces: BTreeMap::new(),
            jobs: JoinSet::new(),
            state_gauge: Series::of(&metrics.namespace_state),
            context,
            duty,
        };
        worker.follow(Some(gate::Action::StartClaiming(Claim::Id)));
        worker
    }

    fn take(&mut self, input: Input) {
        match input {
            Input::Sealed(selection, change) => self.route(
                Source::Sealed(selection),
                *change,
                |all| Event::SealedListed(selection, all),
                |one| Event::SealedApplied(selection, one),
                |one| Event::SealedDeleted(selection, one),
            ),
            Input::Secrets(change) => self.route(
                Source::Secrets,
                change,
                Event::SecretsListed,
                Event::SecretApplied,
                Event::SecretDeleted,
            ),
        }
    }

    fn route<T: Located>(
        &mut self,
        source: Source,
        change: Change<T>,
        listed: impl Fn(Vec<T>) -> Event,
        applied: impl Fn(T) -> Event,
        deleted: impl Fn(T) -> Event,
    ) {
        let place = |object: &T| object.namespace().parse::<Namespace>().ok();
        match change {
            Change::Listed(all) => {
                let mut by_namespace = all.into_iter().into_group_map_by(place);
                for known in self.namespaces.keys() {
                    by_namespace.entry(Some(known.clone())).or_default();
                }
                by_namespace.into_iter().for_each(|(there, all)| self.tell(there, listed(all)));
                self.tell_gate(gate::Event::Listed(source));
            }
            Change::Applied(one) => self.tell(place(&one), applied(one)),
            Change::Deleted(one) => self.tell(place(&one), deleted(one)),
            Change::Failed(error) => self.tell_gate(gate::Event::Failed(source, error)),
        }
    }

    fn tell(&mut self, namespace: Option<Namespace>, event: Event) {
        let (Some(namespace), Context { settings, policy, pool, metrics, .. }) =
            (namespace, &*self.context)
        else {
            return;
        };
        let served = self.namespaces.entry(namespace).or_insert_with_key(|namespace| {
            let rules = Rules {
                policy: policy.clone(),
                watches_secrets: !settings.flags.skip_recreate,
                writes_status: settings.flags.update_status,
                max_jobs: MIN_JOBS_AT_ONCE.max(2 * pool.cpus()),
            };
            let objects = Objects::new(rules, namespace.clone());
            Box::new(Served {
                objects,
                lane: pool.wide_lane(),
                depth_gauge: Series::of(&metrics.queue_depth),
            })
        });
        served.objects.take(event, Instant::now());
    }

    fn keys_changed(&mut self) {
        if self.context.keys.view().is_some_and(|view| view.has_been_read) {
            self.tell_gate(gate::Event::Listed(Source::Keyring));
        }
        self.recheck();
    }

    fn claim_changed(&mut self, claim: Claim, state: ClaimState) {
        self.tell_gate(gate::Event::Claim(claim, state));
        self.recheck();
    }

    fn recheck(&mut self) {
        let now = Instant::now();
        self.namespaces.values_mut().for_each(|served| served.objects.take(Event::Recheck, now));
    }

    fn tell_gate(&mut self, event: gate::Event) {
        let action = self.gate.step(event);
        self.follow(action);
    }

    fn follow(&mut self, action: Option<gate::Action>) {
        match action {
            Some(gate::Action::StartClaiming(claim)) => {
                self.claiming(claim).states = match &self.duty {
                    Duty::Serve(there) | Duty::Publish(there) => {
                        claims::keep(&self.context, claim, there)
                    }
                    Duty::ServeCluster => claims::keep_everywhere(&self.context, claim),
                }
            }
            Some(gate::Action::StopClaiming(claim)) => {
                self.claiming(claim).states = stream::pending().boxed()
            }
            None => {}
        }
        let namespace = ("namespace", self.duty.to_string());
        for claim in [Claim::Id, Claim::Unlabelled] {
            if let Some(is_held) = self.gate.holds(claim) {
                let labels = [namespace.clone(), ("claim", format!("{claim:?}").to_lowercase())];
                self.claiming(claim).gauge.set(labels, is_held.into());
            }
        }
        if !matches!(self.duty, Duty::Publish(_)) {
            self.state_gauge
                .set([namespace, ("state", format!("{:?}", self.gate.state()).to_lowercase())], 1);
        }
    }

    fn claiming(&mut self, claim: Claim) -> &mut Claiming {
        match claim {
            Claim::Id => &mut self.id,
            Claim::Unlabelled => &mut self.unlabelled,
        }
    }

    fn dispatch(&mut self) {
        let (context, now) = (&self.context, Instant::now());
        let keys = context.keys.view().filter(|_| self.gate.is_current());
        self.namespaces.retain(|namespace, served| {
            let Served { objects, lane, depth_gauge } = &mut **served;
            let admitted = self.gate.admitted(namespace);
            let outlook = keys.as_ref().map(|keys| Outlook { live_keys: &keys.live, admitted });
            for action in objects.act(outlook.as_ref(), now) {
                match (action, &keys) {
                    (Action::Start(job), Some(keys)) => {
                        let work =
                            reconcile::run(context.clone(), *job, keys.clone(), lane.clone());
                        self.jobs.spawn(async { Box::new(work.await) });
                    }
                    (Action::Relist, _) => context.api.relist_all_watches(),
                    (other, _) => set_gauge(context, namespace, other),
                }
            }
            depth_gauge.set([("namespace", namespace.to_string())], objects.depth() as i64);
            !objects.is_empty()
        });
    }
}

/// A worker that has stopped knows nothing of its objects.
impl Drop for Worker {
    fn drop(&mut self) {
        for (namespace, served) in &mut self.namespaces {
            for action in served.objects.act(None, Instant::now()) {
                set_gauge(&self.context, namespace, action);
            }
        }
    }
}

fn set_gauge(context: &Context, namespace: &Namespace, action: Action) {
    let Action::Gauge { name, instance, is_synced } = action else { return };
    let labels = [
        ("namespace", namespace.to_string()),
        ("name", name),
        ("condition", condition::SYNCED.to_owned()),
        ("ss_app_kubernetes_io_instance", instance.into()),
    ];
    let gauges = &context.metrics.conditions;
    match is_synced.filter(|_| !context.settings.flags.metrics_omit_secret_labels) {
        Some(is_synced) => drop(gauges.get_or_create(&labels).set(if is_synced { 1 } else { -1 })),
        None => drop(gauges.remove(&labels)),
    }
}
