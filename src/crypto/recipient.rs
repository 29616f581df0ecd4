//! Whom a value is sealed for.

use jiff::Timestamp;

use super::{AgeRecipient, AgeRecipients, Certificate, EnvelopeKind, Fingerprint};

/// The public keys that one envelope is made for, in the form that it takes them.
#[derive(Clone, Debug, PartialEq)]
pub enum Recipient {
    Certificate(Certificate),
    Age(AgeRecipients),
}

impl Recipient {
    pub fn kind(&self) -> EnvelopeKind {
        match self {
            Self::Certificate(_) => EnvelopeKind::Rsa,
            Self::Age(_) => EnvelopeKind::Age,
        }
    }

    /// In their own order, so that two lists of the same keys are equal.
    pub fn fingerprints(&self) -> Vec<Fingerprint> {
        match self {
            Self::Certificate(certificate) => vec![certificate.fingerprint()],
            Self::Age(recipients) => recipients.iter().map(AgeRecipient::fingerprint).collect(),
        }
    }

    /// None for a kind of recipient that does not expire.
    pub fn expires_at(&self) -> Option<Timestamp> {
        match self {
            Self::Certificate(certificate) => Some(certificate.not_after()),
            Self::Age(_) => None,
        }
    }

    /// As a file holds it: PEM, or one age recipient a line.
    pub fn to_text(&self) -> String {
        match self {
            Self::Certificate(certificate) => certificate.pem().to_owned(),
            Self::Age(recipients) => recipients.iter().map(|one| format!("{one}\n")).collect(),
        }
    }
}

impl From<Certificate> for Recipient {
    fn from(certificate: Certificate) -> Self {
        Self::Certificate(certificate)
    }
}

impl From<AgeRecipients> for Recipient {
    fn from(recipients: AgeRecipients) -> Self {
        Self::Age(recipients)
    }
}

impl From<AgeRecipient> for Recipient {
    fn from(recipient: AgeRecipient) -> Self {
        Self::Age(recipient.into())
    }
}
