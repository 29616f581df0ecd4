//! Bitnami's form of a key: one `kubernetes.io/tls` Secret each.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Key;
use super::format::{FormatError, TLS_CERTIFICATE, TLS_KEY, TLS_TYPE, read_pair};
use crate::api::{Secret, label};
use crate::crypto::KeyError;

/// What dates an imported key, and so decides which one seals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "programs", derive(clap::ValueEnum))]
#[cfg_attr(feature = "programs", value(rename_all = "PascalCase"))]
pub enum KeyOrder {
    #[default]
    CertNotBefore,
    SecretCreationTimestamp,
}

impl Key {
    pub fn from_bitnami_secret(secret: &Secret, order: KeyOrder) -> Result<Self, FormatError> {
        let mut key = read_pair(secret, TLS_KEY, TLS_CERTIFICATE)?;
        if let (KeyOrder::SecretCreationTimestamp, Some(created)) =
            (order, &secret.metadata.creation_timestamp)
        {
            (key.activates_at, key.ranked_at) = (created.0, created.0);
        }
        Ok(key)
    }

    /// A Secret that Bitnami's controller and kubeseal read. A disabled key stays disabled there.
    /// An age key has no such form.
    pub fn to_bitnami_secret(&self, namespace: Option<&str>) -> Result<Secret, KeyError> {
        let certificate = self.certificate().ok_or(KeyError::NoCertificate)?;
        let state = if self.is_enabled() { label::KEY_ACTIVE } else { "disabled" };
        Ok(Secret {
            metadata: ObjectMeta {
                name: Some(format!("sealed-secrets-key-{:.12}", self.fingerprint().to_hex())),
                namespace: namespace.map(str::to_owned),
                labels: Some([(label::KEY.to_owned(), state.to_owned())].into()),
                ..ObjectMeta::default()
            },
            type_: Some(TLS_TYPE.to_owned()),
            immutable: None,
            data: [
                (TLS_CERTIFICATE.to_owned(), certificate.pem().into()),
                (TLS_KEY.to_owned(), self.private_key.to_text()?.into()),
            ]
            .into(),
        })
    }
}
