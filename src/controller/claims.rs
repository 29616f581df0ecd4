//! Claims on a namespace: first come, first served, by creating a ConfigMap.
//! The claim on the id also publishes the certificate.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::sync::watch;
use tokio::time::Instant;

use super::client::{ApiError, Cause, Change, Collection, Kind, Watch};
use super::config::Config;
use super::keys::KeyView;
use super::waiting::{self, Backoff};
use super::{Context, logging};
use crate::api::{KeyringRef, Published, StringMap, UNLABELLED_CLAIM, entry, label};

/// A running holder makes its deleted claim again at once. A loser waits this long to let it.
const HOLDERS_HEAD_START: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    Id,
    Unlabelled,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    Pending,
    Held,
    /// Another instance holds it; the text says which.
    Taken(String),
    Failed(ApiError),
    /// For `--all-namespaces`, which claims nothing and yields where others do.
    HeldExcept(BTreeSet<String>),
}

impl Claim {
    pub fn config_map(self, config: &Config) -> String {
        match self {
            Self::Id => config.id.object_name(),
            Self::Unlabelled => UNLABELLED_CLAIM.to_owned(),
        }
    }

    /// The entries that say who holds the claim.
    fn identity(self, config: &Config) -> StringMap {
        let id = (self == Self::Unlabelled)
            .then(|| (entry::CONTROLLER_ID.to_owned(), config.id.to_string()));
        id.into_iter().chain([(entry::HOME.to_owned(), config.home.to_string())]).collect()
    }

    /// Who else the ConfigMap names, if anybody.
    fn rival(self, config: &Config, config_map: &ConfigMap) -> Option<String> {
        let written = |name: &str| config_map.data.as_ref()?.get(name).map(|text| text.trim());
        let differs = self
            .identity(config)
            .iter()
            .any(|(name, ours)| written(name).is_some_and(|text| text != ours));
        let (id, home) = (
            written(entry::CONTROLLER_ID).unwrap_or(config.id.as_str()),
            written(entry::HOME).unwrap_or(""),
        );
        differs.then(|| logging::one_line(&format!("instance {id} with home {home}")))
    }

    fn names_us(self, config: &Config, config_map: &ConfigMap) -> bool {
        let written = |name: &str| config_map.data.as_ref()?.get(name);
        self.identity(config).iter().all(|(name, ours)| written(name) == Some(ours))
    }

    /// Takes the claim if it is free, and keeps it in repair. Yields each change of standing.
    pub(super) fn keep(
        self,
        context: &Arc<Context>,
        namespace: &str,
    ) -> BoxStream<'static, Standing> {
        let config_maps = Kind::ConfigMaps.within(namespace);
        let claimant = Claimant {
            claim: self,
            changes: context
                .api
                .watch(config_maps.clone().named(&self.config_map(&context.config))),
            config_maps,
            keys: context.keys.clone(),
            context: context.clone(),
            seen: None,
            won: None,
            lost: None,
            standing: Standing::Pending,
            retry_at: None,
            backoff: Backoff::QUICK,
            problem: logging::Once::default(),
        };
        stream::unfold(claimant, |mut claimant| async {
            Some((claimant.next_standing().await, claimant))
        })
        .boxed()
    }

    /// Follows the claims of other instances in all namespaces.
    pub(super) fn yield_to_rivals(self, context: &Arc<Context>) -> BoxStream<'static, Standing> {
        let query = Collection { kind: Kind::ConfigMaps, namespace: None }
            .named(&self.config_map(&context.config));
        let (changes, context) = (context.api.watch::<ConfigMap>(query), context.clone());
        let mut taken = BTreeSet::new();
        let standing = move |change| {
            let namespace =
                |config_map: &ConfigMap| config_map.metadata.namespace.clone().unwrap_or_default();
            let is_rival =
                |config_map: &ConfigMap| self.rival(&context.config, config_map).is_some();
            match change {
                Change::Listed(all) => {
                    taken = all.iter().filter(|one| is_rival(one)).map(namespace).collect()
                }
                Change::Applied(one) if is_rival(&one) => drop(taken.insert(namespace(&one))),
                Change::Applied(one) | Change::Deleted(one) => drop(taken.remove(&namespace(&one))),
                Change::Failed(error) => return Standing::Failed(error),
            }
            Standing::HeldExcept(taken.clone())
        };
        changes.map(standing).boxed()
    }
}

struct Claimant {
    claim: Claim,
    context: Arc<Context>,
    config_maps: Collection,
    changes: Watch<ConfigMap>,
    keys: watch::Receiver<Option<Arc<KeyView>>>,
    /// The outer None means not known.
    seen: Option<Option<ConfigMap>>,
    /// UIDs. A claim changes hands only by deletion, so no edit can make two holders.
    won: Option<String>,
    lost: Option<(String, String)>,
    standing: Standing,
    retry_at: Option<Instant>,
    backoff: Backoff,
    problem: logging::Once,
}

impl Claimant {
    async fn next_standing(&mut self) -> Standing {
        loop {
            let standing = tokio::select! {
                change = waiting::next(&mut self.changes) => self.observe(change),
                () = waiting::changed(&mut self.keys) => None,
                () = waiting::until(self.retry_at) => self.retry_at.take().and(None),
            };
            let standing = match standing {
                Some(standing) => standing,
                None => self.settle().await,
            };
            if standing != self.standing {
                self.standing = standing.clone();
                return standing;
            }
        }
    }

    /// Returns a standing if there is nothing to settle.
    fn observe(&mut self, change: Change<ConfigMap>) -> Option<Standing> {
        match change.into_latest() {
            Ok(latest) => {
                if latest.is_none() && self.lost.is_some() {
                    self.retry_at = Some(Instant::now() + HOLDERS_HEAD_START);
                }
                self.seen = Some(latest);
                None
            }
            Err(error) => {
                self.seen = None;
                // Losing sight of a rival's claim does not free it.
                Some(if self.lost.is_some() {
                    self.standing.clone()
                } else {
                    Standing::Failed(error)
                })
            }
        }
    }

    async fn settle(&mut self) -> Standing {
        let config = &self.context.config;
        let current = match &self.seen {
            None => return self.standing.clone(),
            Some(None) if self.lost.is_some() && self.retry_at.is_some() => {
                return self.standing.clone();
            }
            Some(current) => current.clone(),
        };
        let uid = current.as_ref().and_then(|config_map| config_map.metadata.uid.clone());
        if let (Some(config_map), Some(uid)) = (&current, &uid) {
            let rival =
                self.claim.rival(config, config_map).filter(|_| self.won.as_ref() != Some(uid));
            self.lost = self
                .lost
                .take()
                .filter(|(lost, _)| lost == uid)
                .or(rival.map(|rival| (uid.clone(), rival)));
            if let Some((_, rival)) = &self.lost {
                return Standing::Taken(rival.clone());
            }
        }
        let frozen = current.as_ref().filter(|config_map| config_map.immutable == Some(true));
        let is_ours = uid.is_some() && uid == self.won
            || frozen.is_some_and(|config_map| self.claim.names_us(config, config_map));
        let known_cause = frozen.map(|ConfigMap { metadata, .. }| {
            let (namespace, name) = (metadata.namespace.as_deref(), self.claim.config_map(config));
            format!("ConfigMap {}/{name} is immutable; delete it", namespace.unwrap_or_default())
        });
        match self.write(current).await {
            Ok(config_map) => {
                (self.won, self.lost) = (config_map.metadata.uid.clone(), None);
                self.seen = Some(Some(config_map));
                self.backoff.reset();
                self.problem.report(None);
                Standing::Held
            }
            Err(error) => {
                self.retry_at = Some(Instant::now() + self.backoff.next_delay());
                let is_race = matches!(error.cause, Cause::Conflict | Cause::NotLeader);
                if is_ours || known_cause.is_some() {
                    let cause = known_cause.or((!is_race).then(|| error.to_string()));
                    self.problem
                        .report(cause.map(|cause| format!("what is published is stale: {cause}")));
                }
                if is_ours {
                    Standing::Held
                } else if is_race {
                    Standing::Pending
                } else {
                    Standing::Failed(error)
                }
            }
        }
    }

    async fn write(&mut self, current: Option<ConfigMap>) -> Result<ConfigMap, ApiError> {
        let Context { api, config, .. } = &*self.context;
        let name = self.claim.config_map(config);
        let mut wanted = current.clone().unwrap_or_default();
        wanted.metadata.name = Some(name.clone());
        wanted
            .metadata
            .labels
            .get_or_insert_default()
            .insert(label::CONTROLLER_ID.into(), config.id.to_string());
        wanted.data = Some(match (self.claim, &*self.keys.borrow_and_update()) {
            (Claim::Id, Some(keys)) => published(config, keys).entries(),
            _ => self.claim.identity(config),
        });
        match current {
            Some(current) if current == wanted => Ok(current),
            Some(_) => api.update(&self.config_maps, &name, &wanted).await,
            None => api.create(&self.config_maps, &wanted).await,
        }
    }
}

fn published(config: &Config, keys: &KeyView) -> Published {
    Published {
        certificate: keys.certificate.as_ref().map(|certificate| certificate.pem().to_owned()),
        fingerprints: keys.opening.iter().map(|key| key.fingerprint().to_string()).collect(),
        lost: keys.lost.iter().map(ToString::to_string).collect(),
        retired: keys.retired.iter().map(ToString::to_string).collect(),
        home: Some(config.home.clone()),
        service: Some(config.id.object_name()),
        keyring: Some(KeyringRef {
            namespace: Some(config.keyring.namespace.clone()),
            name: config.keyring.name.clone(),
        }),
    }
}
