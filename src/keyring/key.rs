//! One key pair and what the keyring records about it.

use std::time::Duration;

use jiff::Timestamp;

use super::KeySettings;
use crate::crypto::{Certificate, EnvelopeKind, Fingerprint, KeyError, PrivateKey};

#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    pub(super) private_key: PrivateKey,
    /// An RSA key has one, and an age key has none.
    pub(super) certificate: Option<Certificate>,
    pub(super) activates_at: Timestamp,
    /// Of two active keys of a kind, the later seals. A delay does not move it, so that a key which was
    /// pending cannot overtake one that was made after it.
    pub(super) ranked_at: Timestamp,
    /// The last time that the key was switched off or on again; the latest switch wins a merge.
    pub(super) switch: Option<Switch>,
    /// No older key may go on sealing while this one waits for its backup.
    pub(super) is_urgent: bool,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub(super) struct Switch {
    at: Timestamp,
    disabled: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyState {
    /// Opens, and its public half is the published one.
    Sealing,
    /// Opens, and will seal from its activation time.
    Pending,
    /// Only opens.
    Opening,
    /// Kept, but not used.
    Disabled,
}

impl Key {
    /// Takes up to seconds of CPU.
    pub fn generate(kind: EnvelopeKind, settings: &KeySettings) -> Result<Self, KeyError> {
        if kind == EnvelopeKind::Age {
            return Ok(Self::dated(PrivateKey::generate_age(), None, Timestamp::now()));
        }
        let private_key = PrivateKey::generate(settings.size)?;
        let now = Timestamp::now();
        let until = super::later(now, settings.validity);
        let certificate =
            Certificate::self_signed(&private_key, &settings.common_name, now, until)?;
        Ok(Self::dated(private_key, Some(certificate), now))
    }

    pub(super) fn dated(
        private_key: PrivateKey,
        certificate: Option<Certificate>,
        at: Timestamp,
    ) -> Self {
        Self {
            private_key,
            certificate,
            activates_at: at,
            ranked_at: at,
            switch: None,
            is_urgent: false,
        }
    }

    /// A pair from elsewhere, active from its certificate's start. None if they do not match.
    pub fn from_pair(private_key: PrivateKey, certificate: Certificate) -> Option<Self> {
        let start = certificate.not_before();
        (private_key.fingerprint() == certificate.fingerprint())
            .then(|| Self::dated(private_key, Some(certificate), start))
    }

    /// A key that came with no certificate. It is dated 1970, so that any other key seals first.
    pub fn without_certificate(private_key: PrivateKey) -> Result<Self, KeyError> {
        let epoch = Timestamp::UNIX_EPOCH;
        let until = super::later(Timestamp::now(), KeySettings::default().validity);
        let certificate = match private_key.kind() {
            EnvelopeKind::Rsa => Some(Certificate::self_signed(&private_key, "", epoch, until)?),
            EnvelopeKind::Age => None,
        };
        Ok(Self::dated(private_key, certificate, epoch))
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.private_key.fingerprint()
    }

    pub fn private_key(&self) -> &PrivateKey {
        &self.private_key
    }

    pub fn kind(&self) -> EnvelopeKind {
        self.private_key.kind()
    }

    pub fn certificate(&self) -> Option<&Certificate> {
        self.certificate.as_ref()
    }

    pub fn made_at(&self) -> Timestamp {
        self.certificate().map_or(self.ranked_at, Certificate::not_before)
    }

    pub fn activates_at(&self) -> Timestamp {
        self.activates_at
    }

    pub fn is_enabled(&self) -> bool {
        !self.switch.is_some_and(|switch| switch.disabled)
    }

    pub(super) fn set_enabled(&mut self, enabled: bool, now: Timestamp) {
        if enabled != self.is_enabled() {
            let after_last =
                self.switch.map(|last| super::later(last.at, Duration::from_millis(1)));
            self.switch =
                Some(Switch { at: after_last.map_or(now, |at| at.max(now)), disabled: !enabled });
        }
    }

    /// The greater seals. The fingerprint breaks ties the same way everywhere.
    pub(super) fn rank(&self) -> (Timestamp, Fingerprint) {
        (self.ranked_at, self.fingerprint())
    }

    pub(super) fn merge(&mut self, other: &Self) {
        if let (Some(ours), Some(theirs)) = (&self.certificate, &other.certificate)
            && (ours.not_before(), ours.pem()) < (theirs.not_before(), theirs.pem())
        {
            self.certificate = Some(theirs.clone());
        }
        self.activates_at = self.activates_at.max(other.activates_at);
        self.ranked_at = self.ranked_at.max(other.ranked_at);
        self.switch = self.switch.max(other.switch);
        self.is_urgent |= other.is_urgent;
    }
}
