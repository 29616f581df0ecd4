//! The two ways in which a value can be sealed.

use std::fmt;

/// An envelope's format, and so the kind of key that opens it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[cfg_attr(feature = "programs", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum EnvelopeKind {
    Rsa,
    Age,
}

impl EnvelopeKind {
    pub const ALL: [Self; 2] = [Self::Rsa, Self::Age];

    /// What people seal with.
    pub fn public_half(self) -> &'static str {
        match self {
            Self::Rsa => "certificate",
            Self::Age => "age recipient",
        }
    }

    /// What the text would be read as. It looks only at the start, so it need not be whole.
    pub fn of(ciphertext: &str) -> Self {
        /// The base64 of `age-encryption.org`.
        const AGE: &[u8] = b"YWdlLWVuY3J5cHRpb24ub3Jn";
        let symbols = ciphertext.bytes().filter(|byte| !byte.is_ascii_whitespace());
        if symbols.take(AGE.len()).eq(AGE.iter().copied()) { Self::Age } else { Self::Rsa }
    }
}

impl fmt::Display for EnvelopeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rsa => "rsa",
            Self::Age => "age",
        })
    }
}
