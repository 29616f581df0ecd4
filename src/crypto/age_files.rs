//! Whole age files, for backups and for a wrapped keyring. Unlike the envelope, these also take the
//! classical kind of key that a plain `age-keygen` makes.

use std::collections::{BTreeSet, HashSet};
use std::fmt;
use std::io::{Read, Write};
use std::str::FromStr;

use age::{DecryptError, Decryptor, EncryptError, Encryptor};
use age_core::format::{FileKey, Stanza};
use itertools::Itertools;
use zeroize::Zeroizing;

use super::age_header::MAGIC;
use super::age_keys::HYBRID_RECIPIENT_MARK;
use super::{Fingerprint, IDENTITY_MARK, MAX_RECIPIENTS};

const ARMOR_TAG: &str = "AGE ENCRYPTED FILE";
/// The crate reads the header again for each of its lines, so both are bounded.
const MAX_HEADER_LINES: usize = 64;
const MAX_HEADER_BYTES: usize = 256 * 1024;

/// It never quotes the input.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum AgeFileError {
    #[error(
        "expected an age recipient, which starts with age1; one for SSH or a plugin will not do"
    )]
    NoRecipient,
    #[error("this is a private key, not a recipient; `age-keygen -y FILE` prints its recipient")]
    IdentityForRecipient,
    #[error("a classical recipient beside a post-quantum one would undo it: use one kind")]
    MixedRecipients,
    #[error("there may be at most {MAX_RECIPIENTS} recipients or identities")]
    TooMany,
    #[error("it holds no age identity, which is a line that starts with {IDENTITY_MARK}")]
    NoIdentity,
    #[error("an age identity in it is damaged or cut off")]
    DamagedIdentity,
    #[error("it was not encrypted to any identity that was given")]
    WrongIdentity,
    #[error("the age file is damaged or cut off")]
    Damaged,
    #[error("the cryptographic library could not encrypt")]
    Library,
}

/// `age1…` or `age1pq1…`
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileRecipient(String);

impl FileRecipient {
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of_text(&self.0)
    }

    #[expect(deprecated, reason = "it is what a plain `age-keygen` makes")]
    fn key(&self) -> Option<Box<dyn age::Recipient>> {
        Some(match self.0.starts_with(HYBRID_RECIPIENT_MARK) {
            true => Box::new(self.0.parse::<age::pq::Recipient>().ok()?),
            false => Box::new(self.0.parse::<age::x25519::Recipient>().ok()?),
        })
    }
}

impl FromStr for FileRecipient {
    type Err = AgeFileError;

    fn from_str(text: &str) -> Result<Self, AgeFileError> {
        if text.contains(IDENTITY_MARK) {
            return Err(AgeFileError::IdentityForRecipient);
        }
        let recipient = Self(text.trim().to_ascii_lowercase());
        recipient.key().map(|_| recipient).ok_or(AgeFileError::NoRecipient)
    }
}

impl fmt::Display for FileRecipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// At least one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileRecipients(BTreeSet<FileRecipient>);

impl FileRecipients {
    /// As the `age` command does, this refuses to mix the two kinds.
    pub fn new(all: impl IntoIterator<Item = FileRecipient>) -> Result<Self, AgeFileError> {
        let all = BTreeSet::from_iter(all);
        match all.len() {
            0 => Err(AgeFileError::NoRecipient),
            count if count > MAX_RECIPIENTS => Err(AgeFileError::TooMany),
            _ if all.iter().map(|it| it.0.starts_with(HYBRID_RECIPIENT_MARK)).all_equal() => {
                Ok(Self(all))
            }
            _ => Err(AgeFileError::MixedRecipients),
        }
    }

    /// Of whichever kinds. The file is then only as strong as the weakest.
    pub fn and(mut self, others: &Self) -> Self {
        self.0.extend(others.0.iter().cloned());
        self
    }

    /// Reads what [`fmt::Display`] wrote.
    pub fn read(text: &str) -> Option<Self> {
        let each = text.split(',').take(2 * MAX_RECIPIENTS).map(|word| word.parse().ok());
        each.collect::<Option<_>>().map(Self)
    }

    pub fn fingerprints(&self) -> BTreeSet<Fingerprint> {
        self.0.iter().map(FileRecipient::fingerprint).collect()
    }
}

impl fmt::Display for FileRecipients {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().join(","))
    }
}

/// The private halves. They are wiped when dropped, and never printed.
#[derive(Default)]
pub struct Identities(Vec<(FileRecipient, Box<dyn age::Identity + Send + Sync>)>);

impl Identities {
    /// Adds those of a file as `age-keygen` writes it. Other lines are passed over.
    pub fn add(&mut self, file: &[u8]) -> Result<(), AgeFileError> {
        let text = Zeroizing::new(encoding_rs::UTF_8.decode(file).0.into_owned());
        let lines = text.split(['\r', '\n']).map(str::trim);
        let lines = lines.filter(|line| line.starts_with(IDENTITY_MARK)).unique().collect_vec();
        match lines.len() {
            0 => return Err(AgeFileError::NoIdentity),
            count if count > MAX_RECIPIENTS => return Err(AgeFileError::TooMany),
            _ => {}
        }
        for line in lines {
            let named = |public: &dyn fmt::Display| FileRecipient(public.to_string());
            self.0.push(
                match (line.parse::<age::pq::Identity>(), line.parse::<age::x25519::Identity>()) {
                    (Ok(key), _) => (named(&key.to_public()), Box::new(key)),
                    (_, Ok(key)) => (named(&key.to_public()), Box::new(key)),
                    _ => return Err(AgeFileError::DamagedIdentity),
                },
            );
        }
        Ok(())
    }

    /// None if there is no identity.
    pub fn recipients(&self) -> Option<FileRecipients> {
        let all: BTreeSet<_> = self.0.iter().map(|(public, _)| public.clone()).collect();
        (!all.is_empty()).then_some(FileRecipients(all))
    }
}

/// An age file whose header is of a size that the crate can take.
pub struct AgeFile {
    bytes: Vec<u8>,
    header: String,
}

impl AgeFile {
    /// `note` becomes a stanza of the header, tag first. Anybody can read it, and `age` passes over it.
    pub fn encrypt(
        to: &FileRecipients,
        note: &[String],
        plain: &[u8],
    ) -> Result<Self, AgeFileError> {
        let encrypt = || {
            let keys = to.0.iter().map(FileRecipient::key).collect::<Option<_>>()?;
            let all: &dyn age::Recipient = &Noted { keys, note };
            let mut writer =
                Encryptor::with_recipients([all].into_iter()).ok()?.wrap_output(Vec::new()).ok()?;
            writer.write_all(plain).ok()?;
            Self::from_binary(writer.finish().ok()?).ok()
        };
        encrypt().ok_or(AgeFileError::Library)
    }

    /// None if the bytes do not start as an age file does, with armor or without.
    pub fn read(bytes: &[u8]) -> Option<Result<Self, AgeFileError>> {
        if bytes.starts_with(MAGIC) {
            return Some(Self::from_binary(bytes.to_vec()));
        }
        let text = Zeroizing::new(encoding_rs::UTF_8.decode(bytes).0.into_owned());
        text.trim_start().strip_prefix("-----BEGIN ")?.strip_prefix(ARMOR_TAG)?;
        let blocks = super::pem_blocks(text.as_bytes()).ok();
        let only = blocks.and_then(|blocks| blocks.into_iter().exactly_one().ok());
        Some(only.ok_or(AgeFileError::Damaged).and_then(|it| Self::from_binary(it.into_contents())))
    }

    fn from_binary(bytes: Vec<u8>) -> Result<Self, AgeFileError> {
        let start = bytes.get(..MAX_HEADER_BYTES).unwrap_or(&bytes);
        let lines = start.split(|byte| *byte == b'\n').take(MAX_HEADER_LINES).collect_vec();
        let end =
            lines.iter().position(|line| line.starts_with(b"--- ")).ok_or(AgeFileError::Damaged)?;
        let header = lines.iter().take(end).map(|line| String::from_utf8_lossy(line)).join("\n");
        Ok(Self { bytes, header })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn armored(&self) -> String {
        pem::encode_config(&pem::Pem::new(ARMOR_TAG, self.bytes.clone()), super::PEM_STYLE)
    }

    /// What follows `tag` in the header's stanza of that tag.
    pub fn note(&self, tag: &str) -> Option<Vec<&str>> {
        let start = format!("-> {tag} ");
        Some(self.header.lines().find_map(|line| line.strip_prefix(&start))?.split(' ').collect())
    }

    pub fn decrypt(&self, identities: &Identities) -> Result<Zeroizing<Vec<u8>>, AgeFileError> {
        let keys = identities.0.iter().map(|(_, key)| &**key as &dyn age::Identity);
        let opened = Decryptor::new_buffered(self.bytes()).and_then(|file| file.decrypt(keys));
        let mut reader = opened.map_err(|error| match error {
            DecryptError::NoMatchingKeys => AgeFileError::WrongIdentity,
            _ => AgeFileError::Damaged,
        })?;
        // With room to spare, so that it never moves and leaves a copy behind.
        let mut plain = Zeroizing::new(Vec::with_capacity(self.bytes.len()));
        reader.read_to_end(&mut plain).map(|_| plain).map_err(|_| AgeFileError::Damaged)
    }
}

/// The recipients' stanzas, and then the note.
struct Noted<'a> {
    keys: Vec<Box<dyn age::Recipient>>,
    note: &'a [String],
}

impl age::Recipient for Noted<'_> {
    fn wrap_file_key(&self, key: &FileKey) -> Result<(Vec<Stanza>, HashSet<String>), EncryptError> {
        let mut stanzas = Vec::new();
        for recipient in &self.keys {
            stanzas.extend(recipient.wrap_file_key(key)?.0);
        }
        if let [tag, args @ ..] = self.note {
            stanzas.push(Stanza { tag: tag.clone(), args: args.to_vec(), body: Vec::new() });
        }
        Ok((stanzas, HashSet::new()))
    }
}

#[cfg(test)]
impl Identities {
    /// A classical identity and a hybrid one, each also as its file.
    #[expect(deprecated)]
    pub fn examples() -> [(Self, String); 2] {
        use age::secrecy::ExposeSecret;
        let lines = [
            age::x25519::Identity::generate().to_string(),
            age::pq::Identity::generate().to_string(),
        ];
        lines.map(|line| {
            let (mut identities, file) =
                (Self::default(), format!("# made\n{}\n", line.expose_secret()));
            identities.add(file.as_bytes()).unwrap();
            (identities, file)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str) -> Vec<u8> {
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
    }

    #[test]
    fn a_file_opens_however_it_was_saved_and_only_whole_and_with_its_identity() {
        let [(classical, its_file), (hybrid, _)] = Identities::examples();
        let to = classical.recipients().unwrap();
        let file = AgeFile::encrypt(&to, &["tag".into(), "a".into(), "b".into()], b"keys").unwrap();
        let open =
            |bytes: &[u8], with| AgeFile::read(bytes).unwrap()?.decrypt(with).map(|it| it.to_vec());
        let (armored, mut from_windows) = (file.armored(), Identities::default());
        from_windows.add(&utf16(&its_file.replace('\n', "\r\n"))).unwrap();

        for saved in [
            file.bytes().to_vec(),
            armored.replace('\n', "\r\n").into(),
            utf16(&armored),
            format!("\n{armored}\n").into(),
        ] {
            assert_eq!(open(&saved, &from_windows), Ok(b"keys".to_vec()));
        }
        assert_eq!(file.note("tag"), Some(vec!["a", "b"]));
        assert_eq!(open(file.bytes(), &hybrid), Err(AgeFileError::WrongIdentity));
        for end in MAGIC.len()..file.bytes().len() {
            assert_eq!(open(&file.bytes()[..end], &classical), Err(AgeFileError::Damaged), "{end}");
            let mut altered = file.bytes().to_vec();
            altered[end] ^= 1;
            assert!(open(&altered, &classical).is_err(), "{end}");
        }
        let endless = [MAGIC, b"/v1\n", &b"-> a\n\n".repeat(10_000), b"--- a\n"].concat();
        assert_eq!(open(&endless, &classical), Err(AgeFileError::Damaged));
    }

    #[test]
    fn recipients_are_of_one_kind_and_are_no_identities() {
        let [(classical, file), (hybrid, _)] = Identities::examples();
        let both = classical.recipients().unwrap().and(&hybrid.recipients().unwrap());
        assert_eq!(FileRecipients::read(&both.to_string()).as_ref(), Some(&both));
        assert_eq!(FileRecipients::new(both.0.clone()), Err(AgeFileError::MixedRecipients));
        let wrapped = AgeFile::encrypt(&both, &[], b"keys").unwrap();
        assert!(wrapped.decrypt(&classical).is_ok() && wrapped.decrypt(&hybrid).is_ok());
        assert_eq!(file.parse::<FileRecipient>(), Err(AgeFileError::IdentityForRecipient));
        assert_eq!("ssh-ed25519 AAAA".parse::<FileRecipient>(), Err(AgeFileError::NoRecipient));
    }
}
