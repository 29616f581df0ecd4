//! A key's name. For RSA it is OpenSSH's SHA-256 fingerprint, as Bitnami's controller logs it, and for
//! age the SHA-256 of the recipient's text. Both look alike, so that a release which knows only RSA
//! carries either along in its records.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::digest::{Context, SHA256, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{PublicEncryptingKey, PublicKey};
use data_encoding::{BASE64_NOPAD, HEXLOWER};

use super::KeyError;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    pub(super) fn of(key: &PublicEncryptingKey) -> Result<Self, KeyError> {
        let der = key.as_der().map_err(|_| KeyError::Unsupported)?;
        let key = PublicKey::from_der(der.as_ref()).map_err(|_| KeyError::Unsupported)?;
        let (exponent, modulus) = (key.exponent(), key.modulus());
        let mut context = Context::new(&SHA256);
        for field in [
            b"ssh-rsa",
            exponent.big_endian_without_leading_zero(),
            modulus.big_endian_without_leading_zero(),
        ] {
            // SSH integers are signed, so a set top bit needs a zero before it.
            let sign: &[u8] = if field.first().is_some_and(|b| b & 0x80 != 0) { &[0] } else { &[] };
            context.update(&((sign.len() + field.len()) as u32).to_be_bytes());
            context.update(sign);
            context.update(field);
        }
        Ok(Self(super::sha256_bytes(&context.finish())))
    }

    pub(super) fn of_text(recipient: &str) -> Self {
        Self(super::sha256_bytes(&digest(&SHA256, recipient.as_bytes())))
    }

    /// The form that fits in the name of a Secret's item.
    pub fn to_hex(self) -> String {
        HEXLOWER.encode(&self.0)
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        HEXLOWER.decode(text.as_bytes()).ok()?.try_into().ok().map(Self)
    }
}

impl FromStr for Fingerprint {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        text.strip_prefix("SHA256:")
            .and_then(|text| BASE64_NOPAD.decode(text.as_bytes()).ok()?.try_into().ok())
            .map(Self)
            .ok_or(KeyError::BadFingerprint)
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SHA256:{}", BASE64_NOPAD.encode(&self.0))
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
