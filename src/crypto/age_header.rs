//! The header of an age file, as far as it can be read with no key.
//!
//! The age crate takes time that grows with the square of a header's size, and accepts any kind of
//! recipient. So it gets only files that have passed here.

use itertools::Itertools;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::{Binding, EnvelopeError, Fingerprint, MAX_RECIPIENTS};

pub(super) const MAGIC: &[u8] = b"age-encryption.org";
const FIRST_LINE: &str = "age-encryption.org/v1";
pub(super) const BINDING_TAG: &str = "tenantseal.dev/v1";
pub(super) const RECIPIENT_TAG: &str = "mlkem768x25519";
/// Room for eight recipients and the longest list of namespaces.
pub(super) const MAX_BYTES: usize = 24 * 1024;
pub(super) const MAX_LINES: usize = 32;

/// A stanza's body ends with its first line that is shorter than this.
const FULL_LINE: usize = 64;
/// The base64 of an encapsulated key, and of 32 bytes.
const SHARE_LENGTH: usize = 1494;
const DIGEST_LENGTH: usize = 43;
/// An argument cannot be empty, as the label of scope `tenant` is.
const EMPTY: &str = "*";
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Header {
    pub label: String,
    pub item: String,
    /// One for each recipient's stanza, in their order.
    pub keys: Vec<Fingerprint>,
    pub bytes: usize,
}

/// What follows the tag in the binding's stanza.
pub(super) fn arguments(binding: Binding, keys: impl Iterator<Item = Fingerprint>) -> Vec<String> {
    let names = [binding.label, binding.item].map(escaped);
    names.into_iter().chain(keys.map(|key| key.to_string())).collect()
}

fn escaped(text: &str) -> String {
    match text {
        "" => EMPTY.to_owned(),
        EMPTY => "%2A".to_owned(),
        _ => utf8_percent_encode(text, ESCAPED).to_string(),
    }
}

/// Each text has one spelling, and no other is read.
fn unescaped(argument: &str) -> Option<String> {
    let text = percent_decode_str(if argument == EMPTY { "" } else { argument }).decode_utf8();
    text.ok().map(String::from).filter(|text| escaped(text) == argument)
}

impl Header {
    pub fn read(file: &[u8]) -> Result<Self, EnvelopeError> {
        let mut lines = Lines { file, at: 0, count: 0 };
        if lines.next()? != FIRST_LINE {
            return Err(EnvelopeError::LaterVersion);
        }
        let (mut binding, mut recipients, mut has_grease) = (None, 0, false);
        let mac = loop {
            let line = lines.next()?;
            let Some(stanza) = line.strip_prefix("-> ") else { break line.strip_prefix("--- ") };
            let (tag, arguments) = stanza.split_once(' ').unwrap_or((stanza, ""));
            let body = lines.body_length()?;
            match tag {
                RECIPIENT_TAG if recipients == MAX_RECIPIENTS => {
                    return Err(EnvelopeError::TooManyRecipients);
                }
                RECIPIENT_TAG if (arguments.len(), body) == (SHARE_LENGTH, DIGEST_LENGTH) => {
                    recipients += 1;
                }
                BINDING_TAG if binding.is_some() => return Err(EnvelopeError::TwoBindings),
                BINDING_TAG if body == 0 => binding = Some(arguments),
                RECIPIENT_TAG | BINDING_TAG => return Err(EnvelopeError::DamagedHeader),
                _ if tag.starts_with("tenantseal.dev/") => return Err(EnvelopeError::LaterVersion),
                // The crate adds one random stanza to each file, to keep parsers tolerant.
                _ if tag.ends_with("-grease") && !has_grease => has_grease = true,
                _ => return Err(EnvelopeError::OtherRecipient),
            }
        };
        if mac.is_none_or(|mac| mac.len() != DIGEST_LENGTH) {
            return Err(EnvelopeError::DamagedHeader);
        }
        Self::of_binding(binding.ok_or(EnvelopeError::NoBinding)?, lines.at)
            .filter(|header| recipients > 0 && header.keys.len() == recipients)
            .ok_or(EnvelopeError::DamagedHeader)
    }

    fn of_binding(arguments: &str, bytes: usize) -> Option<Self> {
        let mut arguments = arguments.split(' ');
        let (label, item) = (unescaped(arguments.next()?)?, unescaped(arguments.next()?)?);
        let keys: Vec<_> = arguments.map(|key| key.parse().ok()).collect::<Option<_>>()?;
        keys.iter().all_unique().then_some(Self { label, item, keys, bytes })
    }
}

struct Lines<'a> {
    file: &'a [u8],
    at: usize,
    count: usize,
}

impl<'a> Lines<'a> {
    fn next(&mut self) -> Result<&'a str, EnvelopeError> {
        self.count += 1;
        let rest = self.file.get(self.at..self.file.len().min(MAX_BYTES)).unwrap_or_default();
        let line = match rest.iter().position(|byte| *byte == b'\n') {
            Some(end) if self.count <= MAX_LINES => &rest[..end],
            None if self.file.len() <= MAX_BYTES => return Err(EnvelopeError::CutOff),
            _ => return Err(EnvelopeError::HeaderTooLarge),
        };
        self.at += line.len() + 1;
        str::from_utf8(line).map_err(|_| EnvelopeError::DamagedHeader)
    }

    /// Passes over a stanza's body. It must be plain base64, so that no line in it can be taken
    /// for the start of a stanza by a more lenient parser.
    fn body_length(&mut self) -> Result<usize, EnvelopeError> {
        let mut length = 0;
        loop {
            let line = self.next()?;
            let is_symbol = |byte: u8| byte.is_ascii_alphanumeric() || b"+/".contains(&byte);
            if line.len() > FULL_LINE || !line.bytes().all(is_symbol) {
                return Err(EnvelopeError::DamagedHeader);
            }
            length += line.len();
            if line.len() < FULL_LINE {
                return Ok(length);
            }
        }
    }
}
