//! TLS settings: whom we trust, and the certificate that we show.

mod chain;
mod identity;
mod parsed;

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use anyhow::{anyhow, ensure};
pub use chain::verify_chain;
pub use identity::identity;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, OtherError, SignatureScheme};
use tokio_rustls::TlsConnector;

use super::pem::{self, Pem};

static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| rustls::crypto::aws_lc_rs::default_provider().into());

#[derive(Clone)]
pub enum Trust {
    System,
    Only(Pem),
    Anything,
}

pub fn connector(
    trust: &Trust,
    certificate: Option<Arc<CertifiedKey>>,
) -> anyhow::Result<TlsConnector> {
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(verifier(trust)?);
    let config = match certificate {
        Some(pair) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair))),
        None => builder.with_no_client_auth(),
    };
    Ok(Arc::new(config).into())
}

fn verifier(trust: &Trust) -> anyhow::Result<Arc<dyn ServerCertVerifier>> {
    let roots = match trust {
        Trust::Anything => Vec::new(),
        Trust::Only(authority) => roots_in(authority)?,
        // As in Go, macOS and Windows check the chain themselves; elsewhere we read the roots.
        Trust::System if cfg!(any(target_vendor = "apple", windows)) => {
            let system = rustls_platform_verifier::Verifier::new(PROVIDER.clone());
            return Ok(Arc::new(
                system.map_err(|_| anyhow!("cannot use the system's authorities"))?,
            ));
        }
        Trust::System => rustls_native_certs::load_native_certs().certs,
    };
    Ok(Arc::new(Verifier { trust: trust.clone(), roots: Mutex::new(roots) }))
}

fn roots_in(authority: &Pem) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let roots = pem::certificates(&authority.read()?);
    ensure!(!roots.is_empty(), "the certificate-authority holds no PEM certificate");
    Ok(roots)
}

struct Verifier {
    trust: Trust,
    roots: Mutex<Vec<CertificateDer<'static>>>,
}

impl std::fmt::Debug for Verifier {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Verifier")
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let mut roots = self.roots.lock().unwrap_or_else(PoisonError::into_inner);
        match &self.trust {
            Trust::Anything => return Ok(ServerCertVerified::assertion()),
            // A cluster may change its authority under a running pod. If the file is half
            // written, the last roots stay.
            Trust::Only(authority @ Pem::File { path, .. }) if path.is_file() => {
                if let Ok(current) = roots_in(authority) {
                    *roots = current;
                }
            }
            Trust::Only(_) | Trust::System => {}
        }
        verify_chain(server, intermediates, &roots, name, now)
            .map(|()| ServerCertVerified::assertion())
            .map_err(|why| CertificateError::Other(OtherError(Arc::new(why))).into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if matches!(self.trust, Trust::Anything) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        let algorithms = &PROVIDER.signature_verification_algorithms;
        verify_tls12_signature(message, server, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if matches!(self.trust, Trust::Anything) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        let algorithms = &PROVIDER.signature_verification_algorithms;
        verify_tls13_signature(message, server, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
