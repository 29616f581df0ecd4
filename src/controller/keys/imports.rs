//! `--import-keys`: the key Secrets of Bitnami's controller in home. They are only ever read.

use std::collections::BTreeMap;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use jiff::Timestamp;
use tracing::{info, warn};

use crate::api::{Secret, label};
use crate::controller::client::{ApiError, Change, Kind};
use crate::controller::{Context, logging, waiting};
use crate::keyring::{self, Key, KeyOrder, Keyring};

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Labelled,
    /// The one that early releases named as `--key-prefix`, with no label.
    Legacy,
}

/// In the order in which they are applied, so that of two Secrets with one key, "disabled" wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wish {
    Enable,
    Disable,
}

pub struct Imports {
    changes: BoxStream<'static, (Source, Change<Secret>)>,
    unlisted: Vec<Source>,
    order: KeyOrder,
    /// By Secret. A wish is applied once, so instances that disagree do not fight over a key.
    wishes: BTreeMap<String, (Wish, Key)>,
    /// Secrets that left the label's watch: deleted, or still there without the label.
    departures: Vec<String>,
    problem: logging::Once,
}

impl Imports {
    pub(super) fn watch(context: &Context) -> Self {
        let secrets = Kind::Secrets.within(&context.config.home);
        let import = context.config.keyring.import.as_ref();
        let queries = import.into_iter().flat_map(|import| {
            [
                (Source::Labelled, secrets.clone().labelled(label::KEY.to_owned())),
                (Source::Legacy, secrets.clone().named(&import.legacy_name)),
            ]
        });
        let watches = queries
            .clone()
            .map(|(source, query)| context.api.watch(query).map(move |change| (source, change)));
        Self {
            changes: stream::select_all(watches).boxed(),
            unlisted: queries.map(|(source, _)| source).collect(),
            order: import.map(|import| import.order).unwrap_or_default(),
            wishes: BTreeMap::new(),
            departures: Vec::new(),
            problem: logging::Once::default(),
        }
    }

    /// Until then a missing key may only be one that has not been read yet.
    pub fn are_listed(&self) -> bool {
        self.unlisted.is_empty()
    }

    pub async fn changed(&mut self) {
        let (source, change) = waiting::next(&mut self.changes).await;
        match change {
            Change::Listed(secrets) => {
                secrets.iter().for_each(|secret| self.note(secret, source));
                self.unlisted.retain(|other| *other != source);
                self.problem.report(None);
            }
            Change::Applied(secret) => self.note(&secret, source),
            Change::Deleted(secret)
                if source == Source::Labelled && !keyring::is_keyring(&secret) =>
            {
                self.departures.push(secret.name().to_owned());
            }
            Change::Deleted(_) => {}
            Change::Failed(error) => self.problem.report(Some(format!("--import-keys: {error}"))),
        }
    }

    pub(super) async fn look_up_departures(&mut self, context: &Context) -> Result<(), ApiError> {
        while let Some(name) = self.departures.last() {
            let query = Kind::Secrets.within(&context.config.home).named(name);
            if let Some(secret) = context.api.find(&query).await? {
                self.note(&secret, Source::Labelled);
            }
            self.departures.pop();
        }
        Ok(())
    }

    fn note(&mut self, secret: &Secret, source: Source) {
        if keyring::is_keyring(secret) {
            return;
        }
        let wish = match (secret.labels().get(label::KEY).map(String::as_str), source) {
            (Some(label::KEY_ACTIVE), _) | (None, Source::Legacy) => Wish::Enable,
            _ => Wish::Disable,
        };
        match Key::from_bitnami_secret(secret, self.order) {
            Ok(key) => drop(self.wishes.insert(secret.name().to_owned(), (wish, key))),
            Err(cause) => warn!(secret = secret.name(), "--import-keys skips a Secret: {cause}"),
        }
    }

    /// Does nothing until all are listed, lest an old key seal for a moment.
    pub fn apply(&self, keyring: &mut Keyring, now: Timestamp) {
        let wishes = self.wishes.values().filter(|_| self.are_listed());
        let last_word: BTreeMap<_, _> =
            itertools::Itertools::sorted_by_key(wishes, |(wish, _)| *wish)
                .map(|(wish, key)| (key.fingerprint(), (*wish, key)))
                .collect();
        for (wish, key) in last_word.values() {
            if *wish == Wish::Enable {
                keyring.insert((*key).clone());
            }
        }
        for (fingerprint, (wish, _)) in &last_word {
            keyring.set_enabled(fingerprint, *wish == Wish::Enable, now);
        }
    }

    /// Forgets the wishes, if the stored keyring grants them all.
    pub fn mark_stored(&mut self, stored: &Keyring) {
        let mut granted = stored.clone();
        self.apply(&mut granted, Timestamp::now());
        if self.are_listed() && granted.keys() == stored.keys() {
            for (secret, (_, key)) in std::mem::take(&mut self.wishes) {
                let state = stored.get(&key.fingerprint()).map(|key| stored.state(key));
                info!(secret, fingerprint = %key.fingerprint(), used = state.is_some_and(|s| s != keyring::KeyState::Disabled), "read a key Secret");
            }
        }
    }
}
