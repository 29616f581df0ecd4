//! The checks of one certificate that Go makes and webpki leaves out. Only the fields that they need
//! are decoded, since a strict parser refuses roots that Go accepts.

use std::time::Duration;

use itertools::Itertools;
use rustls::pki_types::{TrustAnchor, UnixTime};
use webpki::{Error, RawPublicKeyEntity};
use x509_cert::der::asn1::BitStringRef;
use x509_cert::der::oid::db::rfc5280;
use x509_cert::der::oid::{AssociatedOid, ObjectIdentifier};
use x509_cert::der::{AnyRef, Decode, Encode, Tag, Tagged};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage};
use x509_cert::time::Time;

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

/// The tag of the field that holds a certificate's extensions.
const EXTENSIONS: u32 = 3;

pub struct Parsed {
    signed: Vec<u8>,
    signature: Vec<u8>,
    is_version_1: bool,
    not_before: UnixTime,
    not_after: UnixTime,
    extensions: Vec<Extension>,
}

impl Parsed {
    pub fn new(der: &[u8]) -> Result<Self, Error> {
        Self::decode(der).ok_or(Error::BadDer)
    }

    fn decode(der: &[u8]) -> Option<Self> {
        let [signed, _algorithm, signature] = Vec::<AnyRef>::from_der(der).ok()?.try_into().ok()?;
        let fields: Vec<AnyRef> = signed.decode_as().ok()?;
        let has_version = fields.first()?.tag().is_context_specific();
        let [_serial, _algorithm, _issuer, validity] =
            fields.get(usize::from(has_version)..)?.first_chunk()?;
        let [start, end] = validity.decode_as::<Vec<AnyRef>>().ok()?.try_into().ok()?;
        let extensions = fields
            .last()
            .filter(|last| last.tag().is_context_specific() && last.tag().number().0 == EXTENSIONS)
            .map_or(Ok(Vec::new()), |last| Vec::from_der(last.value()));
        Some(Self {
            signed: signed.to_der().ok()?,
            signature: signature.decode_as::<BitStringRef>().ok()?.as_bytes()?.to_vec(),
            is_version_1: !has_version,
            not_before: instant(start)?,
            not_after: instant(end)?,
            extensions: extensions.ok()?,
        })
    }

    fn extension<'a, T: Decode<'a> + AssociatedOid>(&'a self) -> Result<Option<T>, Error> {
        let found = self.extensions.iter().find(|one| one.extn_id == T::OID);
        found
            .map(|one| T::from_der(one.extn_value.as_bytes()).map_err(|_| Error::BadDer))
            .transpose()
    }

    /// What holds for every certificate of a chain.
    pub fn check_use(&self, time: UnixTime) -> Result<(), Error> {
        let Self { not_before, not_after, .. } = *self;
        if time < not_before {
            return Err(Error::CertNotValidYet { time, not_before });
        }
        if time > not_after {
            return Err(Error::CertExpired { time, not_after });
        }
        if !self.extensions.iter().map(|one| one.extn_id).all_unique() {
            return Err(Error::BadDer);
        }
        if self.extensions.iter().any(|one| one.critical && !UNDERSTOOD.contains(&one.extn_id)) {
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

    pub fn check_issuer(&self, issuers_below: usize, now: UnixTime) -> Result<(), Error> {
        self.check_use(now)?;
        let constraints = self.extension::<BasicConstraints>()?;
        let is_authority = constraints.as_ref().map_or(self.is_version_1, |given| given.ca);
        let may_sign = self.extension::<KeyUsage>()?.is_none_or(|usage| usage.key_cert_sign());
        if !is_authority || !may_sign {
            return Err(Error::EndEntityUsedAsCa);
        }
        match constraints.and_then(|given| given.path_len_constraint) {
            Some(limit) if issuers_below > limit.into() => Err(Error::PathLenConstraintViolated),
            _ => Ok(()),
        }
    }

    pub fn is_signed_by(&self, issuer: &TrustAnchor<'_>) -> bool {
        let key = webpki::spki_for_anchor(issuer);
        let Ok(key) = RawPublicKeyEntity::try_from(&key) else { return false };
        let mut algorithms = PROVIDER.signature_verification_algorithms.all.iter();
        algorithms.any(|one| key.verify_signature(*one, &self.signed, &self.signature).is_ok())
    }
}

/// A time before 1970, such as the year 1 that Go writes for one that is unset, counts as 1970.
fn instant(time: AnyRef) -> Option<UnixTime> {
    let text = str::from_utf8(time.value()).ok()?;
    let since_1970 = match time.tag() {
        Tag::UtcTime if ("50".."70").contains(&text) => Duration::ZERO,
        Tag::GeneralizedTime if ("0000".."1970").contains(&text) => Duration::ZERO,
        _ => <Time>::from_der(&time.to_der().ok()?).ok()?.to_unix_duration(),
    };
    Some(UnixTime::since_unix_epoch(since_1970))
}
