//! What the key Secrets of Bitnami's controller ask of the keyring.

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::Timestamp;
use tracing::info;

use crate::keyring::{Key, Keyring};

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Labelled,
    /// The one that early releases named as `--key-prefix`, with no label.
    Legacy,
}

/// In the order in which they are applied, so that of two Secrets with one key, "disabled" wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum KeyUse {
    Enabled,
    Disabled,
}

pub struct KeySecret {
    pub name: String,
    pub key: Key,
    pub usage: KeyUse,
}

pub struct ImportEvent {
    pub secrets: Vec<KeySecret>,
    /// Set if these are all that this source has.
    pub completes: Option<Source>,
}

pub struct Imported {
    unlisted: Vec<Source>,
    /// By name. Each is applied once, so instances that disagree do not fight over a key.
    pending: BTreeMap<String, KeySecret>,
}

impl Imported {
    pub fn new(imports_keys: bool) -> Self {
        let sources = [Source::Labelled, Source::Legacy].into_iter().filter(|_| imports_keys);
        Self { unlisted: sources.collect(), pending: BTreeMap::new() }
    }

    /// Until then a missing key may only be one that has not been read yet.
    pub fn are_listed(&self) -> bool {
        self.unlisted.is_empty()
    }

    pub fn take(&mut self, ImportEvent { secrets, completes }: ImportEvent) {
        self.pending.extend(secrets.into_iter().map(|secret| (secret.name.clone(), secret)));
        self.unlisted.retain(|source| Some(*source) != completes);
    }

    /// Does nothing until all are listed, lest an old key seal for a moment.
    pub fn apply(&self, keyring: &mut Keyring, now: Timestamp) {
        let secrets = self.pending.values().filter(|_| self.are_listed());
        let last_word: BTreeMap<_, _> =
            secrets.sorted_by_key(|it| it.usage).map(|it| (it.key.fingerprint(), it)).collect();
        for secret in last_word.values().filter(|secret| secret.usage == KeyUse::Enabled) {
            keyring.insert(secret.key.clone());
        }
        for (fingerprint, secret) in &last_word {
            keyring.set_enabled(fingerprint, secret.usage == KeyUse::Enabled, now);
        }
    }

    /// Call it when `stored` has all that [`Self::apply`] would add.
    pub fn forget(&mut self, stored: &Keyring) {
        let is_applied = self.are_listed();
        for (secret, KeySecret { key, .. }) in self.pending.extract_if(.., |_, _| is_applied) {
            let used = stored.get(&key.fingerprint()).is_some_and(Key::is_enabled);
            info!(secret, fingerprint = %key.fingerprint(), used, "read a key Secret");
        }
    }
}
