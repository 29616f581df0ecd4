//! The one rule for lost keys. An instance's records say which keys it has published and retired.
//! Any of them, and the keyring, can be lost or rolled back, so whatever one of them says counts.
//!
//! A developer can forge the record in their namespace. So this can withhold a certificate and
//! raise an alarm, but nothing here erases a key or stops one from opening values.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::published::KeyRecord;
use crate::api::Namespace;
use crate::crypto::{EnvelopeKind, Fingerprint};
use crate::keyring::{Key, KeyState, Keyring};

/// Limits on the keys that only namespaces other than home vouch for, so that forged records
/// cannot grow ours past the size of a ConfigMap. A keyring holds about 300 RSA keys at most.
const MAX_FROM_ONE_NAMESPACE: usize = 512;
const MAX_FROM_ALL_NAMESPACES: usize = 2048;

/// Keys, each with the namespace whose record first told of it.
pub type KeyOrigins = BTreeMap<Fingerprint, Namespace>;

/// The union of records. It only grows.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyHistory {
    home: Namespace,
    published: KeyOrigins,
    retired: KeyOrigins,
    replaced: BTreeSet<Fingerprint>,
}

impl KeyHistory {
    pub fn new(home: &Namespace) -> Self {
        let (published, retired, replaced) = Default::default();
        Self { home: home.clone(), published, retired, replaced }
    }

    /// Takes in the record that was found in `namespace`. Give it home's first.
    pub fn absorb(&mut self, namespace: &Namespace, record: &KeyRecord) {
        let is_home = *namespace == self.home;
        let mut room = if is_home { usize::MAX } else { self.room_for(namespace) };
        let mut note = |list: &mut KeyOrigins, key: &Fingerprint| {
            if room > 0 && !list.contains_key(key) {
                let origin = record.reported_in.get(key).filter(|_| is_home);
                list.insert(*key, origin.unwrap_or(namespace).clone());
                room -= 1;
            }
        };
        record.listed_keys().for_each(|key| note(&mut self.published, key));
        record.retired.iter().for_each(|key| note(&mut self.retired, key));
        let replaced = record.replaced_keys().into_iter();
        self.replaced.extend(replaced.filter(|key| self.published.contains_key(key)));
    }

    /// Takes in a state of the keyring, since any key that was stored may have been used.
    pub fn absorb_keyring(&mut self, keyring: &Keyring) {
        for key in keyring.keys() {
            self.published.entry(key.fingerprint()).or_insert_with(|| self.home.clone());
        }
        for key in keyring.retired().keys() {
            self.retired.entry(*key).or_insert_with(|| self.home.clone());
        }
    }

    /// Whether overwriting this record would forget nothing.
    pub fn covers(&self, namespace: &Namespace, record: &KeyRecord) -> bool {
        let mut union = self.clone();
        union.absorb(namespace, record);
        union == *self
    }

    /// Keys that were published, and that `stored` neither has nor has retired. A record's word
    /// that one was retired does not do, or a forged one could silence the alarm.
    pub fn lost(&self, stored: &Keyring) -> KeyOrigins {
        only(&self.published, |key| !stored.accounts_for(key))
    }

    /// Keys that were retired, and that `keyring` has again.
    pub fn revived(&self, keyring: &Keyring) -> KeyOrigins {
        only(&self.retired, |key| keyring.get(key).is_some())
    }

    /// No older key stands in for a lost one: it may have been replaced because it leaked. A
    /// fingerprint does not tell a key's kind, so any loss counts against both kinds.
    pub fn may_offer(&self, key: Fingerprint, stored: &Keyring) -> bool {
        stored.get(&key).is_some()
            && !self.retired.contains_key(&key)
            && (!self.replaced.contains(&key) || self.lost(stored).is_empty())
    }

    /// Whether a newer key has been offered in its place.
    pub fn is_replaced(&self, key: Fingerprint) -> bool {
        self.replaced.contains(&key)
    }

    /// The kinds of which a new key must come with the retirement of `doomed`: that one seals, or is
    /// lost and all that keeps a replaced key from sealing again. The last key of a kind that is not
    /// `kept` needs none, which is how a keyring gets rid of that kind.
    pub fn successors(
        &self,
        doomed: Fingerprint,
        stored: &Keyring,
        kept: &[EnvelopeKind],
    ) -> Vec<EnvelopeKind> {
        let needs_one = |sealing: &&Key| {
            if sealing.fingerprint() != doomed {
                return self.replaced.contains(&sealing.fingerprint())
                    && !stored.accounts_for(&doomed);
            }
            let of_its_kind =
                stored.keys().iter().filter(|key| key.kind() == sealing.kind()).count();
            kept.contains(&sealing.kind()) || of_its_kind > 1 || stored.sealing_keys().count() == 1
        };
        stored.sealing_keys().filter(needs_one).map(Key::kind).collect()
    }

    /// Home's record for a controller that has the keys of `known`, while a restart would find
    /// those of `stored`. It lists every key, and offers those of `sealing` that are safe.
    pub fn record<'a>(
        &self,
        known: &Keyring,
        stored: &Keyring,
        sealing: impl Iterator<Item = &'a Key>,
    ) -> KeyRecord {
        let sealing = sealing.collect_vec();
        let offered = |kind| {
            let sealing = sealing.iter().copied().find(|key| key.kind() == kind);
            sealing.filter(|key| self.may_offer(key.fingerprint(), stored))
        };
        let lost = self.lost(stored);
        // These too, or a restart would take a forger's entries for home's, and make room for more.
        let unconfirmed = only(&self.retired, |key| !stored.retired().contains_key(key));
        let enabled = known.keys().into_iter().filter(|key| key.is_enabled());
        let enabled = enabled.sorted_by_key(|key| key.kind() != EnvelopeKind::Age);
        let recipient =
            offered(EnvelopeKind::Age).and_then(|key| key.private_key().age_recipient());
        let mut record = KeyRecord {
            certificate: offered(EnvelopeKind::Rsa).and_then(Key::certificate).cloned(),
            recipient: recipient.cloned(),
            opening: enabled.map(Key::fingerprint).collect(),
            lost: lost.keys().copied().collect(),
            retired: self.retired.keys().copied().collect(),
            replaced: None,
            reported_in: lost
                .into_iter()
                .chain(unconfirmed)
                .filter(|(_, by)| *by != self.home)
                .collect(),
        };
        let has_age = known.has_kind(EnvelopeKind::Age);
        if record.certificate.is_none() || !record.lost.is_empty() || has_age {
            let is_older_age_key = |key: &Key| {
                key.kind() == EnvelopeKind::Age
                    && known.state(key) == KeyState::Opening
                    && !sealing.contains(&key)
            };
            let listed = record.listed_keys().filter(|key| {
                self.replaced.contains(key) || known.get(key).is_some_and(is_older_age_key)
            });
            record.replaced = Some(listed.copied().collect());
            // With what the offers imply, so that reading it back tells nothing new.
            record.replaced = Some(record.replaced_keys());
        }
        record
    }

    fn room_for(&self, namespace: &Namespace) -> usize {
        let witnesses = || self.published.values().chain(self.retired.values());
        let from_there = witnesses().filter(|witness| *witness == namespace).count();
        let from_all = witnesses().filter(|witness| **witness != self.home).count();
        MAX_FROM_ONE_NAMESPACE
            .saturating_sub(from_there)
            .min(MAX_FROM_ALL_NAMESPACES.saturating_sub(from_all))
    }
}

fn only(keys: &KeyOrigins, is_wanted: impl Fn(&Fingerprint) -> bool) -> KeyOrigins {
    keys.iter().filter(|(key, _)| is_wanted(key)).map(|(key, by)| (*key, by.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::crypto::EnvelopeKind::{Age, Rsa};
    use crate::instance::Published;
    use crate::keyring::examples::{AGE, id, key, keyring};

    fn namespace(name: &str) -> Namespace {
        name.parse().unwrap()
    }

    /// What a controller publishes that has seen only this keyring.
    fn record_of(keyring: &Keyring) -> KeyRecord {
        let mut history = KeyHistory::new(&namespace("home"));
        history.absorb_keyring(keyring);
        history.record(keyring, keyring, keyring.sealing_keys())
    }

    fn verdict(home: &KeyRecord, dev: &KeyRecord, stored: &Keyring) -> KeyRecord {
        let mut history = KeyHistory::new(&namespace("home"));
        history.absorb(&namespace("home"), home);
        history.absorb_keyring(stored);
        history.absorb(&namespace("dev"), dev);
        history.record(stored, stored, stored.sealing_keys())
    }

    #[test]
    fn a_record_anywhere_decides_what_is_lost_and_what_may_seal() {
        let mut pending = keyring(&[0], &[]);
        pending.renew(key(1), jiff::Timestamp::now(), std::time::Duration::from_hours(1));
        let first_release_withheld =
            KeyRecord { opening: vec![id(0)], lost: [id(1)].into(), ..KeyRecord::default() };
        let (renewed, retired) =
            (record_of(&keyring(&[0, 1], &[])), record_of(&keyring(&[1], &[0])));
        let cases = [
            ("nothing is wrong", &renewed, keyring(&[0, 1], &[]), Some(1), vec![]),
            ("a renewal is undone", &renewed, keyring(&[0], &[]), None, vec![1]),
            (
                "and no certificate tells",
                &renewed.without_offers(),
                keyring(&[0], &[]),
                None,
                vec![1],
            ),
            (
                "and the first release saw it",
                &first_release_withheld,
                keyring(&[0], &[]),
                None,
                vec![1],
            ),
            ("then renewed", &renewed, keyring(&[0, 2], &[]), Some(2), vec![1]),
            ("then given up", &renewed, keyring(&[0], &[1]), Some(0), vec![]),
            ("an older key is lost", &renewed, keyring(&[1], &[]), Some(1), vec![0]),
            ("a pending key is lost", &record_of(&pending), keyring(&[0], &[]), Some(0), vec![1]),
            ("a retirement is undone", &retired, keyring(&[0], &[]), None, vec![1]),
            ("and its successor given up", &retired, keyring(&[0], &[1]), None, vec![]),
            ("the keyring is gone", &renewed, keyring(&[], &[]), None, vec![0, 1]),
        ];
        let none = KeyRecord::default();
        for (story, record, stored, offered, lost) in cases {
            let expected = (offered.map(id), lost.into_iter().map(id).collect());
            let (by_home, by_dev) =
                (verdict(record, &none, &stored), verdict(&none, record, &stored));
            // A restart that finds only what was published comes to the same verdict.
            let restarted = verdict(&by_dev, &none, &stored);
            assert_eq!(restarted, by_dev, "{story}");
            assert!(by_dev.lost.iter().all(|key| by_dev.reported_in[key] == namespace("dev")));
            for found in [by_home, by_dev] {
                assert_eq!((found.offered(Rsa), found.lost), expected, "{story}");
            }
        }
    }

    #[test]
    fn each_kind_of_key_is_withheld_for_its_own_loss() {
        const A0: usize = AGE;
        const A1: usize = AGE + 1;
        let renewed = record_of(&keyring(&[0, 1, A0, A1], &[]));
        // What the first release leaves of a record while it cannot read the keyring.
        let rolled_back =
            KeyRecord { lost: renewed.opening.iter().copied().collect(), ..KeyRecord::default() };
        for (record, present, offered, lost) in [
            (&renewed, &[0, 1, A0, A1][..], &[1, A1][..], &[][..]),
            (&renewed, &[0, 1, A0], &[1], &[A1]),
            (&renewed, &[0, A0, A1], &[A1], &[1]),
            (&renewed, &[0, A0], &[], &[1, A1]),
            (&renewed, &[1, A1], &[1, A1], &[0, A0]),
            (&renewed, &[0, 1], &[1], &[A0, A1]),
            (&rolled_back, &[0, 1, A0, A1], &[1, A1], &[]),
            (&rolled_back, &[0, 1], &[1], &[A0, A1]),
        ] {
            let (stored, none) = (keyring(present, &[]), KeyRecord::default());
            let found = verdict(&none, record, &stored);
            assert_eq!(found.offers(), offered.iter().map(|n| id(*n)).collect_vec(), "{present:?}");
            assert_eq!(found.lost, lost.iter().map(|n| id(*n)).collect(), "{present:?}");
            assert_eq!(verdict(&found, &none, &stored).offers(), found.offers(), "{present:?}");
        }
    }

    #[test]
    fn only_the_last_key_of_a_kind_that_is_turned_off_goes_without_a_successor() {
        let history = KeyHistory::new(&namespace("home"));
        for (doomed, present, kept, successors) in [
            (AGE, &[0, AGE][..], &[Rsa, Age][..], &[Age][..]),
            (AGE, &[0, AGE], &[Rsa], &[]),
            (AGE + 1, &[0, AGE, AGE + 1], &[Rsa], &[Age]),
            (AGE, &[AGE], &[Rsa], &[Age]),
            (0, &[0, AGE], &[Age], &[]),
        ] {
            assert_eq!(history.successors(id(doomed), &keyring(present, &[]), kept), successors);
        }
    }

    #[test]
    fn a_forged_retirement_silences_no_alarm() {
        let forged = KeyRecord { retired: [id(1)].into(), ..KeyRecord::default() };
        let found = verdict(&record_of(&keyring(&[0, 1], &[])), &forged, &keyring(&[0], &[]));
        assert_eq!((found.offered(Rsa), found.lost), (None, [id(1)].into()));
    }

    #[test]
    fn giving_up_a_lost_key_makes_a_successor_only_if_a_replaced_one_would_seal() {
        let mut history = KeyHistory::new(&namespace("home"));
        history.absorb(&namespace("home"), &record_of(&keyring(&[0, 1], &[])));
        for (doomed, present, is_needed) in
            [(1, &[0][..], true), (0, &[1], false), (0, &[0, 1], false), (1, &[0, 1], true)]
        {
            let kinds = history.successors(id(doomed), &keyring(present, &[]), &[Rsa]);
            assert_eq!(kinds == [Rsa], is_needed);
        }
    }

    #[test]
    fn a_restart_gives_a_forger_no_more_room() {
        let (stored, mut at_home) = (keyring(&[0], &[]), KeyRecord::default());
        for restart in 0..3 {
            let invented =
                |n| Fingerprint::from_hex(&format!("{:064x}", restart * 1000 + n)).unwrap();
            let forged =
                KeyRecord { retired: (0..1000).map(invented).collect(), ..KeyRecord::default() };
            at_home = verdict(&at_home, &forged, &stored);
            assert_eq!(at_home.retired.len(), MAX_FROM_ONE_NAMESPACE);
        }
    }

    #[test]
    fn forged_records_cannot_fill_a_config_map() {
        let mut history = KeyHistory::new(&namespace("home"));
        for forger in 0..8 {
            let invented =
                |n| Fingerprint::from_hex(&format!("{:064x}", forger * 1000 + n)).unwrap();
            let opening = (0..1000).map(invented).collect();
            let forged = KeyRecord { opening, ..KeyRecord::default() };
            let there = namespace(&format!("{forger:063}"));
            history.absorb(&there, &forged);
            assert!(history.covers(&there, &forged));
        }
        let keys = history.record(&Keyring::default(), &Keyring::default(), std::iter::empty());
        let entries = Published { keys, ..Published::default() }.entries();
        assert!(entries.values().map(String::len).sum::<usize>() < 1 << 19);
    }
}
