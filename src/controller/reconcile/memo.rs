//! An outcome together with what it depended on, so that it is not worked out twice.

use std::collections::BTreeSet;

use super::outcome::{Failure, Outcome};
use crate::api::{SealedSecret, SecretVersion};
use crate::crypto::Fingerprint;
use crate::sealing::{Miss, UnsealError};

/// What is known of an object's Secret.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Absent,
    At(SecretVersion),
    /// Secrets are not watched.
    Unknown,
}

impl Seen {
    pub fn version(self) -> Option<SecretVersion> {
        match self {
            Self::At(version) => Some(version),
            Self::Absent | Self::Unknown => None,
        }
    }
}

/// Valid for one digest of inputs.
#[derive(Clone, Debug)]
pub struct Memo {
    pub outcome: Outcome,
    /// The keys that opened the values.
    pub keys: Vec<Fingerprint>,
    /// None if the outcome is the same whatever the Secret is.
    pub secret: Option<Seen>,
}

impl Memo {
    /// What an earlier process left in the status, if it had the same inputs.
    pub fn from_receipt(sealed: &SealedSecret, inputs: &str) -> Option<Self> {
        let receipt = sealed.status.receipt().filter(|receipt| receipt.inputs == inputs)?;
        Some(Self {
            keys: receipt.keys.iter().map(|text| text.parse().ok()).collect::<Option<_>>()?,
            secret: Some(Seen::At(receipt.secret.clone())),
            outcome: Outcome::Unsealed(receipt),
        })
    }

    pub fn awaiting_owner() -> Self {
        let outcome = Outcome::Failed(Failure::AwaitingOwner);
        Self { outcome, keys: Vec::new(), secret: Some(Seen::Absent) }
    }

    pub fn holds(&self, secret: &Seen, live_keys: &BTreeSet<Fingerprint>) -> bool {
        self.secret.as_ref().is_none_or(|then| {
            then == secret || (*then == Seen::Absent && *secret == Seen::Unknown)
        }) && self.keys.iter().all(|key| live_keys.contains(key))
            && self.miss().is_none_or(|miss| miss.has_tried(live_keys))
    }

    /// Whether the values opened, with keys that we still have.
    pub fn has_opened(&self, live_keys: &BTreeSet<Fingerprint>) -> bool {
        self.outcome.has_opened() && self.keys.iter().all(|key| live_keys.contains(key))
    }

    pub(super) fn miss(&self) -> Option<&Miss> {
        match &self.outcome {
            Outcome::Failed(
                Failure::Unseal(UnsealError::NoKey(miss))
                | Failure::KeyLost(UnsealError::NoKey(miss)),
            ) => Some(miss),
            _ => None,
        }
    }
}
