//! The keys as the rest of the process sees them.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};

use crate::api::Namespace;
use crate::crypto::{Fingerprint, PrivateKey};
use crate::instance::{KeyHistory, KeyRecord};

#[derive(Clone, Debug, PartialEq)]
pub struct KeyView {
    /// Newest first, and only for the envelopes that are turned on. Each has been stored in the keyring's Secret.
    pub opening: Vec<PrivateKey>,
    pub live: BTreeSet<Fingerprint>,
    /// What to publish in home. It has no certificate while nothing can be sealed safely.
    pub record: KeyRecord,
    /// All that `record` takes into account.
    pub history: KeyHistory,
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
    /// For a record that says more than the view's history does.
    pub records: mpsc::UnboundedSender<(Namespace, KeyRecord)>,
}

impl KeyLink {
    pub fn view(&self) -> Option<Arc<KeyView>> {
        self.views.borrow().clone()
    }
}
