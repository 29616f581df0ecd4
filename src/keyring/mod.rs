//! All of a tenant's keys as one value that only grows, and the Secret that stores it.

mod backup;
mod bitnami;
#[cfg(test)]
pub mod examples;
mod format;
mod key;
mod renewal;
mod restoring;
mod settings;
#[cfg(test)]
mod tests;
mod trial_order;
mod wrapping;

use std::collections::BTreeMap;

pub use backup::{Carried, Retirement};
pub use bitnami::KeyOrder;
pub use format::{FormatError, StoredKeyring, is_keyring};
use itertools::Itertools;
use jiff::Timestamp;
pub use key::{Key, KeyState};
pub use renewal::{RenewalPolicy, RenewalReason};
pub use settings::KeySettings;
pub use trial_order::TrialOrder;
pub use wrapping::{WRAPPED_ITEM, is_wrapped};

use crate::crypto::{EnvelopeKind, Fingerprint, PrivateKey};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Keyring {
    keys: BTreeMap<Fingerprint, Key>,
    /// Tombstones, with the time of retirement. One wins every merge.
    retired: BTreeMap<Fingerprint, Timestamp>,
    /// Absent keys that a backup calls retired, where that could not be checked. Such a note keeps
    /// a key out of imports. It erases nothing, hides no loss, and goes when the key comes.
    noted: BTreeMap<Fingerprint, Timestamp>,
    /// One key of each kind seals. Stored rather than read off the clock, so that all replicas
    /// agree on it.
    sealing: BTreeMap<EnvelopeKind, Fingerprint>,
}

impl Keyring {
    /// Every key, disabled ones too, from the newest to the oldest.
    pub fn keys(&self) -> Vec<&Key> {
        let mut keys: Vec<_> = self.keys.values().collect();
        keys.sort_by_key(|key| std::cmp::Reverse(key.rank()));
        keys
    }

    pub fn get(&self, fingerprint: &Fingerprint) -> Option<&Key> {
        self.keys.get(fingerprint)
    }

    pub fn retired(&self) -> &BTreeMap<Fingerprint, Timestamp> {
        &self.retired
    }

    /// Whether the key is present or retired; if not, and it was once published, it is lost.
    pub fn accounts_for(&self, fingerprint: &Fingerprint) -> bool {
        self.keys.contains_key(fingerprint) || self.retired.contains_key(fingerprint)
    }

    pub fn has_kind(&self, kind: EnvelopeKind) -> bool {
        self.keys.values().any(|key| key.kind() == kind)
    }

    pub fn sealing_key(&self, kind: EnvelopeKind) -> Option<&Key> {
        self.keys.get(self.sealing.get(&kind)?)
    }

    /// RSA's comes first.
    pub fn sealing_keys(&self) -> impl Iterator<Item = &Key> {
        self.sealing.values().filter_map(|key| self.keys.get(key))
    }

    pub fn can_seal(&self) -> bool {
        self.sealing_keys().next().is_some()
    }

    /// The keys that open values, newest first. Expired and not yet active keys open too.
    pub fn opening_keys(&self) -> Vec<PrivateKey> {
        let enabled = self.keys().into_iter().filter(|key| key.is_enabled());
        enabled.map(|key| key.private_key().clone()).collect()
    }

    pub fn state(&self, key: &Key) -> KeyState {
        match self.sealing_key(key.kind()) {
            _ if !key.is_enabled() => KeyState::Disabled,
            Some(sealing) if sealing.fingerprint() == key.fingerprint() => KeyState::Sealing,
            Some(sealing) if sealing.rank() < key.rank() => KeyState::Pending,
            _ => KeyState::Opening,
        }
    }

    /// Adds a key that is neither present nor retired, and says whether it did.
    pub fn insert(&mut self, key: Key) -> bool {
        let is_new = !self.accounts_for(&key.fingerprint());
        if is_new {
            self.noted.remove(&key.fingerprint());
            self.keys.insert(key.fingerprint(), key);
        }
        is_new
    }

    /// Adds a fresh key that seals after `delay`, or at once if no other key of its kind can.
    /// From then on none of that kind that is here now seals, not even one that is still pending.
    pub fn renew(&mut self, mut key: Key, now: Timestamp, delay: std::time::Duration) {
        self.advance(now);
        let kind = key.kind();
        let at_once = delay.is_zero() || self.sealing_key(kind).is_none();
        key.activates_at = if at_once { now } else { later(now, delay) };
        // Our clock may be behind the one that dated the others.
        let tick = std::time::Duration::from_millis(1);
        let others = self.keys.values().filter(|other| other.kind() == kind);
        key.ranked_at = others.map(|other| later(other.ranked_at, tick)).fold(now, Ord::max);
        let fingerprint = key.fingerprint();
        if self.insert(key) && at_once {
            self.sealing.insert(kind, fingerprint);
        }
    }

    /// As [`Self::renew`] with no delay, for when the keys before it may have leaked.
    pub fn renew_urgently(&mut self, key: Key, now: Timestamp) {
        self.renew(Key { is_urgent: true, ..key }, now, std::time::Duration::ZERO);
    }

    /// The sealing key of this kind, then each older one that may stand in for it, newest first.
    pub fn line_of(&self, kind: EnvelopeKind) -> impl Iterator<Item = &Key> {
        let sealing = self.sealing_key(kind).map(Key::rank);
        let in_line = move |key: &&Key| key.kind() == kind && Some(key.rank()) <= sealing;
        self.keys()
            .into_iter()
            .filter(in_line)
            .take_while_inclusive(|key| !key.is_urgent)
            .filter(|key| key.is_enabled())
    }

    /// Erases a key for good. A fingerprint that is not present gets its tombstone too, which is
    /// how a lost key is given up. To retire the sealing key, [`Self::renew`] first.
    pub fn retire(&mut self, fingerprint: Fingerprint, now: Timestamp) {
        // The keys before it are no safer for its going.
        if let Some(gone) = self.keys.remove(&fingerprint).filter(|key| key.is_urgent) {
            let later = |key: &&mut Key| key.kind() == gone.kind() && key.rank() > gone.rank();
            if let Some(next) = self.keys.values_mut().filter(later).min_by_key(|key| key.rank()) {
                next.is_urgent = true;
            }
        }
        self.noted.remove(&fingerprint);
        self.retired.entry(fingerprint).or_insert(now);
        self.advance(now);
    }

    /// With all tombstones, but only these keys.
    pub fn only(&self, is_wanted: impl Fn(&Key) -> bool) -> Self {
        let mut rest = self.clone();
        rest.keys.retain(|_, key| is_wanted(key));
        rest.sealing = rest.latest_of(self.sealing.values().copied());
        rest
    }

    /// Adds a backup's keys. Its tombstones keep keys out, but erase none that is here.
    pub fn import(&mut self, backup: &Self, now: Timestamp) {
        for key in backup.keys() {
            self.insert(key.clone());
        }
        for (retired, at) in &backup.retired {
            if !self.keys.contains_key(retired) {
                self.noted.remove(retired);
                self.retired.entry(*retired).or_insert(*at);
            }
        }
        self.advance(now);
    }

    /// Stops or resumes the use of a key without erasing it.
    pub fn set_enabled(&mut self, fingerprint: &Fingerprint, enabled: bool, now: Timestamp) {
        if let Some(key) = self.keys.get_mut(fingerprint) {
            key.set_enabled(enabled, now);
        }
        self.advance(now);
    }

    /// The union. It is commutative and idempotent, and loses only retired keys.
    pub fn merge(&mut self, other: &Self) {
        for (fingerprint, at) in &other.retired {
            self.retired
                .entry(*fingerprint)
                .and_modify(|ours| *ours = (*ours).min(*at))
                .or_insert(*at);
        }
        for (fingerprint, key) in &other.keys {
            self.keys
                .entry(*fingerprint)
                .and_modify(|ours| ours.merge(key))
                .or_insert_with(|| key.clone());
        }
        self.keys.retain(|fingerprint, _| !self.retired.contains_key(fingerprint));
        for (fingerprint, at) in
            std::mem::take(&mut self.noted).into_iter().chain(other.noted.clone())
        {
            self.note_retirement(fingerprint, at);
        }
        self.sealing = self.latest_of(self.sealing.values().chain(other.sealing.values()).copied());
    }

    /// Moves each sealing key forward to the newest whose activation time has come.
    pub fn advance(&mut self, now: Timestamp) {
        let active = self.keys.values().filter(|key| key.activates_at <= now).map(Key::fingerprint);
        self.sealing = self.latest_of(active.chain(self.sealing.values().copied()));
        for kind in EnvelopeKind::ALL {
            let next_up = self.enabled(kind).min_by_key(|key| key.rank()).map(Key::fingerprint);
            if let Some(next_up) = next_up {
                self.sealing.entry(kind).or_insert(next_up);
            }
        }
    }

    /// Whether some kind has a key that could seal, and none that does.
    pub fn lacks_sealing_key(&self) -> bool {
        self.keys.values().any(|key| key.is_enabled() && self.sealing_key(key.kind()).is_none())
    }

    fn latest_of(
        &self,
        candidates: impl Iterator<Item = Fingerprint>,
    ) -> BTreeMap<EnvelopeKind, Fingerprint> {
        let keys = candidates.filter_map(|fingerprint| self.keys.get(&fingerprint));
        let oldest_first = keys.filter(|key| key.is_enabled()).sorted_by_key(|key| key.rank());
        oldest_first.map(|key| (key.kind(), key.fingerprint())).collect()
    }

    fn enabled(&self, kind: EnvelopeKind) -> impl Iterator<Item = &Key> {
        self.keys.values().filter(move |key| key.is_enabled() && key.kind() == kind)
    }
}

fn later(instant: Timestamp, by: std::time::Duration) -> Timestamp {
    instant.checked_add(by).unwrap_or(Timestamp::MAX)
}
