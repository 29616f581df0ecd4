//! Backups, read with the certificates, dates and states that decide which key seals.

use std::collections::BTreeMap;
use std::io::{BufRead, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use zeroize::Zeroizing;

use super::encrypted::{self, Wrapper};
use super::folders::{self, Hidden};
use super::held_keys::IDENTITY_IN_BASE64;
use super::passed_over::{PassedOver, searchable_text};
use super::streams::InputFlags;
use crate::api::{Secret, label};
use crate::cli::terminal::{note, warn};
use crate::crypto::{Certificate, Fingerprint, IDENTITY_MARK, Identities, KeyError, PrivateKey};
use crate::instance::Listing;
use crate::keyring::{Carried, Key, Keyring, Retirement, StoredKeyring, is_keyring, is_wrapped};
use crate::manifest::{Error, Object, Place, Source, Stream, objects, read_bytes};

const NONE_FOUND: &str = "no private key was found; name PEM files one by one";
const NONE_IN_FILE: &str =
    "no private key: expected PEM, or Secrets with a tls.key, or an age identity";

/// What the files of `keys import` hold together.
#[derive(Default)]
pub struct Backups {
    pub keys: Keyring,
    /// From encrypted files, which anybody could have made.
    pub unproven: Keyring,
    pub retirements: BTreeMap<Fingerprint, Retirement>,
    pub listings: Vec<Listing>,
}

/// What one PEM file or one Secret holds.
#[derive(Default)]
struct Part {
    keyring: Keyring,
    retirements: BTreeMap<Fingerprint, Retirement>,
}

/// The union of PEM files, age identities, key Secrets, keyring Secrets and lists of them, encrypted
/// or not. Each file must hold a key. A folder gives only its manifests, since an imported key may
/// become the one that seals.
pub fn load(paths: &[PathBuf], identities: &Identities) -> Result<Backups> {
    let (mut all, mut passed_over) = (Backups::default(), PassedOver::default());
    let files = folders::list(paths, Hidden::PassedOver, &mut passed_over);
    passed_over.warn();
    ensure!(!files.is_empty(), NONE_FOUND);
    for file in files {
        let (path, mut has_key) = (file?.path, false);
        for (source, wrapper) in
            encrypted::texts(&path, &Zeroizing::new(read_bytes(&path)?), identities)?
        {
            for part in parts(source)? {
                let part = part?;
                has_key |= !part.keyring.keys().is_empty();
                all.add(part, &wrapper);
            }
            if let Wrapper::Age(listing) = wrapper {
                all.listings.extend(listing);
            }
        }
        ensure!(has_key, Place::of_path(&path).error(NONE_IN_FILE));
    }
    Ok(all)
}

impl Backups {
    fn add(&mut self, Part { keyring, mut retirements }: Part, wrapper: &Wrapper) {
        let unproven = |(key, at): (&Fingerprint, &Timestamp)| {
            (*key, Retirement { at: *at, is_proven: false })
        };
        retirements.extend(keyring.noted_retirements().iter().map(unproven));
        match wrapper {
            Wrapper::None => self.keys.merge(&keyring),
            Wrapper::Age(_) => {
                retirements.extend(keyring.retired().iter().map(unproven));
                retirements.values_mut().for_each(|retirement| retirement.is_proven = false);
                for key in keyring.keys() {
                    self.unproven.insert(key.clone());
                }
            }
        }
        for (key, retirement) in retirements {
            self.retirements.entry(key).or_insert(retirement).is_proven |= retirement.is_proven;
        }
    }

    pub fn all_keys(&self) -> impl Iterator<Item = &Key> {
        let both = self.keys.keys().into_iter().chain(self.unproven.keys());
        both.unique_by(|key| key.fingerprint())
    }
}

/// Every key in those files, for recovery: also one that is disabled, or retired in another backup.
/// What cannot be used is skipped with a warning, since another key may be the one that is needed.
pub fn read(paths: &[PathBuf]) -> Result<Vec<PrivateKey>> {
    let (mut keys, mut passed_over) = (Vec::new(), PassedOver::default());
    let listed = folders::list(paths, Hidden::Listed, &mut passed_over);
    let mut files: Vec<_> = listed.into_iter().map_ok(|file| file.path).try_collect()?;
    passed_over.retain(|path| {
        let is_wanted = may_hold_key(path);
        files.extend(is_wanted.then(|| path.to_owned()));
        !is_wanted
    });
    passed_over.warn();
    ensure!(!files.is_empty(), NONE_FOUND);
    let (mut contents, mut identities) = (Vec::new(), Identities::default());
    for path in files {
        match read_bytes(&path).map(Zeroizing::new) {
            Ok(bytes) => {
                // Any file may hold the identity that another is encrypted to.
                let _ = identities.add(&bytes);
                contents.push((path, bytes));
            }
            Err(error) if paths.contains(&path) => return Err(error.into()),
            Err(error) => warn(format_args!("skipped: {error}")),
        }
    }
    let mut skipped = Vec::new();
    let mut has_decrypted = false;
    for (path, bytes) in &contents {
        let found = match encrypted::texts(path, bytes, &identities) {
            Err(error) if paths.contains(path) => return Err(error),
            texts => texts.and_then(|texts| {
                has_decrypted |=
                    texts.iter().any(|(_, wrapper)| matches!(wrapper, Wrapper::Age(_)));
                let found: Vec<_> =
                    texts.into_iter().map(|(it, _)| each_key(it)).flatten_ok().try_collect()?;
                ensure!(!found.is_empty(), Place::of_path(path).error(NONE_IN_FILE));
                Ok(found)
            }),
        };
        for key in found.unwrap_or_else(|error| vec![Err(error)]) {
            key.map_or_else(|error| skipped.push(format!("{error:#}")), |key| keys.push(key));
        }
    }
    // A classical identity opens no value, but it may have been given for a backup.
    skipped.retain(|cause| !(has_decrypted && cause.ends_with(&KeyError::NotHybrid.to_string())));
    skipped.iter().for_each(|cause| warn(format_args!("skipped: {cause}")));
    ensure!(!keys.is_empty(), "no private key can be used");
    Ok(keys.into_iter().unique_by(PrivateKey::fingerprint).collect())
}

fn may_hold_key(path: &Path) -> bool {
    let text = searchable_text(path);
    ["PRIVATE KEY-----", "AGE ENCRYPTED FILE-----", "tls.key", IDENTITY_MARK, IDENTITY_IN_BASE64]
        .iter()
        .any(|mark| text.contains(mark))
}

/// `--key` takes all the paths after it. In `--key backup.yaml db.yaml`, with no other input, the
/// last ones are given back.
pub fn split_off_input(keys: &mut Vec<PathBuf>, input: InputFlags) -> InputFlags {
    if input.is_given() {
        return input;
    }
    let is_input = |path: &&PathBuf| {
        let paths = std::slice::from_ref(*path);
        let files = folders::list(paths, Hidden::Listed, &mut PassedOver::default());
        files.iter().flatten().any(|file| searchable_text(&file.path).contains("encryptedData"))
    };
    let count = keys.iter().skip(1).rev().take_while(is_input).count();
    if count > 0 && !is_input_piped() {
        return InputFlags::new(keys.split_off(keys.len() - count));
    }
    input
}

/// It waits for as long as stdin is open and silent, as it is in some CI jobs.
fn is_input_piped() -> bool {
    let mut stdin = std::io::stdin().lock();
    if stdin.is_terminal() {
        return false;
    }
    note("sealed files follow --key; they are the input only if stdin is empty, or -f names them");
    !stdin.fill_buf().is_ok_and(<[u8]>::is_empty)
}

fn each_key(source: Source) -> Result<Vec<Result<PrivateKey>>> {
    if !is_bare(&source) {
        let keys_of = |found: Part| {
            found.keyring.keys().iter().map(|key| key.private_key().clone()).collect_vec()
        };
        let keys = parts(source)?.into_iter().map_ok(keys_of).flatten_ok();
        return Ok(keys.map(|key| Ok(key?)).collect());
    }
    let placed = |error: KeyError| anyhow::Error::from(source.place(None).error(error));
    let keys = PrivateKey::each_in(source.text.as_bytes()).map_err(placed)?;
    Ok(keys.into_iter().map(|key| key.map_err(placed)).collect())
}

/// PEM or age identities. In a manifest, they are indented or in quotes.
fn is_bare(source: &Source) -> bool {
    let text = &source.text.replace("-----BEGIN AGE", "");
    text.lines().any(|line| line.starts_with("-----BEGIN ") || line.starts_with(IDENTITY_MARK))
        || (text.contains("-----BEGIN ") && !text.contains("tls.key"))
        || (text.contains(IDENTITY_MARK) && !text.contains("kind"))
}

/// The keys of a PEM file, or of each Secret.
fn parts(source: Source) -> Result<Vec<Result<Part, Error>>> {
    Ok(if is_bare(&source) {
        let pem = source.text.as_bytes();
        let keyring = from_pem(pem, pem).map_err(|error| source.place(None).error(error));
        vec![keyring.map(|keyring| Part { keyring, ..Part::default() })]
    } else {
        let stream = Stream::parse(source)?;
        let objects = stream.loose_objects();
        let secrets =
            objects.iter().filter(|object| object.may_be_secret() || object.is_encrypted());
        secrets.map(from_secret).collect()
    })
}

fn from_pem(keys: &[u8], certificate: &[u8]) -> Result<Keyring, KeyError> {
    let certificate = Certificate::from_pem(certificate).ok();
    let mut keyring = Keyring::default();
    for key in PrivateKey::all_in(keys)? {
        let paired =
            certificate.clone().and_then(|certificate| Key::from_pair(key.clone(), certificate));
        keyring.insert(paired.map_or_else(|| Key::without_certificate(key), Ok)?);
    }
    Ok(keyring)
}

/// A damaged key is reported and skipped, so that the rest of a backup still serves.
fn from_secret(object: &Object) -> Result<Part, Error> {
    let secret = objects::served_secret(object)?;
    let warn =
        |cause: &dyn std::fmt::Display| warn(object.error(&[], format_args!("skipped: {cause}")));
    if !is_keyring(&secret) {
        let mut keyring =
            from_key_secret(&secret).inspect_err(|error| warn(error)).unwrap_or_default();
        let Carried { age_keys, retirements, damage } = Carried::by(&secret);
        damage.iter().for_each(|damage| warn(damage));
        for key in age_keys {
            keyring.insert(key);
        }
        return Ok(Part { keyring, retirements });
    }
    // What is inside it is a text of its own.
    if is_wrapped(&secret) {
        return Ok(Part::default());
    }
    let stored = StoredKeyring::read(secret).map_err(|error| object.error(&[], error))?;
    stored.damage.iter().for_each(|damage| warn(damage));
    Ok(Part { keyring: stored.keyring, ..Part::default() })
}

fn from_key_secret(secret: &Secret) -> Result<Keyring, KeyError> {
    let item = |name: &str| secret.data.get(name).map(|value| value.expose()).unwrap_or_default();
    let (found, mut keyring) = (from_pem(item("tls.key"), item("tls.crt"))?, Keyring::default());
    let is_enabled = secret.labels().get(label::KEY).is_none_or(|state| state == label::KEY_ACTIVE);
    for key in found.keys() {
        keyring.insert(key.clone().timed_by(secret));
        keyring.set_enabled(&key.fingerprint(), is_enabled, Timestamp::now());
    }
    Ok(keyring)
}
