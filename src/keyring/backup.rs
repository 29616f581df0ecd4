//! A keyring as the Secrets of an export. What Bitnami's form has no place for is in annotations,
//! which its tools and our first release pass over.

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::Timestamp;

use super::format::{key_items, read_keys};
use super::{FormatError, Key, Keyring};
use crate::api::Secret;
use crate::crypto::{EnvelopeKind, Fingerprint, KeyError};

const AGE_KEYS_NAME: &str = "tenantseal-age-keys";
/// On an RSA key's Secret: when it begins to seal, when it was ranked, and perhaps [`URGENT`].
const TIMES: &str = "tenantseal.dev/key-times";
/// On the first Secret: a fingerprint and a time on each line, then [`NOTED`] for a mere note.
const RETIRED: &str = "tenantseal.dev/retired";
const NOTED: &str = "noted";
const URGENT: &str = "urgent";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retirement {
    pub at: Timestamp,
    /// Somebody who holds the keys vouches for it.
    pub is_proven: bool,
}

/// What one Secret of an export holds besides its RSA key.
#[derive(Default)]
pub struct Carried {
    pub age_keys: Vec<Key>,
    pub retirements: BTreeMap<Fingerprint, Retirement>,
    pub damage: Vec<FormatError>,
}

impl Keyring {
    /// One Secret for each RSA key, in Bitnami's form. The age keys are further items of the first,
    /// because kubeseal refuses a backup in which a Secret has no `tls.key`.
    pub fn to_backup(&self) -> Result<Vec<Secret>, KeyError> {
        let (rsa, age): (Vec<_>, Vec<_>) =
            self.keys().into_iter().partition(|key| key.kind() == EnvelopeKind::Rsa);
        let mut secrets = Vec::new();
        for key in rsa {
            let mut secret = key.to_bitnami_secret(None)?;
            let times = [key.activates_at, key.ranked_at].map(|time| time.to_string());
            let times = times.into_iter().chain(key.is_urgent.then(|| URGENT.into())).join(" ");
            secret.metadata.annotations = Some([(TIMES.to_owned(), times)].into());
            secrets.push(secret);
        }
        if secrets.is_empty() && !age.is_empty() {
            let mut own = Secret::default();
            own.metadata.name = Some(AGE_KEYS_NAME.to_owned());
            secrets.push(own);
        }
        if let Some(first) = secrets.first_mut() {
            for key in age {
                first.data.extend(key_items(key)?);
            }
            let retired = self.retired.iter().map(|(key, at)| format!("{key} {at}\n"));
            let noted = self.noted.iter().map(|(key, at)| format!("{key} {at} {NOTED}\n"));
            let lines = Some(retired.chain(noted).join("")).filter(|lines| !lines.is_empty());
            first
                .metadata
                .annotations
                .get_or_insert_default()
                .extend(lines.map(|it| (RETIRED.into(), it)));
        }
        Ok(secrets)
    }
}

impl Key {
    /// With the times that its Secret in an export gives it, if any.
    pub fn timed_by(mut self, secret: &Secret) -> Self {
        let mut words =
            secret.annotations().get(TIMES).into_iter().flat_map(|it| it.split_whitespace());
        if let Some((Ok(activation), Ok(rank))) = words.by_ref().map(str::parse).next_tuple() {
            (self.activates_at, self.ranked_at) = (activation, rank);
            self.is_urgent = words.next() == Some(URGENT);
        }
        self
    }
}

impl Carried {
    pub fn by(secret: &Secret) -> Self {
        let mut carried = Self::default();
        carried.age_keys = read_keys(secret, EnvelopeKind::Age, &mut carried.damage);
        let lines = secret.annotations().get(RETIRED).into_iter().flat_map(|text| text.lines());
        for line in lines.filter(|line| !line.trim().is_empty()) {
            let mut words = line.split_whitespace();
            match words.next_tuple().map(|(key, at)| (key.parse(), at.parse())) {
                Some((Ok(key), Ok(at))) => {
                    carried
                        .retirements
                        .insert(key, Retirement { at, is_proven: words.next().is_none() });
                }
                _ => carried.damage.push(FormatError::DamagedRecord(RETIRED.to_owned())),
            }
        }
        carried
    }
}
