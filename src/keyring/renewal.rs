//! When a keyring needs a new key.

use std::time::Duration;

use jiff::Timestamp;

use super::{Key, KeyState, Keyring};
use crate::crypto::EnvelopeKind;

#[derive(Clone, Copy, Debug, Default)]
pub struct RenewalPolicy {
    /// Zero turns scheduled renewal off.
    pub period: Duration,
    /// Renew if the newest key was made before this.
    pub cutoff: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RenewalReason {
    NoKey,
    Scheduled,
    Cutoff,
    Requested,
}

impl RenewalReason {
    pub fn describe(self) -> &'static str {
        match self {
            Self::NoKey => "the keyring had no usable key",
            Self::Scheduled => "the newest key was older than --key-renew-period",
            Self::Cutoff => "the newest key was older than --key-cutoff-time",
            Self::Requested => "SIGUSR1 asked for it",
        }
    }
}

impl Keyring {
    /// When the newest enabled key was made. A pending key counts, or it would be renewed again.
    pub fn newest_key_made_at(&self, kind: EnvelopeKind) -> Option<Timestamp> {
        self.enabled(kind).map(Key::made_at).max()
    }

    /// When the next key of this kind is due, and why.
    pub fn next_renewal(
        &self,
        kind: EnvelopeKind,
        policy: &RenewalPolicy,
    ) -> Option<(Timestamp, RenewalReason)> {
        let Some(made_at) = self.newest_key_made_at(kind) else {
            return Some((Timestamp::MIN, RenewalReason::NoKey));
        };
        let scheduled = (!policy.period.is_zero())
            .then(|| (super::later(made_at, policy.period), RenewalReason::Scheduled));
        let cutoff = policy.cutoff.filter(|at| made_at < *at).map(|at| (at, RenewalReason::Cutoff));
        scheduled.into_iter().chain(cutoff).min_by_key(|(at, _)| *at)
    }

    /// When the next pending key begins to seal.
    pub fn next_activation(&self) -> Option<Timestamp> {
        let pending = self.keys.values().filter(|key| self.state(key) == KeyState::Pending);
        pending.map(Key::activates_at).min()
    }
}
