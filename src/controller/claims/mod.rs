//! Claims on a namespace: first come, first served. The claim on the id is also the record in which
//! the certificate is published. [`claimant`] decides, and this does what it asks.

mod carrier;
pub mod claimant;
mod cluster_wide;

use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

pub use claimant::ClaimState;
pub use cluster_wide::keep_everywhere;

use super::client::{ApiError, Identity, Watch};
use super::context::{Context, Joins};
use super::keys::{KeyLink, KeyView, keeper};
use super::runtime::{Backoff, logging, waiting};
use crate::api::Namespace;
use crate::instance::{Claim, Coverage, Holder, Published};
use carrier::Carrier;
use claimant::{Action, Claimant, Event, Staleness, Stored, Wanted};

#[derive(Clone, Copy, PartialEq)]
enum Contents {
    Holder,
    Record(Credit),
}

/// Whether what the record in a namespace says about keys counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Credit {
    Believed,
    /// Somebody who has no rights in home decides who writes there.
    Overwritten,
}

/// Takes the claim if it is free, and keeps it in repair. Yields each change of state.
pub fn keep(
    context: &Arc<Context>,
    claim: Claim,
    namespace: &Namespace,
    credit: Credit,
    identity: Option<Arc<Identity>>,
) -> BoxStream<'static, ClaimState> {
    let contents = if claim == Claim::Id { Contents::Record(credit) } else { Contents::Holder };
    keep_in::<ConfigMap>(context, claim, namespace.clone(), contents, identity)
}

fn keep_in<C: Carrier>(
    context: &Arc<Context>,
    claim: Claim,
    namespace: Namespace,
    contents: Contents,
    identity: Option<Arc<Identity>>,
) -> BoxStream<'static, ClaimState> {
    let settings = &context.settings;
    let name = claim.object_name(&settings.id);
    let is_home = namespace == settings.home;
    let tells_of_joins = is_home || settings.flags.join_from.as_ref() == Some(&namespace);
    let task = ClaimTask::<C> {
        changes: context.api.watch(C::COLLECTION.within(&namespace).named(&name)),
        claimant: Claimant::new(namespace.clone()),
        keys: context.keys.clone(),
        served: is_home.then(|| context.served.subscribe()),
        joins: tells_of_joins.then(|| context.joins.subscribe()),
        identity,
        context: context.clone(),
        namespace,
        name,
        contents,
        latest: None,
        wake_at: None,
        problem: logging::Once::default(),
    };
    // Boxed, because each namespace's stream would otherwise hold room for it several times.
    stream::unfold(Box::new(task), |mut it| async { Some((it.next_state().await, it)) }).boxed()
}

struct ClaimTask<C> {
    context: Arc<Context>,
    namespace: Namespace,
    name: String,
    contents: Contents,
    claimant: Claimant,
    changes: Watch<C>,
    keys: KeyLink,
    served: Option<watch::Receiver<Option<Coverage>>>,
    joins: Option<watch::Receiver<Option<Joins>>>,
    identity: Option<Arc<Identity>>,
    latest: Option<C>,
    wake_at: Option<Instant>,
    problem: logging::Once,
}

impl<C: Carrier> ClaimTask<C> {
    async fn next_state(&mut self) -> ClaimState {
        let before = self.claimant.state.clone();
        while self.claimant.state == before {
            let event = tokio::select! {
                change = waiting::next(&mut self.changes) => Event::Seen(change.into_latest().map(|latest| {
                    self.latest = None;
                    latest.map(|object| self.keep(object))
                })),
                () = waiting::changed(&mut self.keys.views) => Event::Woke,
                () = waiting::changed_if_any(&mut self.served) => Event::Woke,
                () = waiting::changed_if_any(&mut self.joins) => Event::Woke,
                () = waiting::until(self.wake_at) => Event::Woke,
            };
            self.wake_at = self.run_until_wait(event).await;
            self.report_staleness();
        }
        self.claimant.state.clone()
    }

    /// Does what the claimant asks until it wants to wait, and returns until when.
    async fn run_until_wait(&mut self, mut event: Event) -> Option<Instant> {
        loop {
            let view = self.keys.views.borrow_and_update().clone();
            let wanted = self.wanted(view.as_deref());
            event = match self.claimant.step(event, wanted, Instant::now()) {
                Action::Wait(time) => return time,
                Action::TellKeeper(record) => {
                    Box::pin(self.until_identity_is_confirmed()).await;
                    self.keys.tell(keeper::Event::RecordSeen(self.namespace.clone(), record));
                    Event::Woke
                }
                Action::Write(published) => {
                    let written = Box::pin(self.write(&published)).await;
                    Event::Written(written.map(|object| self.keep(object)))
                }
            };
        }
    }

    /// A squatter's record must not be believed either.
    fn until_identity_is_confirmed(&self) -> impl Future<Output = ()> + use<C> {
        let api = self.context.api.after(self.identity.as_ref().map(Identity::sighting));
        async move {
            let mut backoff = Backoff::QUICK;
            while api.confirm_identity().await.is_err() {
                sleep(backoff.next_delay()).await;
            }
        }
    }

    /// Without its managedFields, which are large, and stay as they are if a write leaves them out.
    fn keep(&mut self, mut object: C) -> Stored {
        object.metadata_mut().managed_fields = None;
        self.latest.insert(object).read(&self.context.settings.id)
    }

    fn wanted<'a>(&self, view: Option<&'a KeyView>) -> Wanted<'a> {
        let settings = &self.context.settings;
        let mut published =
            Published { holder: Holder::new(&settings.id, &settings.home), ..Published::default() };
        if self.contents == Contents::Holder {
            return Wanted { published, history: None };
        }
        // With no view, the workers are about to stop. Until then the keys stay as they are.
        published.keys = view.map_or_else(|| self.as_it_is().keys, |view| view.record.clone());
        published.service = settings.id.object_name().parse().ok();
        published.keyring = Some(settings.keyring.clone().into());
        if self.namespace == settings.home {
            published.version = Some(env!("CARGO_PKG_VERSION").into());
            published.settings = Some(serde_json::json!(settings.as_arguments()).to_string());
            published.namespaces = self.context.served.borrow().clone();
        } else if view.is_some() {
            // A developer need not learn the names of the tenant's other namespaces.
            published.keys.reported_in.clear();
        }
        self.tell_of_joins(&mut published);
        let believed = view.filter(|_| self.contents == Contents::Record(Credit::Believed));
        Wanted { published, history: believed.map(|view| &view.history) }
    }

    /// Until the requests have been read, what the record says of them stays.
    fn tell_of_joins(&self, published: &mut Published) {
        let settings = &self.context.settings;
        let (Some(joins), Some(from)) = (&self.joins, &settings.flags.join_from) else { return };
        let (joins, before) = (joins.borrow(), self.as_it_is());
        if self.namespace == settings.home {
            published.joined = joins.as_ref().map_or(before.joined, |it| it.admitted.clone());
        }
        if self.namespace == *from {
            published.join_namespaces.clone_from(&settings.flags.join_namespaces);
            let answers = joins.as_ref().map(|joins| joins.answers.or_as_in(&before.joins));
            published.joins = answers.unwrap_or(before.joins);
        }
    }

    fn as_it_is(&self) -> Published {
        self.latest.as_ref().and_then(C::entries).map(Published::read).unwrap_or_default()
    }

    fn write(&self, published: &Published) -> impl Future<Output = Result<C, ApiError>> + use<C> {
        let (context, within) = (&self.context, C::COLLECTION.within(&self.namespace));
        let api = context.api.after(self.identity.as_ref().map(Identity::sighting));
        let (name, exists) = (self.name.clone(), self.latest.is_some());
        let mut object =
            self.latest.clone().unwrap_or_default().with(published, &context.settings.id);
        object.metadata_mut().name = Some(name.clone());
        async move {
            match exists {
                true => api.update(&within, &name, &object).await,
                false => api.create(&within, &object).await,
            }
        }
    }

    fn report_staleness(&mut self) {
        let cause = self.claimant.staleness.as_ref().map(|staleness| match staleness {
            Staleness::Immutable => {
                format!("ConfigMap {}/{} is immutable; delete it", self.namespace, self.name)
            }
            Staleness::Refused(error) => error.to_string(),
        });
        self.problem.report(cause.map(|cause| format!("what is published is stale: {cause}")));
    }
}
