//! What must hold at every step, and what once the accidents stop. The checks of a single write are
//! beside that write.

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;

use super::World;
use super::backup::listing_of;
use super::server::{HOME, NAMESPACES};
use crate::crypto::{EnvelopeKind, Fingerprint};
use crate::instance::KeyRecord;
use crate::keyring::{Key, Keyring};

impl World {
    pub fn check_replicas(&mut self) {
        let server = &mut self.server;
        for replica in self.replicas.iter_mut().flatten() {
            replica
                .retired_on_record
                .retain(|key| server.reachable_records().any(|(_, it)| it.retired.contains(key)));
            replica.has_had_traces = replica.has_had_traces && server.has_traces_of_keys();
            let offers = replica.keeper.view().map(|view| view.record.offers()).unwrap_or_default();
            assert!(
                offers.iter().all(|key| !replica.retired_on_record.contains(key)),
                "a retired key is offered"
            );
            server.ever_offered.extend(offers);
        }
        // So every replica could be killed, and home deleted, at this instant.
        let is_held = |key| server.backup.value.as_ref().is_some_and(|it| it.keys.contains(key));
        assert!(
            !server.keeps_backup
                || server.ever_offered.difference(&server.ever_retired).all(is_held),
            "the backup lacks a key that was offered"
        );
    }

    pub fn settle_and_check(&mut self) {
        let records =
            (0..NAMESPACES).filter_map(|place| self.server.record(place)).cloned().collect_vec();
        let tombstones =
            self.server.keyring.value.iter().flat_map(|keyring| keyring.retired().keys());
        let retired: BTreeSet<_> =
            records.iter().flat_map(|it| &it.retired).chain(tombstones).copied().collect();
        let in_memory =
            self.replicas.iter().flatten().flat_map(|replica| replica.keeper.known().keys());
        let in_memory = in_memory.map(Key::fingerprint).collect_vec();

        if self.leader.is_none() {
            self.start(0);
            self.elect(0);
        }
        for place in 0..NAMESPACES {
            if self.server.is_unreachable[place] {
                self.server.toggle_reach(place);
            }
        }
        self.server.is_backup_blocked = false;
        if self.server.is_keyring_forbidden {
            self.settle();
            assert!(
                EnvelopeKind::ALL
                    .into_iter()
                    .all(|kind| self.offers(kind).all(|key| key.is_none())),
                "a controller that is blind offers a key"
            );
            self.server.toggle_keyring_rights();
        }
        self.settle();

        let keyring = self.server.keyring.value.clone().unwrap_or_default();
        let at_home = self.server.record(HOME).cloned().unwrap_or_default();
        assert!(
            in_memory.iter().all(|key| keyring.accounts_for(key)),
            "a key was not written back"
        );
        for key in records.iter().flat_map(KeyRecord::listed_keys) {
            let opens = keyring.get(key).is_some() && at_home.opening.contains(key);
            let is_retired = keyring.retired().contains_key(key);
            assert!(opens || is_retired || at_home.lost.contains(key), "{key} was lost in silence");
        }
        for kind in EnvelopeKind::ALL {
            self.check_offer(kind, &keyring, &records, &retired);
        }
    }

    /// `records` and `retired` are from before the accidents stopped.
    fn check_offer(
        &self,
        kind: EnvelopeKind,
        keyring: &Keyring,
        records: &[KeyRecord],
        retired: &BTreeSet<Fingerprint>,
    ) {
        let at_home = self.server.record(HOME).cloned().unwrap_or_default();
        // A follower may remember a record that has since been rolled back, and then offers nothing.
        assert!(
            self.offers(kind).flatten().all(|key| Some(key) == at_home.offered(kind)),
            "offers differ"
        );
        assert!(
            (0..NAMESPACES).map(|place| self.server.record(place)?.offered(kind)).all_equal(),
            "records differ"
        );
        let backup = self.server.backup.value.as_ref();
        let is_backup_stuck = backup.is_some_and(|it| !it.lost_to(&listing_of(keyring)).is_empty());
        let sealing = keyring.sealing_key(kind).map(Key::fingerprint);
        let Some(offered) = at_home.offered(kind) else {
            let has_cause = !self.server.envelopes.contains(&kind)
                || !at_home.lost.is_empty()
                || is_backup_stuck
                || sealing.is_none_or(|key| at_home.retired.contains(&key));
            return assert!(has_cause, "a good key is withheld");
        };
        assert!(Some(offered) == sealing || is_backup_stuck, "a new key waits for no reason");
        assert!(!retired.contains(&offered), "a retired key seals again");
        assert!(self.server.envelopes.contains(&kind), "an envelope that is turned off is offered");
        for record in records {
            let older = record.opening.iter().skip_while(|key| Some(**key) != record.offered(kind));
            let was_replaced = older.skip(1).contains(&offered);
            assert!(
                !was_replaced
                    || record.offered(kind).is_none_or(|key| !at_home.lost.contains(&key)),
                "an older key stands in for a lost one"
            );
        }
    }

    fn settle(&mut self) {
        for _ in 0..3 {
            self.run_until_idle();
            self.pass(Duration::from_secs(11));
        }
        self.run_until_idle();
    }

    /// By each record, and by each replica over HTTP.
    fn offers(&self, kind: EnvelopeKind) -> impl Iterator<Item = Option<Fingerprint>> {
        let views =
            self.replicas.iter().flatten().map(|it| it.keeper.view().map(|view| &view.record));
        let records = (0..NAMESPACES).map(|place| self.server.record(place));
        views.chain(records).map(move |record| record?.offered(kind))
    }
}
