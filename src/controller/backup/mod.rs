//! Keeps the encrypted backup in each of its namespaces while this replica leads, and tells the
//! keeper which keys it holds. [`archivist`] decides, and this does what it asks.

pub mod archivist;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use futures::future::select_all;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use tokio::time::Instant;
use tracing::info;
use zeroize::Zeroizing;

use super::client::{ApiError, Change, Collection, Kind, is_newer};
use super::context::Context;
use super::keys::keeper::Event;
use super::metrics::Series;
use super::runtime::{Backoff, Pace, logging, waiting};
use crate::api::{Namespace, Secret, label};
use crate::crypto::{AgeFileError, Fingerprint, KeyError};
use crate::instance::{Backup, BackupRules, Listing, export_text};
use crate::keyring::Keyring;
use archivist::{Duty, Obstacle, Shelved};

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("it is left alone, because {0}")]
    Obstacle(#[from] Obstacle),
    #[error("it would be over the 1 MiB limit of a ConfigMap; retire keys that nothing uses")]
    TooLarge,
    #[error("the API server does not hold it as it was written; exempt it from admission webhooks")]
    Altered,
    #[error(transparent)]
    Key(#[from] KeyError),
    #[error(transparent)]
    Age(#[from] AgeFileError),
}

pub async fn keep_while_leading(context: Arc<Context>, rules: BackupRules) -> Infallible {
    loop {
        let mut leadership = context.leadership.listener();
        if !leadership.is_leader() {
            leadership.changed().await;
            continue;
        }
        let places = rules.places(&context.settings.home);
        let shelves = places.map(|place| Box::pin(Shelf::new(&context, &rules, place).keep()));
        tokio::select! {
            (never, ..) = select_all(shelves) => match never {},
            () = leadership.changed() => {}
        }
    }
}

/// The keyring as a backup should have it.
struct Wanted {
    keyring: Arc<Keyring>,
    listing: Listing,
    export: Zeroizing<String>,
}

/// The ConfigMap in one namespace.
struct Shelf<'a> {
    context: &'a Context,
    rules: &'a BackupRules,
    place: &'a Namespace,
    name: String,
    /// None before the watch's first news.
    seen: Option<Result<Option<ConfigMap>, ApiError>>,
    wanted: Option<Arc<Wanted>>,
    writes: Pace,
    told: Option<BTreeSet<Fingerprint>>,
    problem: logging::Once,
    current_gauge: Series<1>,
    missing_gauge: Series<1>,
}

impl<'a> Shelf<'a> {
    fn new(context: &'a Context, rules: &'a BackupRules, place: &'a Namespace) -> Self {
        Self {
            context,
            rules,
            place,
            name: context.settings.id.backup_name(),
            seen: None,
            wanted: None,
            writes: Pace::new(Backoff::QUICK),
            told: None,
            problem: logging::Once::default(),
            current_gauge: Series::of(&context.metrics.backup_current),
            missing_gauge: Series::of(&context.metrics.backup_missing_keys),
        }
    }

    async fn keep(mut self) -> Infallible {
        let mut changes = self.context.api.watch(self.config_maps().named(&self.name));
        let (mut views, mut wake_at) = (self.context.keys.views.clone(), None);
        loop {
            tokio::select! {
                change = waiting::next(&mut changes) => self.see(change),
                () = waiting::changed(&mut views) => {}
                () = waiting::until(wake_at) => {}
            }
            let tended = self.tend().await;
            self.report();
            wake_at = match tended {
                Ok(wake_at) => wake_at,
                Err(failure) => {
                    if !matches!(&failure, Failure::Api(error) if error.is_race()) {
                        let (place, name) = (self.place, &self.name);
                        self.problem.report(Some(format!(
                            "no new key seals until backup {place}/{name} is mended: {failure}"
                        )));
                    }
                    self.writes.wait(Instant::now())
                }
            };
        }
    }

    fn see(&mut self, change: Change<ConfigMap>) {
        let version = |it: &ConfigMap| it.metadata.resource_version.clone().unwrap_or_default();
        // The watch lags behind the replies to our own writes.
        if let (Change::Applied(news), Some(Ok(Some(known)))) = (&change, &self.seen)
            && !is_newer(&version(news), &version(known))
        {
            return;
        }
        self.seen = Some(change.into_latest());
    }

    /// Returns when to look again.
    async fn tend(&mut self) -> Result<Option<Instant>, Failure> {
        let (Some(wanted), Some(seen)) = (self.wanted()?, &self.seen) else { return Ok(None) };
        seen.as_ref().map_err(Clone::clone)?;
        if !self.needs_write(&wanted)? {
            self.problem.report(None);
            return Ok(None);
        }
        if let Some(time) = self.writes.wait(Instant::now()) {
            return Ok(Some(time));
        }
        self.writes.reset_if_calm(Instant::now());
        let written = self.write(&wanted).await;
        self.writes.slow_down(Instant::now());
        written?;
        self.problem.report(None);
        info!(namespace = %self.place, keys = wanted.listing.keys.len(), "wrote the backup");
        Ok(None)
    }

    fn wanted(&mut self) -> Result<Option<Arc<Wanted>>, KeyError> {
        let keyring = self.context.keys.view().and_then(|view| view.to_back_up.clone());
        if self.wanted.as_ref().map(|it| &it.keyring) != keyring.as_ref() {
            self.wanted = None;
            if let Some(keyring) = keyring {
                let listing =
                    Listing::new(&keyring, &self.context.settings.keyring, &self.rules.to);
                self.wanted =
                    Some(Arc::new(Wanted { export: export_text(&keyring)?, listing, keyring }));
            }
        }
        Ok(self.wanted.clone())
    }

    fn backup(&self) -> Option<Backup> {
        Backup::read(self.seen.as_ref()?.as_ref().ok()?.as_ref()?.data.as_ref()?)
    }

    fn needs_write(&self, wanted: &Wanted) -> Result<bool, Obstacle> {
        let found = self
            .backup()
            .map(|it| Shelved { is_proven: it.is_proven_by(&wanted.export), listing: it.listing });
        match archivist::decide(found.as_ref(), &wanted.listing) {
            Duty::Refrain(obstacle) => Err(obstacle),
            duty => Ok(duty == Duty::Write),
        }
    }

    async fn write(&mut self, wanted: &Wanted) -> Result<(), Failure> {
        let (Context { api, settings, .. }, within) = (self.context, self.config_maps());
        let entries = Backup::entries(&wanted.listing, &wanted.export, &self.rules.to)?;
        if entries.values().map(String::len).sum::<usize>() > Secret::MAX_BYTES {
            return Err(Failure::TooLarge);
        }
        let mut object = match self.seen.clone().and_then(Result::ok).flatten() {
            Some(object) => object,
            None => {
                let empty = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self.name}});
                let object: ConfigMap = api.ensure(&within, &self.name, &empty).await?;
                // It may have been there after all.
                self.seen = Some(Ok(Some(object.clone())));
                self.needs_write(wanted)?;
                object
            }
        };
        object.data = Some(entries);
        object
            .metadata
            .labels
            .get_or_insert_default()
            .insert(label::CONTROLLER_ID.into(), settings.id.to_string());
        self.seen = Some(Ok(Some(api.update(&within, &self.name, &object).await?)));
        (self.needs_write(wanted) == Ok(false)).then_some(()).ok_or(Failure::Altered)
    }

    fn report(&mut self) {
        let wanted = self.wanted.as_deref().filter(|_| self.seen.is_some());
        let proven = wanted.filter(|wanted| self.needs_write(wanted) == Ok(false));
        let held = proven.map(|wanted| wanted.listing.keys.clone()).unwrap_or_default();
        if self.told.replace(held.clone()).as_ref() != Some(&held) {
            self.context.keys.tell(Event::BackedUp(self.place.clone(), held));
        }
        let Some(wanted) = wanted else {
            self.current_gauge.clear();
            return self.missing_gauge.clear();
        };
        let listed =
            self.backup().map(|backup| backup.keys_for(&self.rules.to)).unwrap_or_default();
        let labels = [("namespace", self.place.to_string())];
        self.current_gauge.set(labels.clone(), proven.is_some().into());
        self.missing_gauge.set(labels, wanted.listing.keys.difference(&listed).count() as i64);
    }

    fn config_maps(&self) -> Collection {
        Kind::ConfigMaps.within(self.place)
    }
}
