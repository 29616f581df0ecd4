//! Whom a value is sealed for.

use jiff::Timestamp;

use super::{Certificate, Fingerprint};

/// The public half of a key, in whichever form its envelope takes it.
#[derive(Clone, Debug, PartialEq)]
pub enum Recipient {
    Certificate(Certificate),
}

impl Recipient {
    pub fn fingerprint(&self) -> Fingerprint {
        match self {
            Self::Certificate(certificate) => certificate.fingerprint(),
        }
    }

    /// None for a kind of recipient that does not expire.
    pub fn expires_at(&self) -> Option<Timestamp> {
        match self {
            Self::Certificate(certificate) => Some(certificate.not_after()),
        }
    }
}

impl From<Certificate> for Recipient {
    fn from(certificate: Certificate) -> Self {
        Self::Certificate(certificate)
    }
}
