//! Follows the keyring Secret on every replica, and keeps it whole and fresh on a leading manager.
//! [`keeper`] decides, and this does what it asks.

mod imports;
pub mod keeper;
mod report;
mod store;
mod survey;
mod view;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::signal::unix::Signal;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{info, warn};

pub use view::{KeyLink, KeyView};

use super::client::{ApiError, ApiServer, Change, Kind, Leadership};
use super::metrics::KeyringMetrics;
use super::pool;
use super::runtime::{logging, waiting};
use crate::api::{KeyringAccess, Secret};
use crate::instance::{Holder, Published, Settings};
use crate::keyring::{Key, Keyring};
use keeper::{Action, Event, Keeper, Now, ReadFailure, ReplicaRole, Rules};
use report::Report;
use store::{ReadError, Store, WriteError};
use survey::Surveyor;

/// Outlives the task that runs it, so that a stop cannot drop the last copy of a key.
pub struct Keys {
    settings: Arc<Settings>,
    api: ApiServer,
    metrics: KeyringMetrics,
    keeper: Keeper,
    store: Store,
    views: watch::Sender<Option<Arc<KeyView>>>,
    news: mpsc::UnboundedReceiver<Event>,
    log: Log,
}

#[derive(Default)]
struct Log {
    alarm: logging::Once,
    survey: logging::Once,
    read: logging::Once,
    write: logging::Once,
    watch: logging::Once,
}

fn now() -> Now {
    Now { date: Timestamp::now(), instant: Instant::now() }
}

impl Keys {
    pub fn new(
        settings: Arc<Settings>,
        api: ApiServer,
        metrics: KeyringMetrics,
    ) -> (Self, KeyLink) {
        let ((views, seen_views), (news_sender, news)) =
            (watch::channel(None), mpsc::unbounded_channel());
        let (keeper, store) =
            (Keeper::new(Rules::of(&settings), now()), Store::new(settings.clone()));
        let keys = Self { settings, api, metrics, keeper, store, views, news, log: Log::default() };
        (keys, KeyLink { views: seen_views, news: news_sender })
    }

    pub async fn run(
        &mut self,
        leadership: Leadership,
        mut renewal_requests: Signal,
    ) -> Infallible {
        let Settings { id, home, .. } = &*self.settings;
        let mut keyring_changes = self.api.watch(self.store.query());
        // A follower writes no record, and learns here what the leader has found in the others.
        let mut home_changes =
            self.api.watch(Kind::ConfigMaps.within(home).named(&id.object_name()));
        let mut imports = imports::follow(&self.api, &self.settings);
        let mut leadership = leadership.listener();
        let role = |it: &Leadership| {
            Event::RoleChanged(if it.is_leader() {
                ReplicaRole::Leader
            } else {
                ReplicaRole::Follower
            })
        };
        let mut event = role(&leadership);
        loop {
            let wake_at = self.run_until_wait(event).await;
            event = tokio::select! {
                change = waiting::next(&mut keyring_changes) => self.keyring_changed(change),
                change = waiting::next(&mut home_changes) => self.home_changed(change),
                Some(event) = self.news.recv() => event,
                import = waiting::next(&mut imports) => Event::Import(import),
                () = leadership.changed() => role(&leadership),
                Some(()) = renewal_requests.recv() => Event::RenewalRequested,
                () = sleep_until(wake_at) => Event::Woke,
            };
        }
    }

    /// Call it once [`Self::run`] has been stopped.
    pub async fn save_before_exit(&mut self) {
        const PATIENCE: Duration = Duration::from_secs(3);
        if self.settings.flags.keyring_access == KeyringAccess::Manage {
            let saved =
                timeout(PATIENCE, self.run_until_wait(Event::RoleChanged(ReplicaRole::Leaving)))
                    .await;
            if saved.is_err() || !self.keeper.is_all_stored() {
                warn!("cannot make sure that the keyring Secret still holds every key");
            }
        }
    }

    /// Does what the keeper asks until it wants to wait, and returns until when.
    async fn run_until_wait(&mut self, mut event: Event) -> Instant {
        loop {
            let action = self.keeper.step(event, now());
            self.publish(&action);
            event = match action {
                Action::Wait(time) => return time,
                Action::Survey(depth) => {
                    let surveyor = Surveyor { api: &self.api, settings: &self.settings };
                    let survey = Box::pin(surveyor.survey(depth)).await;
                    self.log.survey.report(self.problem(survey.as_ref().err()));
                    Event::Surveyed(depth, survey.ok())
                }
                Action::Read => {
                    let found = self.store.read(&self.api).await;
                    self.log.read.report(self.problem(found.as_ref().err()));
                    Event::Read(found.map_err(|error| match error {
                        ReadError::Api(error) if !error.is_forbidden() => ReadFailure::Other,
                        _ => ReadFailure::Forbidden,
                    }))
                }
                Action::MakeKey(kind) => {
                    info!("making a key");
                    let settings = self.settings.key_settings();
                    let key = pool::blocking(move || Key::generate(kind, &settings)).await;
                    let key = key.map_err(|cause| format!("cannot make a key: {cause}"));
                    self.log.write.report(self.problem(key.as_ref().err()));
                    Event::KeyMade(key.ok())
                }
                Action::Write(keyring) => self.write(self.api.clone(), &keyring).await,
                Action::WriteBack(keyring) => self.write(self.api.unfenced(), &keyring).await,
            };
        }
    }

    async fn write(&mut self, api: ApiServer, keyring: &Keyring) -> Event {
        let written = self.store.write(&api, keyring).await;
        if !matches!(&written, Err(WriteError::Api(error)) if error.is_race()) {
            self.log.write.report(self.problem(written.as_ref().err()));
        }
        Event::Written(written.ok())
    }

    fn keyring_changed(&mut self, change: Change<Secret>) -> Event {
        let latest = change.into_latest();
        // The read that follows reports what is wrong with both.
        let is_only_the_watch = |error: &&ApiError| error.verb == "watch";
        self.log.watch.report(self.problem(latest.as_ref().err().filter(is_only_the_watch)));
        match latest {
            Ok(secret) if self.store.already_has(secret.as_ref()) => Event::Woke,
            other => {
                let stored = other.ok().flatten().and_then(|secret| self.store.open(secret).ok());
                Event::KeyringChanged(stored.map(|stored| stored.keyring).unwrap_or_default())
            }
        }
    }

    fn home_changed(&self, change: Change<ConfigMap>) -> Event {
        let Settings { id, home, .. } = &*self.settings;
        let found = change.into_latest().ok().flatten().map(|it| Published::of(&it));
        let ours = found.filter(|found| !found.holder.is_rival_of(&Holder::new(id, home)));
        ours.map_or(Event::Woke, |found| Event::RecordSeen(home.clone(), found.keys))
    }

    fn publish(&mut self, next: &Action) {
        // Else the keeper is between two states, and a loss may be mended in a moment.
        if matches!(next, Action::Wait(_) | Action::MakeKey(_))
            || *self.views.borrow() != self.keeper.view().cloned()
        {
            let report = Report {
                settings: &self.settings,
                keeper: &self.keeper,
                stored: &self.store.stored,
            };
            report.measure(&self.metrics);
            let alarms = report.alarms();
            self.log.alarm.report(self.problem((!alarms.is_empty()).then(|| alarms.join("; "))));
        }
        let view = self.keeper.view().cloned();
        self.views.send_if_modified(|old| std::mem::replace(old, view.clone()) != view);
    }

    fn problem(&self, cause: Option<impl std::fmt::Display>) -> Option<String> {
        cause.map(|cause| format!("keyring {}: {cause}", self.settings.keyring))
    }
}
