//! Keys by their fingerprints, as certificates or age recipients, and as the items of a keyring.

use std::collections::BTreeSet;

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::{BASE64_NOPAD, HEXLOWER};
use tenantseal_e2e::*;

#[derive(Clone)]
pub struct Key {
    pub fingerprint: String,
    /// A certificate, or an age recipient.
    pub public: String,
}

impl Key {
    pub fn of(public: &str) -> Self {
        let mut key = Self { fingerprint: String::new(), public: public.to_owned() };
        let probe = key.seal("any", &secret("any", "probe", &[("a", "b")]));
        key.fingerprint += text(&probe["metadata"]["annotations"]["tenantseal.dev/sealed-with"]);
        key
    }

    pub fn is_age(&self) -> bool {
        self.public.starts_with("age1")
    }

    /// With the library, which costs less than a process.
    pub fn seal(&self, id: &str, secret: &Value) -> Value {
        let sealer = match self.is_age() {
            true => tenantseal::Sealer::for_recipients(&self.public),
            false => tenantseal::Sealer::new(&self.public),
        };
        let sealer = sealer.and_then(|it| it.controller_id(id));
        documents(&sealer.unwrap().seal(&secret.to_string()).unwrap()).remove(0)
    }
}

/// What `unseal` says, if these files do not open a value that was sealed with each of `keys`.
pub fn fails_to_open(s: &Scenario, files: &[&str], keys: &[Key]) -> Option<String> {
    let plain = secret("any", "probe", &[("value", "probe")]);
    let probes: String = keys.iter().map(|key| key.seal("any", &plain).to_string()).collect();
    let opened = s.cli(&["unseal", "-f", "-", "--key"]).args(files).stdin(probes).run();
    let count = opened.documents().iter().filter(|secret| secret["data"] == plain["data"]).count();
    (count != keys.len()).then_some(opened.stderr)
}

/// The keys that a keyring's Secret holds.
pub fn stored_in(keyring: &Value) -> BTreeSet<String> {
    &fingerprints(keyring, "key-", ".key") | &fingerprints(keyring, "age-", ".key")
}

/// Whether a published recipient is that of the age key that seals, or both are absent.
pub fn is_recipient_of(keyring: &Value, recipient: &str) -> bool {
    let id = |text: &str| HEXLOWER.encode(digest(&SHA256, text.trim().as_bytes()).as_ref());
    let offered = recipient.starts_with("age1").then(|| id(recipient).into_bytes());
    offered == values_of(keyring).remove("age-sealing")
}

/// The keys of which it holds a tombstone.
pub fn retired_in(keyring: &Value) -> BTreeSet<String> {
    fingerprints(keyring, "retired-", "")
}

fn fingerprints(keyring: &Value, prefix: &str, suffix: &str) -> BTreeSet<String> {
    let items = keyring["data"].as_object().into_iter().flat_map(|data| data.keys());
    let ids = items.filter_map(|item| item.strip_prefix(prefix)?.strip_suffix(suffix));
    let digests = ids.map(|id| HEXLOWER.decode(id.as_bytes()).unwrap());
    digests.map(|digest| format!("SHA256:{}", BASE64_NOPAD.encode(&digest))).collect()
}
