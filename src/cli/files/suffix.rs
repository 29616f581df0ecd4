//! Suffixes of names, and whether a generator's still stands for its object.

use data_encoding::HEXLOWER;

use super::values::{NAME_ALPHABET, random_text};
use crate::api::{SealedSecret, annotation};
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

/// Strict scope binds the name, so the suffix cannot come from the ciphertext; and a hash of the
/// plaintext would let anybody test guesses.
pub fn add_random(plain: &str) -> anyhow::Result<String> {
    Ok(format!("{plain}-{}", random_text(NAME_ALPHABET, SUFFIX_LENGTH)?))
}

/// The name before `--hashed-name` added a suffix, if `annotated` still says so truly.
pub fn plain_name<'a>(name: &str, annotated: Option<&'a str>) -> Option<&'a str> {
    annotated.filter(|plain| *plain == strip(name))
}

pub fn plain_name_of(sealed: &SealedSecret) -> Option<&str> {
    plain_name(sealed.name(), sealed.annotations().get(annotation::PLAIN_NAME).map(String::as_str))
}

/// The name without a suffix such as ours or Kustomize's.
pub fn strip(name: &str) -> &str {
    let is_suffix = |text: &str| {
        text.len() == SUFFIX_LENGTH && text.bytes().all(|byte| NAME_ALPHABET.contains(&byte))
    };
    name.rsplit_once('-').filter(|(_, end)| is_suffix(end)).map_or(name, |(plain, _)| plain)
}
