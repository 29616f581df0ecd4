//! Suffixes of names, and whether a generator's still stands for its object.

use data_encoding::HEXLOWER;

use super::values::NAME_ALPHABET;
use crate::api::SealedSecret;
use crate::sealing::items_digest;

pub const SUFFIX_LENGTH: usize = 10;
/// An annotation: the [`contents`] from which a generator made the suffix.
pub const MADE_FROM: &str = "tenantseal.dev/suffix-made-from";

/// A digest without the name, which an overlay may change.
pub fn contents(sealed: &SealedSecret) -> String {
    let mut nameless = sealed.clone();
    nameless.metadata.name = None;
    format!("sha256:{}", HEXLOWER.encode(&items_digest(&nameless)))
}

pub fn is_stale(sealed: &SealedSecret) -> bool {
    sealed.annotations().get(MADE_FROM).is_some_and(|then| *then != contents(sealed))
}

/// The name without a suffix such as ours or Kustomize's.
pub fn strip(name: &str) -> &str {
    let is_suffix = |text: &str| {
        text.len() == SUFFIX_LENGTH && text.bytes().all(|byte| NAME_ALPHABET.contains(&byte))
    };
    name.rsplit_once('-').filter(|(_, end)| is_suffix(end)).map_or(name, |(plain, _)| plain)
}
