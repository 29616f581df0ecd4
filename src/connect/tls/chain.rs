//! Whether Go would accept a server's certificate.
//!
//! webpki builds the chain. Go asks more of it: that the root is in date and may sign, and that
//! every issuer's key usage allows signing. Go also asks less: the server's certificate may itself
//! be a root, and may say `CA:TRUE`.

use rustls::pki_types::{CertificateDer, ServerName, TrustAnchor, UnixTime};
use webpki::{EndEntityCert, Error, VerifiedPath, anchor_from_trusted_cert};

use super::PROVIDER;
use super::parsed::Parsed;

pub fn verify_chain(
    server: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
    roots: &[CertificateDer<'_>],
    name: &ServerName<'_>,
    now: UnixTime,
) -> Result<(), Error> {
    let leaf = EndEntityCert::try_from(server)?;
    if roots.contains(server) {
        Parsed::new(server)?.check_use(now)?;
    } else {
        let anchors = Vec::from_iter(roots.iter().flat_map(anchor_from_trusted_cert));
        let check_issuers = |path: &VerifiedPath<'_>| {
            let mut below = 0;
            for issuer in path.intermediate_certificates() {
                Parsed::new(&issuer.der())?.check_issuer(below, now)?;
                below += 1;
            }
            check_root(roots, path.anchor(), below, now)
        };
        let built = leaf.verify_for_usage(
            PROVIDER.signature_verification_algorithms.all,
            &anchors,
            intermediates,
            now,
            webpki::KeyUsage::server_auth(),
            None,
            Some(&check_issuers),
        );
        match built {
            Err(Error::CaUsedAsEndEntity) => {
                let parsed = Parsed::new(server)?;
                parsed.check_use(now)?;
                // Only webpki can check name constraints, so a root that has any is no use here.
                let mut issuers = anchors.iter().filter(|anchor| {
                    *anchor.subject == *leaf.issuer() && anchor.name_constraints.is_none()
                });
                let issuer = issuers.find(|anchor| parsed.is_signed_by(anchor));
                check_root(roots, issuer.ok_or(Error::CaUsedAsEndEntity)?, 0, now)?;
            }
            built => drop(built?),
        }
    }
    leaf.verify_is_valid_for_subject_name(name)
}

/// A bundle may hold a root twice, expired and renewed; either will do.
fn check_root(
    roots: &[CertificateDer<'_>],
    anchor: &TrustAnchor<'_>,
    issuers_below: usize,
    now: UnixTime,
) -> Result<(), Error> {
    roots
        .iter()
        .filter(|root| anchor_from_trusted_cert(root).is_ok_and(|own| own == *anchor))
        .map(|root| Parsed::new(root)?.check_issuer(issuers_below, now))
        .fold(Err(Error::UnknownIssuer), Result::or)
}
