//! Why a connection failed, in plain words. The TLS libraries describe theirs as Rust values.

use std::error::Error;
use std::io;

use jiff::Timestamp;
use rustls::pki_types::UnixTime;
use rustls::{AlertDescription, CertificateError};

/// The innermost error, which is the one that says something.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    let innermost = std::iter::successors(Some(error), |&error| inner(error)).last();
    let innermost = innermost.unwrap_or(error);
    innermost.downcast_ref().map_or_else(|| innermost.to_string(), of_tls)
}

fn inner<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|wrapped| wrapped as _),
        None => error.source(),
    }
}

fn of_tls(error: &rustls::Error) -> String {
    use AlertDescription::*;
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage, PeerIncompatible};
    match error {
        InvalidCertificate(why) => return format!("its certificate {}", of_certificate(why)),
        AlertReceived(CertificateRequired) => "it requires a client certificate",
        AlertReceived(
            BadCertificate
            | UnknownCA
            | CertificateExpired
            | CertificateRevoked
            | CertificateUnknown
            | UnsupportedCertificate
            | AccessDenied
            | DecryptError,
        ) => "it refused the client certificate",
        AlertReceived(UnrecognisedName) => "it does not serve this host name",
        AlertReceived(HandshakeFailure | ProtocolVersion | InsufficientSecurity)
        | PeerIncompatible(_) => {
            "it shares no TLS version or cipher with us, or wants a certificate"
        }
        InvalidMessage(_) => "it does not speak TLS",
        _ => "the TLS connection failed",
    }
    .into()
}

const UNTRUSTED: &str = "is not signed by a trusted authority";
const UNSUPPORTED: &str = "is malformed, or uses a key or algorithm that is not supported";

fn of_certificate(error: &CertificateError) -> String {
    use CertificateError::*;
    match error {
        Other(other) => match other.0.downcast_ref() {
            Some(error) => return of_chain(error),
            None => "is not trusted by this system",
        },
        UnknownIssuer => UNTRUSTED,
        Expired | ExpiredContext { .. } => "has expired",
        NotValidYet | NotValidYetContext { .. } => "is not valid yet",
        NotValidForName | NotValidForNameContext { .. } => "is for another name",
        Revoked => "is revoked",
        BadSignature => "does not go with its key, or the key is too small",
        _ => UNSUPPORTED,
    }
    .into()
}

fn of_chain(error: &webpki::Error) -> String {
    use webpki::Error::*;
    match error {
        CertExpired { not_after, .. } => format!("or an issuer's expired at {}", time(not_after)),
        CertNotValidYet { not_before, .. } => {
            format!("or an issuer's is not valid before {}", time(not_before))
        }
        CertNotValidForName(names) => format!("is not valid for {}", names.expected.to_str()),
        UnknownIssuer | InvalidSignatureForPublicKey => UNTRUSTED.into(),
        CaUsedAsEndEntity => format!("is an authority's (CA:TRUE), and {UNTRUSTED} directly"),
        EndEntityUsedAsCa | PathLenConstraintViolated | NameConstraintViolation => {
            "has an issuer that was not allowed to sign it".into()
        }
        RequiredEkuNotFoundContext(_) | EmptyEkuExtension => {
            "or an issuer's is not meant for servers".into()
        }
        UnsupportedCriticalExtension => "or an issuer's has an unknown critical extension".into(),
        _ => UNSUPPORTED.into(),
    }
}

fn time(time: &UnixTime) -> Timestamp {
    let seconds = i64::try_from(time.as_secs()).unwrap_or(i64::MAX);
    Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX)
}
