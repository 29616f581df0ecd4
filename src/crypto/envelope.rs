//! One sealed value, whichever way it is encrypted. This is the only reader of ciphertext.

use std::fmt;
use std::str::FromStr;

use data_encoding::BASE64;
use zeroize::Zeroizing;

use super::age_envelope::AgeEnvelope;
use super::rsa_envelope::RsaEnvelope;
use super::{
    EnvelopeKind, Fingerprint, KeyError, MAX_RECIPIENTS, OpenError, PrivateKey, Recipient,
    age_header,
};

/// As text, an envelope is the base64 of its bytes.
#[derive(Clone, Debug, PartialEq)]
pub enum Envelope {
    Rsa(RsaEnvelope),
    Age(AgeEnvelope),
}

/// The place that a value is sealed for, and the only one in which it opens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Binding<'a> {
    /// Names the scope.
    pub label: &'a str,
    /// Only the age envelope binds it.
    pub item: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum EnvelopeError {
    #[error("is not valid base64")]
    NotBase64,
    #[error("is not a value that was sealed with an RSA key of 2048 to 8192 bits")]
    NotSealed,
    #[error("is cut off")]
    CutOff,
    #[error("is an age file that is bound to no scope and item, as tenantseal's are")]
    NoBinding,
    #[error("is an age file with two bindings")]
    TwoBindings,
    #[error("is an age file with a recipient that is not post-quantum (mlkem768x25519)")]
    OtherRecipient,
    #[error("is an age file with more than {MAX_RECIPIENTS} recipients")]
    TooManyRecipients,
    #[error(
        "is an age file whose header is over {} bytes or {} lines",
        age_header::MAX_BYTES,
        age_header::MAX_LINES
    )]
    HeaderTooLarge,
    #[error("is an age file whose header is damaged")]
    DamagedHeader,
    #[error("is an age file of a version that this release does not know")]
    LaterVersion,
}

impl Envelope {
    pub fn seal(recipient: &Recipient, binding: Binding, value: &[u8]) -> Result<Self, KeyError> {
        match recipient {
            Recipient::Certificate(to) => {
                RsaEnvelope::seal(to, binding.label, value).map(Self::Rsa)
            }
            Recipient::Age(to) => AgeEnvelope::seal(to, binding, value).map(Self::Age),
        }
    }

    /// Whether a value could start with this text. Other base64 seldom starts with "age", or with
    /// the length of a key that is a multiple of 512 bits.
    pub fn may_start(text: &str) -> bool {
        match text.as_bytes() {
            [b'A', second, b'A'..=b'D', ..] => b"QUYcgkosw048".contains(second),
            start => matches!(start, [b'B', b'A', b'A'..=b'D', ..] | [b'Y', b'W', b'd', b'l', ..]),
        }
    }

    pub fn kind(&self) -> EnvelopeKind {
        match self {
            Self::Rsa(_) => EnvelopeKind::Rsa,
            Self::Age(_) => EnvelopeKind::Age,
        }
    }

    /// What it says that it is sealed for; an RSA envelope does not say. It opens nowhere else, but
    /// only a key shows that it opens there.
    pub fn binding(&self) -> Option<Binding<'_>> {
        match self {
            Self::Rsa(_) => None,
            Self::Age(envelope) => Some(envelope.binding()),
        }
    }

    /// The keys that it says it is sealed to; an RSA envelope names none. No other key is tried.
    pub fn named_keys(&self) -> &[Fingerprint] {
        match self {
            Self::Rsa(_) => &[],
            Self::Age(envelope) => envelope.keys(),
        }
    }

    /// Whether the key is worth a trial, which costs nothing to find out.
    pub fn fits(&self, key: &PrivateKey) -> bool {
        match self {
            Self::Rsa(envelope) => envelope.fits(key),
            Self::Age(envelope) => {
                key.kind() == EnvelopeKind::Age && envelope.keys().contains(&key.fingerprint())
            }
        }
    }

    /// One private-key operation.
    pub fn open(
        &self,
        key: &PrivateKey,
        binding: Binding,
    ) -> Result<Zeroizing<Vec<u8>>, OpenError> {
        match self {
            Self::Rsa(envelope) => envelope.open(key, binding.label),
            Self::Age(envelope) => envelope.open(key.age().ok_or(OpenError::WrongKey)?, binding),
        }
    }

    /// The length of the value inside, which no envelope hides.
    pub fn value_bytes(&self) -> usize {
        match self {
            Self::Rsa(envelope) => envelope.value_bytes(),
            Self::Age(envelope) => envelope.value_bytes(),
        }
    }
}

/// Ciphertext without the white space with which editors and YAML blocks fold long lines.
pub fn unfolded(ciphertext: &str) -> String {
    ciphertext.split_ascii_whitespace().collect()
}

impl FromStr for Envelope {
    type Err = EnvelopeError;

    fn from_str(text: &str) -> Result<Self, EnvelopeError> {
        let text = unfolded(text);
        // The decoder would take padding in the middle for the start of another value.
        let symbols = text.trim_end_matches('=');
        let is_one_value = !symbols.contains('=');
        let bytes =
            BASE64.decode(text.as_bytes()).ok().filter(|_| is_one_value).ok_or_else(|| {
                let is_symbol = |byte: u8| byte.is_ascii_alphanumeric() || b"+/".contains(&byte);
                match symbols.bytes().all(is_symbol) {
                    true => EnvelopeError::CutOff,
                    false => EnvelopeError::NotBase64,
                }
            })?;
        match bytes.starts_with(age_header::MAGIC) {
            true => AgeEnvelope::from_bytes(bytes).map(Self::Age),
            false => RsaEnvelope::from_bytes(&bytes).map(Self::Rsa),
        }
    }
}

impl fmt::Display for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rsa(envelope) => f.write_str(&BASE64.encode(&envelope.to_bytes())),
            Self::Age(envelope) => f.write_str(&BASE64.encode(envelope.bytes())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::test_keys::pair;
    use super::*;

    fn under(label: &str) -> Binding<'_> {
        Binding { label, item: "item" }
    }

    #[test]
    fn any_change_to_ciphertext_label_or_key_fails_to_open() {
        let (key, recipient) = (pair(0).0, Recipient::from(pair(0).1));
        let mut rng = fastrand::Rng::with_seed(7);
        let open = |bytes: &[u8], key: &PrivateKey, label: &str| {
            BASE64.encode(bytes).parse::<Envelope>().ok()?.open(key, under(label)).ok()
        };
        for _ in 0..100 {
            let value: Vec<u8> = (0..rng.usize(..80)).map(|_| rng.u8(..)).collect();
            let label: String = (0..rng.usize(..9)).map(|_| rng.lowercase()).collect();
            let text = Envelope::seal(&recipient, under(&label), &value).unwrap().to_string();
            let bytes = BASE64.decode(text.as_bytes()).unwrap();
            assert_eq!(*open(&bytes, &key, &label).unwrap(), value);

            let mut flipped = bytes.clone();
            flipped[rng.usize(..bytes.len())] ^= 1 << rng.u8(..8);
            assert!(open(&flipped, &key, &label).is_none());
            assert!(open(&bytes[..rng.usize(..bytes.len())], &key, &label).is_none());
            assert!(open(&[&bytes[..], &[0]].concat(), &key, &label).is_none());
            assert!(open(&bytes, &key, &format!("{label}{}", rng.lowercase())).is_none());
            assert!(open(&bytes, &pair(1).0, &label).is_none());
        }
    }

    #[test]
    fn malformed_text_is_told_apart_and_folded_text_is_read() {
        let envelope = Envelope::seal(&pair(0).1.into(), under(""), b"value").unwrap();
        let text = envelope.to_string();
        assert_eq!(format!("{}\r\n {}\n", &text[..70], &text[70..]).parse(), Ok(envelope));
        assert_eq!("hunter!2".parse::<Envelope>(), Err(EnvelopeError::NotBase64));
        assert_eq!("aHVudGVyMg==".parse::<Envelope>(), Err(EnvelopeError::NotSealed));
        for length in 100..104 {
            assert_eq!(text[..length].parse::<Envelope>(), Err(EnvelopeError::CutOff));
        }
    }
}
