//! Which key to offer, where a key may seal only once every backup holds it.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::Namespace;
use crate::crypto::{EnvelopeKind, Fingerprint};
use crate::instance::{KeyHistory, KeyRecord};
use crate::keyring::{Key, Keyring};

pub struct Offering {
    /// Empty for an instance that keeps no backup.
    held: BTreeMap<Namespace, BTreeSet<Fingerprint>>,
    /// Values may be sealed with these already, so it helps nobody to hold them back. It is also
    /// how a follower learns that the leader has a key in every backup.
    once_offered: BTreeSet<Fingerprint>,
}

impl Offering {
    pub fn new(places: &[Namespace]) -> Self {
        let held = places.iter().map(|place| (place.clone(), BTreeSet::new())).collect();
        Self { held, once_offered: BTreeSet::new() }
    }

    pub fn backed_up(&mut self, place: &Namespace, keys: BTreeSet<Fingerprint>) {
        if let Some(held) = self.held.get_mut(place) {
            *held = keys;
        }
    }

    pub fn forget_backups(&mut self) {
        self.held.values_mut().for_each(BTreeSet::clear);
    }

    /// Only home's will do, since a developer can forge the others.
    pub fn absorb(&mut self, at_home: &KeyRecord) {
        self.once_offered.extend(at_home.offers());
    }

    /// The keyring's sealing key or, while that awaits its backup, the one on offer before it.
    pub fn choose<'a>(
        &self,
        kind: EnvelopeKind,
        keyring: &'a Keyring,
        history: &KeyHistory,
    ) -> Option<&'a Key> {
        let goes_on = |key: &&Key| {
            self.once_offered.contains(&key.fingerprint())
                && !history.is_replaced(key.fingerprint())
        };
        keyring
            .sealing_key(kind)
            .filter(|key| !self.holds_back(key))
            .or_else(|| keyring.line_of(kind).find(goes_on))
    }

    pub fn holds_back(&self, key: &Key) -> bool {
        let key = key.fingerprint();
        !self.once_offered.contains(&key) && self.held.values().any(|keys| !keys.contains(&key))
    }
}

#[test]
fn a_key_is_offered_once_all_backups_hold_it_and_until_then_only_its_predecessor() {
    use crate::keyring::examples::{id, key, keyring};
    let places = ["home", "vault"].map(|name| name.parse::<Namespace>().unwrap());
    let (usual, mut urgent) = (keyring(&[0, 1, 2], &[]), keyring(&[0, 1], &[]));
    urgent.renew_urgently(key(2), jiff::Timestamp::now());
    // The keyring, the keys that home's record has offered, how many backups hold key 2, and the choice.
    let cases = [
        (&usual, vec![], 1, None),
        (&usual, vec![], 2, Some(2)),
        (&usual, vec![0, 1], 1, Some(1)),
        (&usual, vec![0], 0, Some(0)),
        (&usual, vec![1, 2], 0, Some(2)),
        (&urgent, vec![1], 1, None),
        (&urgent, vec![1], 2, Some(2)),
        (&keyring(&[0, 2], &[1]), vec![0, 1], 0, None),
    ];
    for (index, (keyring, offered, holding, expected)) in cases.into_iter().enumerate() {
        let (mut offering, mut history) = (Offering::new(&places), KeyHistory::new(&places[0]));
        for number in offered {
            let opening = (0..=number).rev().map(id).collect();
            let record = KeyRecord {
                certificate: key(number).certificate().cloned(),
                opening,
                ..KeyRecord::default()
            };
            offering.absorb(&record);
            history.absorb(&places[0], &record);
        }
        places.iter().take(holding).for_each(|place| offering.backed_up(place, [id(2)].into()));
        let chosen = offering.choose(EnvelopeKind::Rsa, keyring, &history);
        assert_eq!(chosen.map(Key::fingerprint), expected.map(id), "case {index}");
    }
}
