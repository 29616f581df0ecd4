//! Telling other tools' ciphertext by its mark, so that it is not sealed in place of a password.

use std::fmt;

/// Ciphertext, by the tool that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ForeignCiphertext {
    tool: &'static str,
    extent: Extent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Extent {
    /// It opens only where it came from: SOPS keeps the key in the rest of the file, and git-crypt
    /// in the repository.
    Stranded,
    /// All of the bytes are one message, which an application may open by itself.
    Whole,
    /// A file with some values encrypted.
    Within,
}

const SOPS: &str = "ENC[AES256_GCM,";

/// How each tool's ciphertext starts.
const MARKS: &[(&str, &str, Extent)] = &[
    (SOPS, "SOPS", Extent::Stranded),
    ("\0GITCRYPT\0", "git-crypt", Extent::Stranded),
    ("age-encryption.org/v1\n", "age", Extent::Whole),
    ("-----BEGIN AGE ENCRYPTED FILE-----", "age", Extent::Whole),
    ("-----BEGIN PGP MESSAGE-----", "PGP", Extent::Whole),
    ("$ANSIBLE_VAULT;", "Ansible Vault", Extent::Whole),
    ("ENC[PKCS7,", "eyaml", Extent::Whole),
    ("ENC[GPG,", "eyaml", Extent::Whole),
    ("EJ[1:", "ejson", Extent::Whole),
    ("encrypted:B", "dotenvx", Extent::Whole),
    ("vault:v1:", "Vault", Extent::Whole),
    ("{cipher}", "Spring Cloud Config", Extent::Whole),
    ("ENC(", "Jasypt", Extent::Whole),
    ("Salted__", "OpenSSL", Extent::Whole),
    ("U2FsdGVkX1", "OpenSSL", Extent::Whole),
];

impl ForeignCiphertext {
    /// If the bytes start as ciphertext.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.trim_ascii_start();
        let bytes =
            [b"\"", b"'"].iter().find_map(|quote| bytes.strip_prefix(*quote)).unwrap_or(bytes);
        let found = MARKS.iter().find(|(mark, ..)| bytes.starts_with(mark.as_bytes()));
        found.map(|&(_, tool, extent)| Self { tool, extent })
    }

    /// As [`Self::of`], and also if they are a file that SOPS encrypted.
    pub fn within(bytes: &[u8]) -> Option<Self> {
        let is_sops = || str::from_utf8(bytes).is_ok_and(|text| text.contains(SOPS));
        Self::of(bytes)
            .or_else(|| is_sops().then_some(Self { tool: "SOPS", extent: Extent::Within }))
    }

    /// Whether nothing could make use of it in a Secret.
    pub fn is_stranded(&self) -> bool {
        self.extent == Extent::Stranded
    }
}

/// Follows "is".
impl fmt::Display for ForeignCiphertext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "encrypted with {}: decrypt it first", self.tool)
    }
}
