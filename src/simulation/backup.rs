//! The backup outside home, which no rollback reaches, and the part of a leader that keeps it.

use std::collections::{BTreeSet, VecDeque};

use super::server::{Server, Slot};
use crate::api::Namespace;
use crate::controller::KeyView;
use crate::controller::archivist::{Duty, Shelved, decide};
use crate::controller::keeper::{Event, ReplicaRole};
use crate::crypto::Fingerprint;
use crate::instance::Listing;
use crate::keyring::{Key, Keyring};

pub fn offsite() -> Namespace {
    "offsite".parse().unwrap()
}

pub fn listing_of(keyring: &Keyring) -> Listing {
    let keys = keyring.keys().into_iter().map(Key::fingerprint).collect();
    Listing { keys, retired: keyring.retired().keys().copied().collect(), ..Listing::default() }
}

#[derive(Default)]
pub struct Archiving {
    seen: Option<Slot<Listing>>,
    /// With the version that it replaces.
    sent: Option<(Listing, u64)>,
    told: Option<BTreeSet<Fingerprint>>,
}

impl Archiving {
    /// Does one thing, if there is any to do.
    pub fn step(
        &mut self,
        view: Option<&KeyView>,
        inbox: &mut VecDeque<Event>,
        server: &mut Server,
    ) -> bool {
        if let Some((listing, version)) = self.sent.take() {
            if version == server.backup.version && !server.is_backup_blocked {
                server.backup.set(Some(listing));
            }
            return true;
        }
        let Some(seen) = self.seen.as_ref().filter(|it| it.version == server.backup.version) else {
            self.seen = Some(server.backup.clone());
            return true;
        };
        let wanted = view.and_then(|view| view.to_back_up.as_deref()).map(listing_of);
        let found = seen.value.clone().map(|it| Shelved { listing: Some(it), is_proven: true });
        let held = match wanted.map(|wanted| (decide(found.as_ref(), &wanted), wanted)) {
            Some((Duty::Rest, wanted)) => wanted.keys,
            Some((Duty::Write, wanted)) if !server.is_backup_blocked => {
                self.sent = Some((wanted, seen.version));
                return true;
            }
            _ => BTreeSet::new(),
        };
        if self.told.replace(held.clone()).as_ref() == Some(&held) {
            return false;
        }
        // The keeper hears of this and of its own election in either order.
        let overtakes = matches!(inbox.back(), Some(Event::RoleChanged(ReplicaRole::Leader)))
            && fastrand::bool();
        inbox.insert(inbox.len() - usize::from(overtakes), Event::BackedUp(offsite(), held));
        true
    }
}
