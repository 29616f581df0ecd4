//! Keyed digests, by which `seal --update` knows that an item needs no new ciphertext.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{anyhow, bail, ensure};
use aws_lc_rs::hmac;
use data_encoding::BASE64URL_NOPAD;
use itertools::Itertools;
use zeroize::Zeroizing;

use crate::api::{Plaintext, SealedSecret, split_list};
use crate::cli::terminal::Misuse;
use crate::crypto::{self, unfolded};
use crate::manifest::Source;

/// `item=digest,…`. The name ends in the format's version. It does not start with
/// `tenantseal.dev/`, since every controller so far counts those annotations among an object's inputs.
pub const ANNOTATION: &str = "digests.tenantseal.dev/v1";
const VARIABLE: &str = "TENANTSEAL_DIGEST_KEY";
const SHORTEST_KEY: usize = 32;
const DIGEST_BYTES: usize = 16;
const HOW_TO_MAKE_ONE: &str = "make one with `head -c 32 /dev/urandom | base64`";

pub struct DigestKey(hmac::Key);

/// All that decides who can open an item, and what they get.
pub struct Sealing<'a> {
    /// What the scope binds.
    pub label: &'a str,
    pub recipients: &'a str,
    pub item: &'a str,
    pub value: &'a Plaintext,
    /// It is random, so equal values have unrelated digests.
    pub ciphertext: &'a str,
}

impl DigestKey {
    /// From the file, else from the environment.
    pub fn read(file: Option<&Path>) -> anyhow::Result<Self> {
        let text = Zeroizing::new(match (file, std::env::var(VARIABLE)) {
            (Some(file), _) => {
                Source::read(file).map_err(|error| anyhow!("the digest key: {error}"))?.text
            }
            // Its name would be a key that anybody can read in the pipeline's definition.
            (None, Ok(text)) if Path::new(&text).is_file() => {
                bail!("{VARIABLE} holds the key itself; name a file with --digest-key")
            }
            (None, Ok(text)) => text,
            (None, Err(_)) => bail!(Misuse(format!(
                "--update needs a digest key, in --digest-key FILE or {VARIABLE}; {HOW_TO_MAKE_ONE}"
            ))),
        });
        Self::new(&text)
    }

    fn new(text: &str) -> anyhow::Result<Self> {
        // So that line ends and wrapping make no other key.
        let text = Zeroizing::new(unfolded(text.trim_start_matches('\u{feff}')));
        ensure!(
            text.len() >= SHORTEST_KEY,
            "the digest key has fewer than {SHORTEST_KEY} characters, and whoever guesses it can \
             test guesses of your values; {HOW_TO_MAKE_ONE}"
        );
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, text.as_bytes())))
    }

    pub fn digest(&self, sealing: &Sealing) -> String {
        let Sealing { label, recipients, item, value, ciphertext } = sealing;
        let ciphertext = unfolded(ciphertext);
        let texts = [ANNOTATION, label, recipients, item, &ciphertext].map(str::as_bytes);
        let inputs = Zeroizing::new(crypto::digest(texts.into_iter().chain([value.expose()])));
        BASE64URL_NOPAD.encode(&hmac::sign(&self.0, &*inputs).as_ref()[..DIGEST_BYTES])
    }
}

/// By item. What cannot be read vouches for nothing.
pub fn recorded(sealed: &SealedSecret) -> BTreeMap<String, String> {
    let entries = split_list(sealed.annotations().get(ANNOTATION).map_or("", String::as_str));
    let pairs = entries.filter_map(|entry| entry.split_once('='));
    pairs.map(|(item, digest)| (item.into(), digest.into())).collect()
}

pub fn record(sealed: &mut SealedSecret, digests: BTreeMap<String, String>) {
    let text = digests.iter().map(|(item, digest)| format!("{item}={digest}")).join(",");
    sealed.metadata.annotations.get_or_insert_default().insert(ANNOTATION.into(), text);
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "0123456789abcdef0123456789abcdef";

    fn digest(key: &str, [label, recipients, item, value, ciphertext]: [&str; 5]) -> String {
        let value = &value.into();
        DigestKey::new(key).unwrap().digest(&Sealing { label, recipients, item, value, ciphertext })
    }

    #[test]
    fn every_part_counts_and_no_part_runs_into_the_next() {
        let parts = ["a/db", "SHA256:k", "pw", "x", "AgAA"];
        let mut all = vec![digest(KEY, parts), digest(&KEY.to_uppercase(), parts)];
        for (at, longer) in ["a/dbS", "SHA256:kp", "pwA", "xx", "AgAAx"].into_iter().enumerate() {
            let mut changed = parts;
            changed[at] = longer;
            all.push(digest(KEY, changed));
        }
        all.push(digest(KEY, ["a/dbS", "HA256:k", "pw", "x", "AgAA"]));
        assert!(all.iter().all_unique());
    }

    /// The expected text comes from Python's hmac and hashlib.
    #[test]
    fn the_format_stays_and_neither_folding_nor_line_ends_change_a_digest() {
        for (key, ciphertext) in [(KEY.to_owned(), "AgAA"), (format!("{KEY}\r\n\r\n"), "Ag\n AA")] {
            assert_eq!(
                digest(&key, ["a/db", "SHA256:k", "pw", "x", ciphertext]),
                "m8RlzADDrOA9NhRevvQwsw"
            );
        }
        assert!(DigestKey::new(&format!("{}\n", &KEY[1..])).is_err());
    }

    #[test]
    fn no_controller_counts_the_annotation() {
        assert!(!crate::api::annotation::bears_on_secret(ANNOTATION));
    }
}
