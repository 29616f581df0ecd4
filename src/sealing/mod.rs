//! Secret to SealedSecret and back. Pure: no cluster and no file.

#[cfg(test)]
mod age_tests;
mod binding;
mod copies;
mod diagnosis;
mod digests;
mod opening;
mod receipts;
mod render;
mod resealing;
mod seal;
#[cfg(test)]
mod tests;

pub use binding::{Misplaced, age_recipients, age_values, ciphertexts, envelope_kinds, misplaced};
pub use copies::{is_compressed, looks_like_copy, shows_value};
pub use digests::items_digest;
use itertools::Itertools;
pub use opening::{Miss, Opened, Opening};
pub use receipts::{
    PolicyInputs, current_copies, current_status, inputs_digest, stamp_of, verified_receipt,
};
pub use render::render;
pub use resealing::{Rotation, RotationError};
pub use seal::{SealError, SealOptions, Sealer, check_names};

use crate::api::{Reason, ScopeError, SealedSecret, Secret};
use crate::crypto::{EnvelopeError, Fingerprint, PrivateKey};
use crate::keyring::TrialOrder;
use crate::template::TemplateError;

/// The most items, encrypted or templated, that one object may have.
pub const MAX_ITEMS: usize = 1000;

/// Why an object does not open. A message names items, never values.
#[derive(Clone, Debug, thiserror::Error)]
pub enum UnsealError {
    #[error(transparent)]
    Scope(#[from] ScopeError),
    #[error("spec.data cannot stand beside spec.encryptedData: seal the Secret again")]
    BothForms,
    #[error("it has {0} items, and the limit is {MAX_ITEMS}: split it")]
    TooManyItems(usize),
    #[error("{0:?} is not a valid item name: use letters, digits, '-', '_' and '.'")]
    BadItemName(String),
    #[error("the ciphertext of {item} {cause}: seal it again")]
    Malformed { item: String, cause: EnvelopeError },
    #[error("the ciphertext of {0} was changed or cut off after sealing: seal it again")]
    Damaged(String),
    #[error("spec.data opens, but holds no Secret: seal the Secret again")]
    NotASecret,
    #[error("annotation tenantseal.dev/omit names {0:?}, which is not an item: correct it")]
    OmitsUnknownItem(String),
    #[error("the Secret would hold {0} bytes, and the API server takes 1 MiB: split it")]
    TooLarge(usize),
    #[error(
        "sealed for namespaces {list}, but this is {namespace}: seal it again with a list that covers it"
    )]
    NamespaceNotListed { list: String, namespace: String },
    #[error("{0}: undo that, or seal it again")]
    Misplaced(Misplaced),
    #[error("no key could decrypt secret ({}): {}", .0.items.iter().join(", "), .0.advice())]
    NoKey(Box<Miss>),
    #[error("key {0} cannot be used at the moment")]
    KeyUnavailable(Fingerprint),
    #[error("the template of {item} failed at {cause}")]
    Template { item: String, cause: TemplateError },
}

impl UnsealError {
    pub fn reason(&self) -> Reason {
        match self {
            Self::NamespaceNotListed { .. } | Self::Misplaced(_) => Reason::ScopeMismatch,
            Self::NoKey(miss) if miss.mismatch.is_some() => Reason::ScopeMismatch,
            Self::NoKey(_) => Reason::NoMatchingKey,
            Self::Template { .. } => Reason::TemplateFailed,
            Self::KeyUnavailable(_) => Reason::ApiError,
            _ => Reason::InvalidSpec,
        }
    }
}

/// The keys that an object's receipt and annotation suggest.
pub fn hints(sealed: &SealedSecret) -> Vec<Fingerprint> {
    const MAX_HINTS: usize = 64;
    let receipt = sealed.status.receipt().map(|receipt| receipt.keys).unwrap_or_default();
    // The annotation goes first: after an edit it is the fresher of the two.
    let hints = sealed.sealed_with().chain(receipt.iter().map(String::as_str));
    hints.filter_map(|text| text.parse().ok()).take(MAX_HINTS).collect()
}

/// Decrypts every item, and runs no template.
pub fn open(sealed: &SealedSecret, keys: &[PrivateKey]) -> Result<Opened, UnsealError> {
    let mut opening =
        Opening::new(sealed, TrialOrder::default().arrange(keys, &hints(sealed)), None)?;
    loop {
        if let Some(result) = opening.step() {
            return result;
        }
    }
}

/// Whether the object needs `key`; None if that cannot be known. A hint can be stale, so without
/// a receipt for this very ciphertext the values are opened.
pub fn depends_on(sealed: &SealedSecret, key: Fingerprint, all: &[PrivateKey]) -> Option<bool> {
    match verified_receipt(sealed) {
        Some(receipt) => Some(receipt.keys.contains(&key.to_string())),
        None => open(sealed, all).ok().map(|opened| opened.keys().contains(&key)),
    }
}

/// The Secret that the object stands for, with no owner.
pub fn unseal(sealed: &SealedSecret, keys: &[PrivateKey]) -> Result<Secret, UnsealError> {
    render(sealed, open(sealed, keys)?)
}
