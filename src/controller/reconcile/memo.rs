//! An outcome together with what it depended on, so that it is not worked out twice.

use std::collections::{BTreeMap, BTreeSet};

use super::outcome::{Failure, Outcome};
use super::policy::Policy;
use crate::api::{SealedSecret, SecretVersion, annotation};
use crate::crypto::{self, Fingerprint};
use crate::sealing::{Miss, UnsealError};
use crate::template::RENDERER_VERSION;

/// What is known of an object's Secret.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Absent,
    At(SecretVersion),
    /// Secrets are not watched.
    Unknown,
}

/// Valid for one digest of inputs.
#[derive(Clone, Debug)]
pub struct Memo {
    pub outcome: Outcome,
    /// The keys that opened the values.
    pub(super) keys: Vec<Fingerprint>,
    /// None if the attempt ended before the Secret mattered.
    pub(super) secret: Option<Seen>,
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

    pub fn holds(&self, secret: &Seen, live_keys: &BTreeSet<Fingerprint>) -> bool {
        self.secret.as_ref().is_none_or(|then| {
            then == secret || (*then == Seen::Absent && *secret == Seen::Unknown)
        }) && self.keys.iter().all(|key| live_keys.contains(key))
            && self.miss().is_none_or(|miss| miss.has_tried(live_keys))
    }

    pub(super) fn miss(&self) -> Option<&Miss> {
        match &self.outcome {
            Outcome::Failed(Failure::Unseal(UnsealError::NoKey(miss))) => Some(miss),
            _ => None,
        }
    }
}

/// Covers all but the keys and the live Secret that decides an outcome. It is made from
/// ciphertext and settings only, so it tells nothing about a value.
pub fn inputs_digest(sealed: &SealedSecret, malformed: bool, policy: &Policy) -> String {
    let annotations: BTreeMap<_, _> =
        sealed.annotations().iter().filter(|(name, _)| annotation::bears_on_secret(name)).collect();
    let object = (
        &sealed.metadata.uid,
        sealed.namespace(),
        sealed.name(),
        &sealed.spec,
        malformed,
        annotations,
    );
    let inputs =
        serde_json::to_vec(&(RENDERER_VERSION, policy.in_namespace(sealed.namespace()), object));
    data_encoding::BASE64URL_NOPAD.encode(&crypto::digest(inputs))
}
