//! The age envelope: one age v1 file, whose header has a stanza of ours.
//!
//! That stanza, `-> tenantseal.dev/v1 <scope> <item> <key ids…>`, wraps no key. The header's MAC
//! covers it, so whoever cannot open the value cannot change it. Other tools pass over it.

use std::collections::HashSet;
use std::io::{Read, Write};

use age::{DecryptError, Decryptor, EncryptError, Encryptor};
use age_core::format::{FileKey, Stanza};
use zeroize::Zeroizing;

use super::age_header::{self, BINDING_TAG, Header, RECIPIENT_TAG};
use super::age_keys::AgeIdentity;
use super::{
    AgeRecipient, AgeRecipients, Binding, EnvelopeError, Fingerprint, KeyError, OpenError,
};

const NONCE_BYTES: usize = 16;
const TAG_BYTES: usize = 16;
const SEALED_CHUNK_BYTES: usize = 64 * 1024 + TAG_BYTES;

#[derive(Clone, Debug, PartialEq)]
pub struct AgeEnvelope {
    header: Header,
    file: Vec<u8>,
    value_bytes: usize,
}

impl AgeEnvelope {
    pub fn seal(to: &AgeRecipients, binding: Binding, value: &[u8]) -> Result<Self, KeyError> {
        let encrypt = || {
            let bound: &dyn age::Recipient = &Bound { to, binding };
            let encryptor = Encryptor::with_recipients([bound].into_iter()).ok()?;
            let mut writer = encryptor.wrap_output(Vec::new()).ok()?;
            writer.write_all(value).ok()?;
            writer.finish().ok()
        };
        let file = encrypt().ok_or(KeyError::Library("encrypt"))?;
        Self::from_bytes(file).map_err(|_| KeyError::BindingTooLong)
    }

    pub fn from_bytes(file: Vec<u8>) -> Result<Self, EnvelopeError> {
        let header = Header::read(&file)?;
        let payload = file.len().saturating_sub(header.bytes + NONCE_BYTES);
        if payload == 0 || (1..TAG_BYTES).contains(&(payload % SEALED_CHUNK_BYTES)) {
            return Err(EnvelopeError::CutOff);
        }
        let value_bytes = payload - payload.div_ceil(SEALED_CHUNK_BYTES) * TAG_BYTES;
        Ok(Self { header, file, value_bytes })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.file
    }

    pub fn binding(&self) -> Binding<'_> {
        Binding { label: &self.header.label, item: &self.header.item }
    }

    pub fn keys(&self) -> &[Fingerprint] {
        &self.header.keys
    }

    pub fn value_bytes(&self) -> usize {
        self.value_bytes
    }

    pub(super) fn open(
        &self,
        identity: &AgeIdentity,
        binding: Binding,
    ) -> Result<Zeroizing<Vec<u8>>, OpenError> {
        let position = self.keys().iter().position(|key| *key == identity.recipient.fingerprint());
        let position = position.filter(|_| self.binding() == binding).ok_or(OpenError::WrongKey)?;
        let decrypt = || {
            let picked: &dyn age::Identity = &Picked { identity, position };
            let decryptor = Decryptor::new_buffered(self.bytes()).ok()?;
            let mut reader = decryptor.decrypt([picked].into_iter()).ok()?;
            // With room to spare, so that it never moves and leaves a copy behind.
            let mut value = Zeroizing::new(Vec::with_capacity(self.value_bytes + 1));
            reader.read_to_end(&mut value).ok().map(|_| value)
        };
        decrypt().ok_or(OpenError::Damaged)
    }
}

/// The recipients' stanzas, and then the binding.
struct Bound<'a> {
    to: &'a AgeRecipients,
    binding: Binding<'a>,
}

impl age::Recipient for Bound<'_> {
    fn wrap_file_key(&self, key: &FileKey) -> Result<(Vec<Stanza>, HashSet<String>), EncryptError> {
        let (mut stanzas, mut labels) = (Vec::new(), HashSet::new());
        for recipient in self.to.iter() {
            let (wrapped, its_labels) = recipient.key().wrap_file_key(key)?;
            stanzas.extend(wrapped);
            labels.extend(its_labels);
        }
        let keys = self.to.iter().map(AgeRecipient::fingerprint);
        let args = age_header::arguments(self.binding, keys);
        stanzas.push(Stanza { tag: BINDING_TAG.to_owned(), args, body: Vec::new() });
        Ok((stanzas, labels))
    }
}

/// Tries only the stanza that the binding names for this identity.
struct Picked<'a> {
    identity: &'a AgeIdentity,
    position: usize,
}

impl age::Identity for Picked<'_> {
    fn unwrap_stanza(&self, stanza: &Stanza) -> Option<Result<FileKey, DecryptError>> {
        self.identity.key.unwrap_stanza(stanza)
    }

    fn unwrap_stanzas(&self, stanzas: &[Stanza]) -> Option<Result<FileKey, DecryptError>> {
        let mut wrapped = stanzas.iter().filter(|stanza| stanza.tag == RECIPIENT_TAG);
        self.unwrap_stanza(wrapped.nth(self.position)?)
    }
}
