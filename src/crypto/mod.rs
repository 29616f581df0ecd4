//! The envelope around one value, and the keys and certificates that it uses. No I/O.

mod certificate;
mod envelope;
mod fingerprint;
mod foreign;
mod private_key;
mod recipient;
mod rsa_envelope;
#[cfg(test)]
pub mod test_keys;

pub use certificate::Certificate;
pub use envelope::{Envelope, EnvelopeError, unfolded};
pub use fingerprint::Fingerprint;
pub use foreign::ForeignCiphertext;
pub use private_key::{KeySize, PrivateKey};
pub use recipient::Recipient;

/// Why one key does not open one envelope.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OpenError {
    /// The value was sealed for another key or under another label. OAEP cannot tell which.
    WrongKey,
    /// Key and label are right, but the rest was changed or cut off.
    Damaged,
    /// The key cannot be used now, which says nothing about whether it is the right one.
    Unavailable,
}

/// Why a key or certificate cannot be read, made or used. It never quotes the input.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The PEM framing or its base64 is broken.
    #[error("the PEM text is damaged or cut off")]
    DamagedPem,
    /// The text has no certificate.
    #[error("no PEM block \"CERTIFICATE\" was found")]
    NoCertificate,
    /// The text has no private key.
    #[error("no PEM block \"RSA PRIVATE KEY\" or \"PRIVATE KEY\" was found")]
    NoPrivateKey,
    /// The key needs a passphrase.
    #[error("the private key has a passphrase; remove it first, for example with `openssl pkey`")]
    Passphrase,
    /// The certificate is not X.509.
    #[error("the certificate is not valid X.509")]
    DamagedCertificate,
    /// The key is damaged, or of another kind or size.
    #[error("the key is not a valid RSA key of 2048 to 8192 bits")]
    Unsupported,
    /// The text is no fingerprint.
    #[error("a fingerprint is \"SHA256:\" and 43 characters of base64")]
    BadFingerprint,
    /// The cryptographic library failed.
    #[error("the cryptographic library could not {0}")]
    Library(&'static str),
}

/// SHA-256 over parts, each with its length, so that no two lists of parts collide.
pub fn digest<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> [u8; 32] {
    let mut context = aws_lc_rs::digest::Context::new(&aws_lc_rs::digest::SHA256);
    for part in parts {
        context.update(&(part.as_ref().len() as u64).to_be_bytes());
        context.update(part.as_ref());
    }
    sha256_bytes(&context.finish())
}

fn sha256_bytes(digest: &aws_lc_rs::digest::Digest) -> [u8; 32] {
    let mut bytes = [0; 32];
    bytes.copy_from_slice(digest.as_ref());
    bytes
}

fn pem_blocks(text: &[u8]) -> Result<Vec<pem::Pem>, KeyError> {
    const BEGIN: &[u8] = b"-----BEGIN ";
    // The parser passes over a block with no end, which would drop the last key of a cut-off file.
    let begun = text.windows(BEGIN.len()).filter(|window| *window == BEGIN).count();
    pem::parse_many(text).ok().filter(|blocks| blocks.len() == begun).ok_or(KeyError::DamagedPem)
}

const PEM_STYLE: pem::EncodeConfig = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
