//! Digests that tell two versions of a SealedSecret apart. They are made from ciphertext, and so
//! tell nothing about a value.

use std::collections::BTreeSet;

use serde_json::json;

use crate::api::SealedSecret;
use crate::crypto::{self, unfolded};

/// Covers all that decides the Secret's items, and nothing else, so a new label rolls no pod.
pub fn items_digest(sealed: &SealedSecret) -> [u8; 32] {
    let spec = &sealed.spec;
    let items: Vec<_> = spec.encrypted_data.iter().map(|(i, text)| (i, unfolded(text))).collect();
    let omitted: BTreeSet<_> = sealed.omitted().collect();
    let whole = spec.whole_secret().map(unfolded);
    crypto::digest([json!([sealed.name(), items, whole, spec.template.data, omitted]).to_string()])
}
