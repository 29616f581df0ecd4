//! The two halves of a hybrid post-quantum age key, `mlkem768x25519`.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use age::secrecy::ExposeSecret;
use itertools::Itertools;
use zeroize::Zeroizing;

use super::{Fingerprint, KeyError};

/// The most keys that one value may be sealed to.
pub const MAX_RECIPIENTS: usize = 8;
/// How every age identity starts, also a classical one.
pub const IDENTITY_MARK: &str = "AGE-SECRET-KEY-";
const HYBRID_IDENTITY_MARK: &str = "AGE-SECRET-KEY-PQ-1";
pub(super) const HYBRID_RECIPIENT_MARK: &str = "age1pq1";

/// The private half.
pub(super) struct AgeIdentity {
    pub(super) key: age::pq::Identity,
    pub(super) recipient: AgeRecipient,
}

impl AgeIdentity {
    pub(super) fn generate() -> Self {
        Self::new(age::pq::Identity::generate())
    }

    /// Every identity in a file as `age-keygen` writes it. Other lines are passed over.
    pub(super) fn each_in(text: &[u8]) -> impl Iterator<Item = Result<Self, KeyError>> {
        let lines = text.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii);
        let lines = lines.map(|line| line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line));
        lines.filter(|line| line.starts_with(IDENTITY_MARK.as_bytes())).map(|line| {
            if !line.starts_with(HYBRID_IDENTITY_MARK.as_bytes()) {
                return Err(KeyError::NotHybrid);
            }
            let key = str::from_utf8(line).ok().and_then(|line| line.parse().ok());
            key.map(Self::new).ok_or(KeyError::DamagedIdentity)
        })
    }

    fn new(key: age::pq::Identity) -> Self {
        Self { recipient: AgeRecipient::new(key.to_public()), key }
    }

    pub(super) fn to_line(&self) -> Zeroizing<Vec<u8>> {
        Zeroizing::new([self.key.to_string().expose_secret().as_bytes(), b"\n"].concat())
    }
}

/// The public half, `age1pq1…`. It is cheap to clone.
#[derive(Clone)]
pub struct AgeRecipient(Arc<Public>);

struct Public {
    key: age::pq::Recipient,
    text: String,
    fingerprint: Fingerprint,
}

impl AgeRecipient {
    fn new(key: age::pq::Recipient) -> Self {
        let text = key.to_string();
        Self(Arc::new(Public { key, fingerprint: Fingerprint::of_text(&text), text }))
    }

    /// Whether a word is meant as a key of age, and so is no name of a file.
    pub fn is_meant_by(word: &str) -> bool {
        let is_bech32 = word.len() > 32 && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
        (word.starts_with("age1") && is_bech32) || word.contains(IDENTITY_MARK)
    }

    /// Splits a file as `age -R` does: one recipient a line, with `#` before a comment. Each comes
    /// with the number of its line.
    pub fn lines_in(text: &str) -> impl Iterator<Item = (&str, usize)> {
        let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
        let lines = lines.flat_map(|(line, at)| line.split('\r').map(move |it| (it.trim(), at)));
        lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
    }

    /// Reads such a file. An error comes with the number of its line.
    pub fn all_in(text: &str) -> Result<Vec<Self>, (Option<usize>, KeyError)> {
        if text.contains(IDENTITY_MARK) {
            return Err((None, KeyError::IdentityForRecipient));
        }
        let lines = Self::lines_in(text).unique_by(|(line, _)| *line).take(MAX_RECIPIENTS + 1);
        let all: Vec<_> = lines
            .map(|(line, at)| line.parse().map_err(|cause| (Some(at), cause)))
            .try_collect()?;
        match all.len() {
            0 => Err((None, KeyError::NoRecipient)),
            1..=MAX_RECIPIENTS => Ok(all),
            _ => Err((None, KeyError::TooManyRecipients)),
        }
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.0.fingerprint
    }

    pub(super) fn key(&self) -> &age::pq::Recipient {
        &self.0.key
    }
}

impl FromStr for AgeRecipient {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        if text.starts_with(HYBRID_RECIPIENT_MARK) {
            text.parse().map(Self::new).map_err(|_| KeyError::DamagedRecipient)
        } else if text.contains(IDENTITY_MARK) {
            Err(KeyError::IdentityForRecipient)
        } else if text.starts_with("age1") || text.starts_with("ssh-") {
            Err(KeyError::NotHybrid)
        } else {
            Err(KeyError::NoRecipient)
        }
    }
}

impl PartialEq for AgeRecipient {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint() == other.fingerprint()
    }
}

impl fmt::Display for AgeRecipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}

impl fmt::Debug for AgeRecipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AgeRecipient({})", self.fingerprint())
    }
}

/// From one to [`MAX_RECIPIENTS`] different recipients, in the order of their fingerprints.
#[derive(Clone, Debug, PartialEq)]
pub struct AgeRecipients(Vec<AgeRecipient>);

impl AgeRecipients {
    pub fn new(recipients: impl IntoIterator<Item = AgeRecipient>) -> Result<Self, KeyError> {
        let all = recipients.into_iter().sorted_by_key(AgeRecipient::fingerprint).dedup();
        let all = all.collect_vec();
        match all.len() {
            0 => Err(KeyError::NoRecipient),
            1..=MAX_RECIPIENTS => Ok(Self(all)),
            _ => Err(KeyError::TooManyRecipients),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &AgeRecipient> {
        self.0.iter()
    }
}

impl From<AgeRecipient> for AgeRecipients {
    fn from(recipient: AgeRecipient) -> Self {
        Self(vec![recipient])
    }
}
