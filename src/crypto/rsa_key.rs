//! An RSA private key: making, reading and writing one.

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

pub(super) struct RsaKey {
    key: PrivateDecryptingKey,
    pub(super) fingerprint: Fingerprint,
}

impl RsaKey {
    /// Takes up to seconds of CPU.
    pub(super) fn generate(size: KeySize) -> Result<Self, KeyError> {
        Self::new(
            PrivateDecryptingKey::generate(size.0).map_err(|_| KeyError::Library("make a key"))?,
        )
    }

    /// Every PKCS#1 or PKCS#8 key in PEM text. Other blocks are passed over.
    pub(super) fn each_in(text: &[u8]) -> Result<Vec<Result<Self, KeyError>>, KeyError> {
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
        Ok(Self { key, fingerprint })
    }

    /// PKCS#1, as Bitnami's controller writes it.
    pub(super) fn to_pem(&self) -> Result<Zeroizing<Vec<u8>>, KeyError> {
        let pkcs8 = self.to_pkcs8()?;
        let info =
            PrivateKeyInfoRef::from_der(pkcs8.as_ref()).map_err(|_| KeyError::Unsupported)?;
        let block = pem::Pem::new(PKCS1_TAG, info.private_key.as_bytes());
        let text = Zeroizing::new(pem::encode_config(&block, super::PEM_STYLE).into_bytes());
        drop(Zeroizing::new(block.into_contents()));
        Ok(text)
    }

    pub(super) fn to_pkcs8(&self) -> Result<Pkcs8V1Der<'static>, KeyError> {
        self.key.as_der().map_err(|_| KeyError::Library("write a key"))
    }

    pub(super) fn modulus_bytes(&self) -> usize {
        self.key.key_size_bytes()
    }

    /// One private-key operation.
    pub(super) fn unwrap_key(
        &self,
        wrapped: &[u8],
        label: &str,
    ) -> Result<Zeroizing<Vec<u8>>, OpenError> {
        let oaep =
            OaepPrivateDecryptingKey::new(self.key.clone()).map_err(|_| OpenError::Unavailable)?;
        let mut buffer = Zeroizing::new(vec![0; self.modulus_bytes()]);
        let label = Some(label.as_bytes());
        let unwrapped = oaep.decrypt(&OAEP_SHA256_MGF1SHA256, wrapped, &mut buffer, label);
        let length = unwrapped.map_err(|_| OpenError::WrongKey)?.len();
        buffer.truncate(length);
        Ok(buffer)
    }
}
