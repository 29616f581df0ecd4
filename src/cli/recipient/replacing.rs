//! Sealing over age values: they do not turn into RSA ones, or lose a recipient, unnoticed.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use itertools::Itertools;

use super::{Finder, Recipient, Target};
use crate::api::Secret;
use crate::cli::files::{saving, suffix};
use crate::crypto::Fingerprint;
use crate::manifest::{Stream, objects};
use crate::sealing::age_recipients;

/// For each name without its suffix: a namespace, and a key of an age value there.
pub type AgeKeysByName = HashMap<String, Vec<(String, Fingerprint)>>;

impl Finder {
    /// The keys of the age values that sealing `secret` into `output` replaces.
    pub fn replaced_keys(&mut self, output: &Path, secret: &Secret) -> BTreeSet<Fingerprint> {
        let by_name = self.outputs.entry(output.into()).or_insert_with(|| age_keys_in(output));
        let same_name = by_name.get(suffix::strip(secret.name())).into_iter().flatten();
        let own = secret.namespace();
        let is_same = |namespace: &str| namespace.is_empty() || own.is_empty() || namespace == own;
        same_name.filter(|(namespace, _)| is_same(namespace)).map(|(_, key)| *key).collect()
    }

    /// As [`Self::recipient`], and names each key that opens the present values but no new one.
    pub fn recipient_of_new_values(&mut self, target: &Target) -> anyhow::Result<Recipient> {
        let recipient = self.recipient(target)?;
        let keys = recipient.sealer.recipient().fingerprints();
        for key in target.sealed_to.iter().filter(|key| !keys.contains(key)) {
            self.say_once(format!("warning: key {key} opens the present values, but no new one"));
        }
        Ok(recipient)
    }
}

/// A file that cannot be read has none here; the rule for overwriting judges it.
fn age_keys_in(path: &Path) -> AgeKeysByName {
    let stream = (!saving::is_stream(path)).then(|| Stream::read(path).ok()).flatten();
    let all = stream.iter().flat_map(Stream::objects).filter(|object| object.is_sealed_secret());
    all.filter_map(|object| objects::served_sealed_secret(&object).ok())
        .flat_map(|(sealed, _)| {
            age_recipients(&sealed).into_iter().map(move |key| {
                (suffix::strip(sealed.name()).to_owned(), (sealed.namespace().to_owned(), key))
            })
        })
        .into_group_map()
}
