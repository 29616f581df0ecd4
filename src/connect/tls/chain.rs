//! Whether Go would accept a server's certificate.
//!
//! webpki builds the chain. Go asks more of it: that the root is in date and may sign, and that
//! every issuer's key usage allows signing. Go also asks less: the server's certificate may itself
//! be a root, and may say `CA:TRUE`.

use rustls::pki_types::{CertificateDer, ServerName, TrustAnchor, UnixTime};
use webpki::{EndEntityCert, Error, RawPublicKeyEntity, VerifiedPath, anchor_from_trusted_cert};
use x509_cert::certificate::{CertificateInner, Raw, Version};
use x509_cert::der::oid::db::rfc5280;
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage};

use super::PROVIDER;

/// The extensions that may be critical, because they are checked or restrict nothing.
const UNDERSTOOD: [ObjectIdentifier; 7] = [
    rfc5280::ID_CE_BASIC_CONSTRAINTS,
    rfc5280::ID_CE_KEY_USAGE,
    rfc5280::ID_CE_EXT_KEY_USAGE,
    rfc5280::ID_CE_SUBJECT_ALT_NAME,
    rfc5280::ID_CE_NAME_CONSTRAINTS,
    rfc5280::ID_CE_CERTIFICATE_POLICIES,
    rfc5280::ID_CE_CRL_DISTRIBUTION_POINTS,
];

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

struct Parsed(CertificateInner<Raw>);

impl Parsed {
    fn new(der: &[u8]) -> Result<Self, Error> {
        CertificateInner::from_der(der).map(Self).map_err(|_| Error::BadDer)
    }

    fn extension<'a, T: Decode<'a> + AssociatedOid>(&'a self) -> Result<Option<T>, Error> {
        let found = self.0.tbs_certificate().get_extension().map_err(|_| Error::BadDer)?;
        Ok(found.map(|(_critical, extension)| extension))
    }

    /// What holds for every certificate of a chain.
    fn check_use(&self, time: UnixTime) -> Result<(), Error> {
        let signed = self.0.tbs_certificate();
        let [not_before, not_after] = [signed.validity().not_before, signed.validity().not_after]
            .map(|time| UnixTime::since_unix_epoch(time.to_unix_duration()));
        if time < not_before {
            return Err(Error::CertNotValidYet { time, not_before });
        }
        if time > not_after {
            return Err(Error::CertExpired { time, not_after });
        }
        let mut extensions = signed.extensions().into_iter().flatten();
        if extensions.any(|one| one.critical && !UNDERSTOOD.contains(&one.extn_id)) {
            return Err(Error::UnsupportedCriticalExtension);
        }
        let for_servers = [rfc5280::ID_KP_SERVER_AUTH, rfc5280::ANY_EXTENDED_KEY_USAGE];
        match self.extension::<ExtendedKeyUsage>()? {
            Some(uses) if !uses.0.iter().any(|one| for_servers.contains(one)) => {
                Err(Error::EmptyEkuExtension)
            }
            _ => Ok(()),
        }
    }

    fn check_issuer(&self, issuers_below: usize, now: UnixTime) -> Result<(), Error> {
        self.check_use(now)?;
        let constraints = self.extension::<BasicConstraints>()?;
        let has_no_extensions = self.0.tbs_certificate().version() != Version::V3;
        let is_authority = constraints.as_ref().map_or(has_no_extensions, |given| given.ca);
        let may_sign = self.extension::<KeyUsage>()?.is_none_or(|usage| usage.key_cert_sign());
        if !is_authority || !may_sign {
            return Err(Error::EndEntityUsedAsCa);
        }
        match constraints.and_then(|given| given.path_len_constraint) {
            Some(limit) if issuers_below > limit.into() => Err(Error::PathLenConstraintViolated),
            _ => Ok(()),
        }
    }

    fn is_signed_by(&self, issuer: &TrustAnchor<'_>) -> bool {
        let key = webpki::spki_for_anchor(issuer);
        let (Ok(key), Ok(signed)) =
            (RawPublicKeyEntity::try_from(&key), self.0.tbs_certificate().to_der())
        else {
            return false;
        };
        let mut algorithms = PROVIDER.signature_verification_algorithms.all.iter();
        let signature = self.0.signature().raw_bytes();
        algorithms.any(|algorithm| key.verify_signature(*algorithm, &signed, signature).is_ok())
    }
}
