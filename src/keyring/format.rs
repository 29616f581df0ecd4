//! The keyring Secret. It is in format 2 while it holds an age key, and else in format 1. `<id>` is a fingerprint in hex.
//!
//! | Item | Holds |
//! |---|---|
//! | `tenantseal-keyring-format` | `1` or `2` |
//! | `tls.crt`, `tls.key` | the sealing RSA pair; in format 2, empty if there is none |
//! | `key-<id>.crt`, `key-<id>.key` | one pair, as PEM |
//! | `key-<id>.json` | its `activatesAt`; `rankedAt` if that differs; `switch` if it was ever disabled |
//! | `key-<id>.urgent`, `age-<id>.urgent` | empty; no older key may seal in its place. The first release would drop a field of the record. |
//! | `age-<id>.key`, `age-<id>.json` | format 2: one age identity, and the same record |
//! | `age-sealing` | format 2: the `<id>` of the age key that seals |
//! | `retired-<id>` | a tombstone: the time of retirement |
//! | `noted-retired-<id>` | the same on a backup's word alone |
//!
//! Format 3 is one of those two inside an age file: see [`super::wrapping`].

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::key::Switch;
use super::wrapping::{self, Unwrapped};
use super::{Key, Keyring};
use crate::api::{Plaintext, Secret, label};
use crate::crypto::{
    AgeFileError, Certificate, EnvelopeKind, FileRecipients, Fingerprint, Identities, KeyError,
    PrivateKey,
};

pub(super) const FORMAT_ITEM: &str = "tenantseal-keyring-format";
const RSA_FORMAT: &str = "1";
/// A release that knows only RSA must not write to it, nor make a backup that lacks its age keys.
const AGE_FORMAT: &str = "2";
pub(super) const TLS_TYPE: &str = "kubernetes.io/tls";
pub(super) const TLS_CERTIFICATE: &str = "tls.crt";
pub(super) const TLS_KEY: &str = "tls.key";
const AGE_SEALING: &str = "age-sealing";
const TOMBSTONE_PREFIX: &str = "retired-";
const NOTED_PREFIX: &str = "noted-retired-";
/// A damaged item moves here when a good copy takes its place.
const DAMAGED_PREFIX: &str = "damaged-";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum FormatError {
    #[error("it is not a tenantseal keyring: it has no item {FORMAT_ITEM}")]
    NotAKeyring,
    #[error("its format is not 1, 2 or 3, which this release knows; upgrade tenantseal")]
    UnknownVersion,
    #[error(
        "it is wrapped with age: a command needs --identity FILE, and a controller --keyring-identity"
    )]
    NeedsIdentity,
    #[error("it is wrapped with age, and {0}")]
    Wrapping(#[from] AgeFileError),
    #[error("item {0} is missing")]
    MissingItem(String),
    #[error("item {item}: {cause}")]
    DamagedItem { item: String, cause: KeyError },
    #[error("item {0} belongs to another key")]
    WrongKey(String),
    #[error("item {0} cannot be read")]
    DamagedRecord(String),
    #[error("it would have no key to seal with")]
    NoSealingKey,
    #[error("it would be over the 1 MiB limit of a Secret; retire keys that nothing uses")]
    TooLarge,
    #[error(transparent)]
    Key(#[from] KeyError),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    activates_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ranked_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    switch: Option<Switch>,
}

pub fn is_keyring(secret: &Secret) -> bool {
    secret.data.contains_key(FORMAT_ITEM)
}

/// A keyring together with the Secret that it was read from.
#[derive(Clone, Debug)]
pub struct StoredKeyring {
    pub keyring: Keyring,
    /// What could not be read. It stays in the Secret.
    pub damage: Vec<FormatError>,
    secret: Secret,
    unwrapped: Option<Unwrapped>,
}

impl StoredKeyring {
    /// From this size on no key is made. The rest is room for imports, unions and tombstones.
    pub const RENEWAL_STOPS_AT_BYTES: usize = 900 * 1024;

    /// Stands for a keyring Secret that does not exist yet.
    pub fn absent(namespace: &str, name: &str) -> Self {
        let metadata = ObjectMeta {
            name: Some(name.to_owned()),
            namespace: Some(namespace.to_owned()),
            ..ObjectMeta::default()
        };
        let secret = Secret { metadata, type_: Some(TLS_TYPE.to_owned()), ..Secret::default() };
        Self { keyring: Keyring::default(), damage: Vec::new(), secret, unwrapped: None }
    }

    /// The identities are for a wrapped one.
    pub fn open(secret: Secret, identities: &Identities) -> Result<Self, FormatError> {
        if !wrapping::is_wrapped(&secret) {
            return Self::read(secret);
        }
        let unwrapped = Unwrapped::of(&secret, identities)?;
        let Self { keyring, damage, .. } = Self::read(unwrapped.secret.clone())?;
        Ok(Self { keyring, damage, secret, unwrapped: Some(unwrapped) })
    }

    pub fn read(secret: Secret) -> Result<Self, FormatError> {
        if wrapping::is_wrapped(&secret) {
            return Err(FormatError::NeedsIdentity);
        }
        let format = secret.data.get(FORMAT_ITEM).ok_or(FormatError::NotAKeyring)?;
        let format = format.expose().trim_ascii();
        if ![RSA_FORMAT, AGE_FORMAT].map(str::as_bytes).contains(&format) {
            return Err(FormatError::UnknownVersion);
        }
        let (mut keyring, mut damage) = (Keyring::default(), Vec::new());
        keyring.retired.extend(dated_items(&secret, TOMBSTONE_PREFIX));
        dated_items(&secret, NOTED_PREFIX).for_each(|(key, at)| keyring.note_retirement(key, at));
        for kind in EnvelopeKind::ALL {
            for key in read_keys(&secret, kind, &mut damage) {
                keyring.insert(key);
            }
        }
        let is_blank = |item: &str| secret.data.get(item).is_some_and(|it| it.expose().is_empty());
        let seals_only_with_age = format == AGE_FORMAT.as_bytes()
            && is_blank(TLS_KEY)
            && keyring.enabled(EnvelopeKind::Rsa).next().is_none();
        let mut sealing = Vec::new();
        match read_pair(&secret, TLS_KEY, TLS_CERTIFICATE) {
            Ok(key) => {
                sealing.push(key.fingerprint());
                keyring.insert(key);
            }
            Err(_) if seals_only_with_age => {}
            Err(error) => damage.push(error),
        }
        if keyring.enabled(EnvelopeKind::Age).next().is_some() {
            let named = secret.data.get(AGE_SEALING).and_then(|id| {
                let key =
                    keyring.get(&Fingerprint::from_hex(str::from_utf8(id.expose()).ok()?)?)?;
                (key.kind() == EnvelopeKind::Age).then(|| key.fingerprint())
            });
            match named {
                Some(key) => sealing.push(key),
                None => damage.push(FormatError::DamagedRecord(AGE_SEALING.to_owned())),
            }
        }
        keyring.sealing = keyring.latest_of(sealing.into_iter());
        Ok(Self { keyring, damage, secret, unwrapped: None })
    }

    /// The Secret as it was read, with its resourceVersion.
    pub fn secret(&self) -> &Secret {
        &self.secret
    }

    /// None unless it is wrapped.
    pub fn wrapped_to(&self) -> Option<&FileRecipients> {
        self.unwrapped.as_ref().map(|unwrapped| &unwrapped.to)
    }

    pub fn exists(&self) -> bool {
        self.secret.metadata.resource_version.is_some()
    }

    pub fn is_nearly_full(&self) -> bool {
        self.secret.value_bytes() >= Self::RENEWAL_STOPS_AT_BYTES
    }

    #[cfg(any(test, fuzzing))]
    pub fn with(&self, keyring: &Keyring) -> Result<Secret, FormatError> {
        self.rewrapped(keyring, self.wrapped_to())
    }

    /// The Secret that stores `keyring` in place of this one, wrapped to these recipients or, with
    /// none, in clear. Only a tombstone removes anything, and the resourceVersion stays, so writing
    /// it is a compare-and-swap.
    pub fn rewrapped(
        &self,
        keyring: &Keyring,
        to: Option<&FileRecipients>,
    ) -> Result<Secret, FormatError> {
        let before = self.unwrapped.as_ref();
        let mut secret = self.in_clear(before.map_or(&self.secret, |it| &it.secret), keyring)?;
        if let Some(to) = to {
            // Encrypting gives other bytes each time, so what is right already must stay.
            match before.filter(|it| it.is_tidy && it.to == *to && it.secret.data == secret.data) {
                Some(_) => secret.data.clone_from(&self.secret.data),
                None => wrapping::wrap(&mut secret, to)?,
            }
            wrapping::drop_copies(&mut secret);
        }
        if secret.value_bytes() > Secret::MAX_BYTES {
            return Err(FormatError::TooLarge);
        }
        Ok(secret)
    }

    fn in_clear(&self, before: &Secret, keyring: &Keyring) -> Result<Secret, FormatError> {
        if !keyring.can_seal() {
            return Err(FormatError::NoSealingKey);
        }
        let mut items = BTreeMap::<String, Plaintext>::new();
        for key in keyring.keys.values() {
            items.extend(key_items(key)?);
        }
        for (prefix, dates) in
            [(TOMBSTONE_PREFIX, &keyring.retired), (NOTED_PREFIX, &keyring.noted)]
        {
            for (fingerprint, at) in dates {
                items.insert(
                    format!("{prefix}{}", fingerprint.to_hex()),
                    at.to_string().as_str().into(),
                );
            }
        }
        // The Secret's type demands both items.
        let rsa = keyring.sealing_key(EnvelopeKind::Rsa);
        let certificate = rsa.and_then(Key::certificate).map(Certificate::pem);
        let private_key = rsa.map(|key| key.private_key.to_text()).transpose()?;
        items.insert(TLS_CERTIFICATE.into(), certificate.unwrap_or_default().into());
        items.insert(TLS_KEY.into(), private_key.unwrap_or_default().into());
        if let Some(key) = keyring.sealing_key(EnvelopeKind::Age) {
            items.insert(AGE_SEALING.into(), key.fingerprint().to_hex().as_str().into());
        }

        let mut secret = before.clone();
        for item in self.damage.iter().filter_map(FormatError::damaged_item) {
            if let (Some(old), true) = (before.data.get(item), items.contains_key(item)) {
                set_aside(&mut secret, item, old);
            }
        }
        secret.data.retain(|item, _| item != AGE_SEALING && !item.starts_with(NOTED_PREFIX));
        secret.data.extend(items);
        secret.data.retain(|item, _| {
            let mut owner = EnvelopeKind::ALL.into_iter().filter_map(|kind| key_of(kind, item));
            owner.all(|key| !keyring.retired.contains_key(&key))
        });
        // An age key that cannot be read counts too.
        let has_age = secret.data.keys().any(|item| key_of(EnvelopeKind::Age, item).is_some());
        secret
            .data
            .insert(FORMAT_ITEM.into(), if has_age { AGE_FORMAT } else { RSA_FORMAT }.into());
        let labels = secret.metadata.labels.get_or_insert_default();
        labels.insert(label::KEY.to_owned(), label::KEY_ACTIVE.to_owned());
        Ok(secret)
    }
}

impl FormatError {
    fn damaged_item(&self) -> Option<&str> {
        match self {
            Self::DamagedItem { item, .. } | Self::WrongKey(item) | Self::DamagedRecord(item) => {
                Some(item)
            }
            _ => None,
        }
    }
}

/// The name alone counts; the date only informs.
fn dated_items(secret: &Secret, prefix: &str) -> impl Iterator<Item = (Fingerprint, Timestamp)> {
    secret.data.iter().filter_map(move |(item, value)| {
        let date = str::from_utf8(value.expose()).ok().and_then(|text| text.trim().parse().ok());
        Some((
            Fingerprint::from_hex(item.strip_prefix(prefix)?)?,
            date.unwrap_or(Timestamp::UNIX_EPOCH),
        ))
    })
}

fn set_aside(secret: &mut Secret, item: &str, value: &Plaintext) {
    let mut names = (1..).map(|copy: usize| format!("{DAMAGED_PREFIX}{copy}-{item}"));
    if let Some(name) = names.find(|name| secret.data.get(name).is_none_or(|other| other == value))
    {
        secret.data.insert(name, value.clone());
    }
}

fn prefix(kind: EnvelopeKind) -> &'static str {
    match kind {
        EnvelopeKind::Rsa => "key-",
        EnvelopeKind::Age => "age-",
    }
}

fn key_item(kind: EnvelopeKind, fingerprint: Fingerprint, extension: &str) -> String {
    format!("{}{}.{extension}", prefix(kind), fingerprint.to_hex())
}

fn key_of(kind: EnvelopeKind, item: &str) -> Option<Fingerprint> {
    Fingerprint::from_hex(item.strip_prefix(prefix(kind))?.split_once('.')?.0)
}

pub(super) fn key_items(key: &Key) -> Result<Vec<(String, Plaintext)>, KeyError> {
    let ranked_at = Some(key.ranked_at).filter(|at| *at != key.activates_at);
    let record = Record { activates_at: key.activates_at, ranked_at, switch: key.switch };
    let record = serde_json::to_vec(&record).map_err(|_| KeyError::Library("write a record"))?;
    let name = |extension| key_item(key.kind(), key.fingerprint(), extension);
    let mut items =
        vec![(name("key"), key.private_key.to_text()?.into()), (name("json"), record.into())];
    items.extend(key.is_urgent.then(|| (name("urgent"), Plaintext::default())));
    items.extend(key.certificate().map(|certificate| (name("crt"), certificate.pem().into())));
    Ok(items)
}

pub(super) fn read_keys(
    secret: &Secret,
    kind: EnvelopeKind,
    damage: &mut Vec<FormatError>,
) -> Vec<Key> {
    let named: BTreeSet<_> = secret.data.keys().filter_map(|item| key_of(kind, item)).collect();
    named.into_iter().filter_map(|key| read_key(secret, kind, key, damage)).collect()
}

fn read_item<T>(
    secret: &Secret,
    item: &str,
    parse: fn(&[u8]) -> Result<T, KeyError>,
) -> Result<T, FormatError> {
    let value = secret.data.get(item).ok_or_else(|| FormatError::MissingItem(item.to_owned()))?;
    parse(value.expose()).map_err(|cause| FormatError::DamagedItem { item: item.to_owned(), cause })
}

pub(super) fn read_pair(
    secret: &Secret,
    key_item: &str,
    certificate_item: &str,
) -> Result<Key, FormatError> {
    let private_key = read_item(secret, key_item, PrivateKey::from_text)?;
    let certificate = read_item(secret, certificate_item, Certificate::from_pem)?;
    Key::from_pair(private_key, certificate)
        .ok_or_else(|| FormatError::WrongKey(key_item.to_owned()))
}

/// A key whose certificate or record is damaged still opens values, so it is still read.
fn read_key(
    secret: &Secret,
    kind: EnvelopeKind,
    fingerprint: Fingerprint,
    damage: &mut Vec<FormatError>,
) -> Option<Key> {
    let [key_name, certificate_name, record_name] =
        ["key", "crt", "json"].map(|e| key_item(kind, fingerprint, e));
    let private_key = read_item(secret, &key_name, PrivateKey::from_text)
        .and_then(|key| {
            ((key.kind(), key.fingerprint()) == (kind, fingerprint))
                .then_some(key)
                .ok_or(FormatError::WrongKey(key_name))
        })
        .map_err(|error| damage.push(error))
        .ok()?;
    let mut paired = || {
        let key = read_item(secret, &certificate_name, Certificate::from_pem).and_then(|it| {
            Key::from_pair(private_key.clone(), it)
                .ok_or_else(|| FormatError::WrongKey(certificate_name.clone()))
        });
        key.map_err(|error| damage.push(error)).ok()
    };
    let paired = if kind == EnvelopeKind::Rsa { paired() } else { None };
    let mut key = paired.or_else(|| Key::without_certificate(private_key).ok())?;
    key.is_urgent = secret.data.contains_key(&key_item(kind, fingerprint, "urgent"));
    match secret
        .data
        .get(&record_name)
        .and_then(|value| serde_json::from_slice(value.expose()).ok())
    {
        Some(Record { activates_at, ranked_at, switch }) => {
            key.ranked_at = ranked_at.unwrap_or(activates_at);
            (key.activates_at, key.switch) = (activates_at, switch)
        }
        None => damage.push(FormatError::DamagedRecord(record_name)),
    }
    Some(key)
}
