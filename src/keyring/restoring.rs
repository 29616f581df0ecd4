//! Taking in a backup that anybody could have made, since its recipient is public.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Key, Keyring};
use crate::crypto::{Fingerprint, KeyError};

impl Keyring {
    /// Adds `key` so that it only opens, and says whether it was new. Its dates are not believed,
    /// or it could outrank every later key and put off renewal for ever.
    ///
    /// [`Self::renew_urgently`] must follow before the keyring is stored.
    pub fn insert_unproven(&mut self, key: &Key, now: Timestamp) -> Result<bool, KeyError> {
        let mut key = key.clone();
        if key.made_at() > now {
            key.certificate = Key::without_certificate(key.private_key.clone())?.certificate;
        }
        (key.activates_at, key.ranked_at) = (key.activates_at.min(now), key.ranked_at.min(now));
        Ok(self.insert(Key { is_urgent: false, ..key }))
    }

    pub fn noted_retirements(&self) -> &BTreeMap<Fingerprint, Timestamp> {
        &self.noted
    }

    /// Does nothing for a key that is present or retired.
    pub fn note_retirement(&mut self, key: Fingerprint, at: Timestamp) {
        if !self.accounts_for(&key) {
            self.noted.entry(key).and_modify(|ours| *ours = at.min(*ours)).or_insert(at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::crypto::EnvelopeKind::Rsa;
    use crate::keyring::StoredKeyring;
    use crate::keyring::examples::{id, key, keyring};

    #[test]
    fn a_planted_key_never_seals_whatever_its_dates() {
        let (mut ours, now) = (keyring(&[0], &[]), Timestamp::now());
        let planted = Key { ranked_at: Timestamp::MAX, activates_at: Timestamp::MAX, ..key(1) };
        assert_eq!(ours.insert_unproven(&planted, now), Ok(true));
        ours.renew_urgently(key(2), now);
        ours.advance(Timestamp::MAX);
        assert_eq!(Vec::from_iter(ours.line_of(Rsa).map(Key::fingerprint)), [id(2)]);
        assert!(ours.opening_keys().contains(planted.private_key()));
    }

    #[test]
    fn an_emergency_outlasts_its_key_an_export_and_the_first_releases_rewrite() {
        let (mut ours, now) = (keyring(&[0], &[]), Timestamp::now());
        ours.renew_urgently(key(1), now);
        ours.renew(key(2), now, std::time::Duration::ZERO);
        ours.retire(id(1), now);
        assert_eq!(Vec::from_iter(ours.line_of(Rsa).map(Key::fingerprint)), [id(2)]);

        let exported = ours.to_backup().unwrap();
        let urgent = exported.iter().map(|secret| key(3).timed_by(secret).is_urgent);
        assert_eq!(Vec::from_iter(urgent), [true, false]);
        let stored = StoredKeyring::absent("a", "b").with(&ours).unwrap();
        assert!(
            stored.data.values().all(|it| !String::from_utf8_lossy(it.expose()).contains("urgent"))
        );
        assert_eq!(StoredKeyring::read(stored).unwrap().keyring, ours);
    }

    #[test]
    fn a_noted_retirement_is_stored_and_gives_way_to_the_key() {
        let mut ours = keyring(&[0], &[]);
        [0, 1]
            .into_iter()
            .for_each(|number| ours.note_retirement(id(number), Timestamp::UNIX_EPOCH));
        let stored =
            StoredKeyring::read(StoredKeyring::absent("a", "b").with(&ours).unwrap()).unwrap();
        assert_eq!(Vec::from_iter(stored.keyring.noted_retirements().keys()), [&id(1)]);
        assert!(!stored.keyring.accounts_for(&id(1)));

        ours.merge(&keyring(&[1], &[]));
        let stored = StoredKeyring::read(stored.with(&ours).unwrap()).unwrap();
        assert!(
            stored.keyring.noted_retirements().is_empty() && stored.keyring.get(&id(1)).is_some()
        );
    }
}
