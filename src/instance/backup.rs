//! A keyring's export, encrypted to recipients, and the ConfigMap in which a controller keeps that.

use std::collections::BTreeSet;

use data_encoding::HEXLOWER;
use itertools::Itertools;
use serde::Serialize;
use zeroize::Zeroizing;

use super::settings::KeyringAddress;
use crate::api::{Namespace, Secret, StringMap};
use crate::crypto::{self, AgeFile, AgeFileError, FileRecipients, Fingerprint, KeyError};
use crate::keyring::{Key, Keyring};
use crate::manifest::to_yaml;

pub const BACKUP_ENTRY: &str = "keyring.age";
/// For people. The same is in the age file's header.
const FINGERPRINTS: &str = "fingerprints";
/// Shows damage to whoever has no identity.
const CHECKSUM: &str = "checksum";
/// Keyed with what is inside, so that a controller can tell its own work with no identity.
const PROOF: &str = "proof";
/// `-> TAG <keyring> <keys> <retired keys> <recipients>`
const TAG: &str = "tenantseal.dev/backup-v1";
const NONE: &str = "-";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BackupRules {
    pub to: FileRecipients,
    /// Besides home.
    pub also_in: BTreeSet<Namespace>,
}

impl BackupRules {
    pub fn places<'a>(&'a self, home: &'a Namespace) -> impl Iterator<Item = &'a Namespace> {
        [home].into_iter().chain(&self.also_in).unique()
    }

    pub(super) fn args(&self) -> impl Iterator<Item = String> {
        let also_in = format!("--backup-in={}", self.also_in.iter().join(","));
        [format!("--backup-to={}", self.to)]
            .into_iter()
            .chain((!self.also_in.is_empty()).then_some(also_in))
    }
}

/// What `keys export` writes. The same keyring always gives the same text.
pub fn export_text(keyring: &Keyring) -> Result<Zeroizing<String>, KeyError> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct List {
        api_version: &'static str,
        kind: &'static str,
        items: Vec<Secret>,
    }
    let list = List { api_version: "v1", kind: "List", items: keyring.to_backup()? };
    to_yaml(&list).map(Zeroizing::new).map_err(|_| KeyError::Library("write the keys"))
}

/// What the header of an encrypted backup says of it, in fingerprints. Anybody could have written it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    /// `NAMESPACE/NAME`
    pub keyring: String,
    pub keys: BTreeSet<Fingerprint>,
    pub retired: BTreeSet<Fingerprint>,
    pub recipients: BTreeSet<Fingerprint>,
}

impl Listing {
    pub fn new(keyring: &Keyring, address: &KeyringAddress, to: &FileRecipients) -> Self {
        Self {
            keyring: address.to_string(),
            keys: keyring.keys().into_iter().map(Key::fingerprint).collect(),
            retired: keyring.retired().keys().copied().collect(),
            recipients: to.fingerprints(),
        }
    }

    pub fn of(file: &AgeFile) -> Option<Self> {
        let (keyring, keys, retired, recipients) = file.note(TAG)?.into_iter().collect_tuple()?;
        let set = |text: &str| {
            text.split(',')
                .filter(|it| *it != NONE)
                .map(|it| it.parse().ok())
                .collect::<Option<_>>()
        };
        Some(Self {
            keyring: keyring.into(),
            keys: set(keys)?,
            retired: set(retired)?,
            recipients: set(recipients)?,
        })
    }

    /// The keys that would be gone if `newer` took its place.
    pub fn lost_to(&self, newer: &Self) -> Vec<Fingerprint> {
        self.keys
            .iter()
            .filter(|key| !newer.keys.contains(key) && !newer.retired.contains(key))
            .copied()
            .collect()
    }

    pub fn encrypt(&self, export: &str, to: &FileRecipients) -> Result<AgeFile, AgeFileError> {
        let word =
            |set: &BTreeSet<_>| if set.is_empty() { NONE.to_owned() } else { set.iter().join(",") };
        let note = [
            TAG.into(),
            self.keyring.clone(),
            word(&self.keys),
            word(&self.retired),
            word(&self.recipients),
        ];
        AgeFile::encrypt(to, &note, export.as_bytes())
    }
}

/// The entries of ConfigMap `tenantseal-<id>.backup`.
pub struct Backup {
    /// None if they do not say what they hold.
    pub listing: Option<Listing>,
    /// With armor.
    pub file: String,
    pub is_intact: bool,
    proof: String,
}

impl Backup {
    pub fn entries(
        listing: &Listing,
        export: &str,
        to: &FileRecipients,
    ) -> Result<StringMap, AgeFileError> {
        let file = listing.encrypt(export, to)?.armored();
        let entries = [
            (FINGERPRINTS, listing.keys.iter().map(|key| format!("{key}\n")).collect()),
            (CHECKSUM, checksum(&file)),
            (PROOF, proof(&file, export)),
            (BACKUP_ENTRY, file),
        ];
        Ok(entries.map(|(name, value)| (name.to_owned(), value)).into())
    }

    /// None if there is no backup in them.
    pub fn read(entries: &StringMap) -> Option<Self> {
        let text = |name| entries.get(name).map_or("", String::as_str);
        let file = Some(text(BACKUP_ENTRY)).filter(|file| !file.trim().is_empty())?;
        let in_header = AgeFile::read(file.as_bytes()).and_then(|file| Listing::of(&file.ok()?));
        let is_intact = in_header.is_some() && text(CHECKSUM) == checksum(file);
        // What is left of a damaged one may still be the only copy of a key.
        let beside = || {
            let keys: BTreeSet<_> =
                text(FINGERPRINTS).lines().filter_map(|it| it.parse().ok()).collect();
            (!keys.is_empty()).then(|| Listing { keys, ..Listing::default() })
        };
        Some(Self {
            listing: in_header.or_else(beside),
            file: file.into(),
            is_intact,
            proof: text(PROOF).into(),
        })
    }

    /// The keys that it holds for just these recipients, as far as can be told with no key.
    pub fn keys_for(&self, to: &FileRecipients) -> BTreeSet<Fingerprint> {
        let listing =
            self.listing.as_ref().filter(|it| self.is_intact && it.recipients == to.fingerprints());
        listing.map(|listing| listing.keys.clone()).unwrap_or_default()
    }

    /// Whether a holder of these very keys made it, and nobody has changed it since.
    pub fn is_proven_by(&self, export: &str) -> bool {
        self.is_intact && self.proof == proof(&self.file, export)
    }
}

fn checksum(file: &str) -> String {
    HEXLOWER.encode(&crypto::digest([file]))
}

fn proof(file: &str, export: &str) -> String {
    HEXLOWER.encode(&crypto::keyed_digest(export.as_bytes(), [TAG, file]))
}

#[test]
fn a_backup_is_proven_only_for_its_own_keys_and_only_unchanged() {
    use crate::keyring::examples::{id, keyring};
    let [(ours, _), (theirs, _)] = crate::crypto::Identities::examples();
    let (to, keys) = (ours.recipients().unwrap(), keyring(&[0, 1], &[2]));
    let address = KeyringAddress::resolve(&"keys".parse().unwrap(), &"home".parse().unwrap());
    let (listing, export) = (Listing::new(&keys, &address, &to), export_text(&keys).unwrap());
    let entries = Backup::entries(&listing, &export, &to).unwrap();

    let backup = Backup::read(&entries).unwrap();
    assert!(backup.is_proven_by(&export) && backup.listing.as_ref() == Some(&listing));
    assert!(!backup.is_proven_by(&export_text(&keyring(&[0, 1], &[])).unwrap()));
    assert_eq!(backup.keys_for(&to), [id(0), id(1)].into());
    assert_eq!(backup.keys_for(&theirs.recipients().unwrap()), [].into());

    let mut forged = Backup::entries(&listing, "other keys", &to).unwrap();
    forged.insert(PROOF.into(), entries[PROOF].clone());
    assert!(!Backup::read(&forged).unwrap().is_proven_by(&export));

    let mut cut = entries;
    cut.get_mut(BACKUP_ENTRY).unwrap().truncate(2000);
    let cut = Backup::read(&cut).unwrap();
    assert!(cut.keys_for(&to).is_empty() && cut.listing.unwrap().keys == listing.keys);
}
