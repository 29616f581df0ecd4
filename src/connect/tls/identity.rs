//! A client certificate and its key.

use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::CertifiedKey;

use super::{PROVIDER, pem};

pub fn identity(certificates: &[u8], key: &[u8]) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain = pem::certificates(certificates);
    // rustls would match the pair itself, but refuses X.509 version 1, which MicroK8s issues.
    let leaf = chain.first().and_then(|leaf| webpki::anchor_from_trusted_cert(leaf).ok());
    let public_key = leaf.as_ref().map(webpki::spki_for_anchor);
    let public_key = public_key.context("the client certificate is not a PEM certificate")?;

    let labelled = PrivateKeyDer::from_pem_slice(key).ok();
    let labelled = labelled.context("the client key is not an unencrypted PEM key")?;
    // Like Go, this tells the format from the bytes and not from the label.
    let key = PrivateKeyDer::try_from(labelled.secret_der()).ok();
    let key = key.and_then(|key| PROVIDER.key_provider.load_private_key(key.clone_key()).ok());
    let key = key.context("the client key is not RSA of 2048 bits or more, ECDSA or Ed25519")?;
    ensure!(
        key.public_key().is_none_or(|own| own == public_key),
        "the client key does not go with the client certificate"
    );
    Ok(Arc::new(CertifiedKey::new(chain, key)))
}
