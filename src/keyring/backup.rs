//! A keyring as the Secrets of a backup.

use itertools::Itertools;

use super::format::{key_items, read_keys};
use super::{FormatError, Key, Keyring};
use crate::api::Secret;
use crate::crypto::{EnvelopeKind, KeyError};

const AGE_KEYS_NAME: &str = "tenantseal-age-keys";

impl Keyring {
    /// One Secret for each RSA key, in Bitnami's form. The age keys are further items of the first,
    /// because kubeseal refuses a backup in which a Secret has no `tls.key`.
    pub fn to_backup(&self) -> Result<Vec<Secret>, KeyError> {
        let (rsa, age): (Vec<_>, Vec<_>) =
            self.keys().into_iter().partition(|key| key.kind() == EnvelopeKind::Rsa);
        let mut secrets: Vec<_> =
            rsa.iter().map(|key| key.to_bitnami_secret(None)).try_collect()?;
        if secrets.is_empty() && !age.is_empty() {
            let mut own = Secret::default();
            own.metadata.name = Some(AGE_KEYS_NAME.to_owned());
            secrets.push(own);
        }
        if let Some(first) = secrets.first_mut() {
            for key in age {
                first.data.extend(key_items(key)?);
            }
        }
        Ok(secrets)
    }
}

impl Key {
    /// The age keys that one Secret of a backup carries, and what of them cannot be read.
    pub fn carried_by(secret: &Secret) -> (Vec<Self>, Vec<FormatError>) {
        let mut damage = Vec::new();
        (read_keys(secret, EnvelopeKind::Age, &mut damage), damage)
    }
}
