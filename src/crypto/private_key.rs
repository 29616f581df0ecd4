//! An RSA private key: making, reading and writing one.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::encoding::{AsDer, Pkcs8V1Der};
use aws_lc_rs::rsa::{
    KeyPair, OAEP_SHA256_MGF1SHA256, OaepPrivateDecryptingKey, PrivateDecryptingKey,
};
use rsa::pkcs8::PrivateKeyInfoRef;
use rsa::pkcs8::der::Decode;
use zeroize::Zeroizing;

use super::{Fingerprint, KeyError, OpenError};

const PKCS1_TAG: &str = "RSA PRIVATE KEY";

/// The size of a new key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct KeySize(aws_lc_rs::rsa::KeySize);

impl KeySize {
    /// The quickest to make, for tests.
    #[cfg(any(test, fuzzing))]
    pub const SMALLEST: Self = Self(aws_lc_rs::rsa::KeySize::Rsa2048);
}

impl Default for KeySize {
    fn default() -> Self {
        Self(aws_lc_rs::rsa::KeySize::Rsa4096)
    }
}

impl std::str::FromStr for KeySize {
    type Err = &'static str;

    fn from_str(bits: &str) -> Result<Self, Self::Err> {
        use aws_lc_rs::rsa::KeySize::{Rsa2048, Rsa3072, Rsa4096, Rsa8192};
        match bits {
            "2048" => Ok(Self(Rsa2048)),
            "3072" => Ok(Self(Rsa3072)),
            "4096" => Ok(Self(Rsa4096)),
            "8192" => Ok(Self(Rsa8192)),
            _ => Err("use 2048, 3072, 4096 or 8192"),
        }
    }
}

/// A key that opens sealed values. It is cheap to clone, wiped when dropped and never printed.
#[derive(Clone)]
pub struct PrivateKey(Arc<Inner>);

struct Inner {
    key: PrivateDecryptingKey,
    fingerprint: Fingerprint,
}

impl PrivateKey {
    /// Takes up to seconds of CPU.
    pub(crate) fn generate(size: KeySize) -> Result<Self, KeyError> {
        Self::new(
            PrivateDecryptingKey::generate(size.0).map_err(|_| KeyError::Library("make a key"))?,
        )
    }

    /// Reads the first PKCS#1 or PKCS#8 key in PEM text.
    pub fn from_pem(text: &[u8]) -> Result<Self, KeyError> {
        Self::all_from_pem(text)?.into_iter().next().ok_or(KeyError::NoPrivateKey)
    }

    /// Reads every key in PEM text, and passes over other blocks.
    pub(crate) fn all_from_pem(text: &[u8]) -> Result<Vec<Self>, KeyError> {
        Self::each_from_pem(text)?.into_iter().collect()
    }

    /// As [`Self::all_from_pem`], but a key that cannot be used does not spoil the others.
    pub(crate) fn each_from_pem(text: &[u8]) -> Result<Vec<Result<Self, KeyError>>, KeyError> {
        Ok(super::pem_blocks(text)?.into_iter().filter_map(Self::from_block).collect())
    }

    fn from_block(block: pem::Pem) -> Option<Result<Self, KeyError>> {
        let tag = block.tag().to_owned();
        if tag == "ENCRYPTED PRIVATE KEY" || block.headers().get("DEK-Info").is_some() {
            return Some(Err(KeyError::Passphrase));
        }
        let der = Zeroizing::new(block.into_contents());
        match tag.as_str() {
            PKCS1_TAG => Some(Self::from_pkcs1(&der)),
            "PRIVATE KEY" => Some(Self::from_pkcs8(&der)),
            "EC PRIVATE KEY" | "OPENSSH PRIVATE KEY" => Some(Err(KeyError::Unsupported)),
            _ => None,
        }
    }

    fn from_pkcs1(der: &[u8]) -> Result<Self, KeyError> {
        let pair = KeyPair::from_der(der).map_err(|_| KeyError::Unsupported)?;
        Self::from_pkcs8(pair.as_der().map_err(|_| KeyError::Unsupported)?.as_ref())
    }

    fn from_pkcs8(der: &[u8]) -> Result<Self, KeyError> {
        Self::new(PrivateDecryptingKey::from_pkcs8(der).map_err(|_| KeyError::Unsupported)?)
    }

    fn new(key: PrivateDecryptingKey) -> Result<Self, KeyError> {
        let fingerprint = Fingerprint::of(&key.public_key())?;
        Ok(Self(Arc::new(Inner { key, fingerprint })))
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        self.0.fingerprint
    }

    /// PKCS#1, as Bitnami's controller writes it.
    pub(crate) fn to_pem(&self) -> Result<Zeroizing<Vec<u8>>, KeyError> {
        let pkcs8 = self.to_pkcs8()?;
        let info =
            PrivateKeyInfoRef::from_der(pkcs8.as_ref()).map_err(|_| KeyError::Unsupported)?;
        let block = pem::Pem::new(PKCS1_TAG, info.private_key.as_bytes());
        let text = Zeroizing::new(pem::encode_config(&block, super::PEM_STYLE).into_bytes());
        drop(Zeroizing::new(block.into_contents()));
        Ok(text)
    }

    pub(super) fn to_pkcs8(&self) -> Result<Pkcs8V1Der<'static>, KeyError> {
        self.0.key.as_der().map_err(|_| KeyError::Library("write a key"))
    }

    pub(super) fn modulus_bytes(&self) -> usize {
        self.0.key.key_size_bytes()
    }

    /// One private-key operation.
    pub(super) fn unwrap_key(
        &self,
        wrapped: &[u8],
        label: &str,
    ) -> Result<Zeroizing<Vec<u8>>, OpenError> {
        let oaep = OaepPrivateDecryptingKey::new(self.0.key.clone())
            .map_err(|_| OpenError::Unavailable)?;
        let mut buffer = Zeroizing::new(vec![0; self.modulus_bytes()]);
        let label = Some(label.as_bytes());
        let unwrapped = oaep.decrypt(&OAEP_SHA256_MGF1SHA256, wrapped, &mut buffer, label);
        let length = unwrapped.map_err(|_| OpenError::WrongKey)?.len();
        buffer.truncate(length);
        Ok(buffer)
    }
}

impl PartialEq for PrivateKey {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint() == other.fingerprint()
    }
}

impl fmt::Debug for PrivateKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PrivateKey({})", self.fingerprint())
    }
}

#[cfg(test)]
mod tests {
    use super::super::test_keys::pair;
    use super::*;

    #[test]
    fn a_file_that_is_cut_off_in_its_last_key_is_an_error() {
        let text =
            [pair(0).0.to_pem().unwrap().to_vec(), pair(1).0.to_pem().unwrap().to_vec()].concat();
        assert_eq!(PrivateKey::all_from_pem(&text), Ok(vec![pair(0).0, pair(1).0]));
        assert_eq!(PrivateKey::all_from_pem(&text[..text.len() - 99]), Err(KeyError::DamagedPem));
    }
}
