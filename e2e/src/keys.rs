//! Key pairs made at test time, with no help from the product.

use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use rcgen::{CertificateParams, PKCS_RSA_SHA256, RsaKeySize, date_time_ymd};
use serde_json::{Value, json};

use crate::objects::secret;
use crate::process::new_folder;

/// An RSA key, of 2048 bits unless asked otherwise, and its self-signed certificate.
#[derive(Clone)]
pub struct KeyPair {
    /// PKCS#8.
    pub key_pem: String,
    pub cert_pem: String,
    pub key_file: String,
    pub cert_file: String,
}

impl KeyPair {
    /// One pair for the whole test binary.
    pub fn cached() -> &'static Self {
        static PAIR: LazyLock<KeyPair> = LazyLock::new(KeyPair::generate);
        &PAIR
    }

    pub fn generate() -> Self {
        Self::valid(2020, 2120)
    }

    /// A pair whose certificate is valid from the start of one year to the start of another.
    pub fn valid(from_year: i32, until_year: i32) -> Self {
        let mut params = CertificateParams::default();
        params.not_before = date_time_ymd(from_year, 1, 1);
        params.not_after = date_time_ymd(until_year, 1, 1);
        Self::with(RsaKeySize::_2048, &params)
    }

    /// A pair whose certificate ends this long from now.
    pub fn ending_in(span: Duration) -> Self {
        let mut params = CertificateParams::default();
        params.not_after = (SystemTime::now() + span).into();
        Self::with(RsaKeySize::_2048, &params)
    }

    /// Of the size that the controller makes by default.
    pub fn generate_4096() -> Self {
        Self::with(RsaKeySize::_4096, &CertificateParams::default())
    }

    fn with(size: RsaKeySize, params: &CertificateParams) -> Self {
        let key = rcgen::KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, size).unwrap();
        let (key_pem, cert_pem) = (key.serialize_pem(), params.self_signed(&key).unwrap().pem());
        let folder = new_folder("key");
        let write = |path: &Path, pem: &str| {
            std::fs::write(path, pem).unwrap();
            path.display().to_string()
        };
        Self {
            key_file: write(&folder.join("key.pem"), &key_pem),
            cert_file: write(&folder.join("cert.pem"), &cert_pem),
            key_pem,
            cert_pem,
        }
    }

    /// The Secret in which Bitnami's controller would keep this pair.
    pub fn bitnami_secret(&self, namespace: &str, name: &str) -> Value {
        let items = [("tls.crt", &self.cert_pem), ("tls.key", &self.key_pem)];
        let mut secret = secret(namespace, name, &items);
        secret["type"] = "kubernetes.io/tls".into();
        secret["metadata"]["labels"] =
            json!({"sealedsecrets.bitnami.com/sealed-secrets-key": "active"});
        secret
    }
}
