//! The keys as the rest of the process sees them.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};

use super::keeper::Event;
use crate::crypto::{Fingerprint, PrivateKey};
use crate::instance::{KeyHistory, KeyRecord};
use crate::keyring::Keyring;

#[derive(Clone, Debug, PartialEq)]
pub struct KeyView {
    /// Newest first, and only for the envelopes that are turned on. Each has been stored in the keyring's Secret.
    pub opening: Vec<PrivateKey>,
    pub live: BTreeSet<Fingerprint>,
    /// What to publish in home. It has no certificate while nothing can be sealed safely.
    pub record: KeyRecord,
    /// All that `record` takes into account.
    pub history: KeyHistory,
    /// None while the keyring cannot be read, or if the instance keeps no backup.
    pub to_back_up: Option<Arc<Keyring>>,
    /// Whether the keyring has a key that is safe to seal with, even if its envelope is turned off.
    /// In a rollout that changes the envelopes, only a ready replica gets to lead and make its key.
    pub is_ready: bool,
    /// False if the keyring could never be read, so that a missing key says nothing.
    pub has_been_read: bool,
}

/// How the other parts reach the keeper.
#[derive(Clone)]
pub struct KeyLink {
    /// None while there is no key, and no trouble to show either.
    pub views: watch::Receiver<Option<Arc<KeyView>>>,
    pub(super) news: mpsc::UnboundedSender<Event>,
}

impl KeyLink {
    /// Of a record that says more than the view's history does, or of a backup.
    pub fn tell(&self, event: Event) {
        // It fails only once the keeper has ended, and the process with it.
        let _ = self.news.send(event);
    }

    pub fn view(&self) -> Option<Arc<KeyView>> {
        self.views.borrow().clone()
    }
}
