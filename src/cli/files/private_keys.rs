//! Backups, read with the certificates, dates and states that decide which key seals.

use std::io::{BufRead, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;
use jiff::Timestamp;

use super::folders::{self, Hidden};
use super::held_keys::IDENTITY_IN_BASE64;
use super::passed_over::{PassedOver, searchable_text};
use super::streams::InputFlags;
use crate::api::{Secret, label};
use crate::cli::terminal::{note, warn};
use crate::crypto::{Certificate, IDENTITY_MARK, KeyError, PrivateKey};
use crate::keyring::{Key, Keyring, StoredKeyring, is_keyring};
use crate::manifest::{Error, Object, Source, Stream, objects};

const NONE_FOUND: &str = "no private key was found; name PEM files one by one";
const NONE_IN_FILE: &str =
    "no private key: expected PEM, or Secrets with a tls.key, or an age identity";

/// The union of PEM files, age identities, key Secrets, keyring Secrets and lists of them. Each file must hold a key.
/// A folder gives only its manifests, since an imported key may become the one that seals.
pub fn load(paths: &[PathBuf]) -> Result<Keyring> {
    let (mut all, mut passed_over) = (Keyring::default(), PassedOver::default());
    let files = folders::list(paths, Hidden::PassedOver, &mut passed_over);
    passed_over.warn();
    ensure!(!files.is_empty(), NONE_FOUND);
    for file in files {
        for found in keyrings(Source::read(&file?.path)?)? {
            all.merge(&found?);
        }
    }
    Ok(all)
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
    for path in files {
        let found = match Source::read(&path) {
            Err(error) if paths.contains(&path) => return Err(error.into()),
            source => source.map_err(Into::into).and_then(each_key),
        };
        for key in found.unwrap_or_else(|error| vec![Err(error)]) {
            match key {
                Ok(key) => keys.push(key),
                Err(error) => warn(format_args!("skipped: {error:#}")),
            }
        }
    }
    ensure!(!keys.is_empty(), "no private key can be used");
    Ok(keys.into_iter().unique_by(PrivateKey::fingerprint).collect())
}

fn may_hold_key(path: &Path) -> bool {
    let text = searchable_text(path);
    ["PRIVATE KEY-----", "tls.key", IDENTITY_MARK, IDENTITY_IN_BASE64]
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
        let keys_of =
            |found: Keyring| found.keys().iter().map(|key| key.private_key().clone()).collect_vec();
        let keys = keyrings(source)?.into_iter().map_ok(keys_of).flatten_ok();
        return Ok(keys.map(|key| Ok(key?)).collect());
    }
    let placed = |error: KeyError| anyhow::Error::from(source.place(None).error(error));
    let keys = PrivateKey::each_in(source.text.as_bytes()).map_err(placed)?;
    ensure!(!keys.is_empty(), source.place(None).error(NONE_IN_FILE));
    Ok(keys.into_iter().map(|key| key.map_err(placed)).collect())
}

/// PEM or age identities. In a manifest, they are indented or in quotes.
fn is_bare(source: &Source) -> bool {
    let text = &source.text;
    text.lines().any(|line| line.starts_with("-----BEGIN ") || line.starts_with(IDENTITY_MARK))
        || (text.contains("-----BEGIN ") && !text.contains("tls.key"))
        || (text.contains(IDENTITY_MARK) && !text.contains("kind"))
}

/// The keys of a PEM file, or of each Secret. Some entry is an error or has a key.
fn keyrings(source: Source) -> Result<Vec<Result<Keyring, Error>>> {
    let place = source.place(None);
    let found = if is_bare(&source) {
        let pem = source.text.as_bytes();
        vec![from_pem(pem, pem).map_err(|error| place.clone().error(error))]
    } else {
        let stream = Stream::parse(source)?;
        let objects = stream.loose_objects();
        let secrets =
            objects.iter().filter(|object| object.may_be_secret() || object.is_encrypted());
        secrets.map(from_secret).collect()
    };
    let is_empty = |one: &Result<Keyring, _>| one.as_ref().is_ok_and(|it| it.keys().is_empty());
    ensure!(!found.iter().all(is_empty), place.error(NONE_IN_FILE));
    Ok(found)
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
fn from_secret(object: &Object) -> Result<Keyring, Error> {
    let secret = objects::served_secret(object)?;
    let warn =
        |cause: &dyn std::fmt::Display| warn(object.error(&[], format_args!("skipped: {cause}")));
    if !is_keyring(&secret) {
        let mut keyring =
            from_key_secret(&secret).inspect_err(|error| warn(error)).unwrap_or_default();
        let (age_keys, damage) = Key::carried_by(&secret);
        damage.iter().for_each(|damage| warn(damage));
        for key in age_keys {
            keyring.insert(key);
        }
        return Ok(keyring);
    }
    let stored = StoredKeyring::read(secret).map_err(|error| object.error(&[], error))?;
    stored.damage.iter().for_each(|damage| warn(damage));
    Ok(stored.keyring)
}

fn from_key_secret(secret: &Secret) -> Result<Keyring, KeyError> {
    let item = |name: &str| secret.data.get(name).map(|value| value.expose()).unwrap_or_default();
    let mut keyring = from_pem(item("tls.key"), item("tls.crt"))?;
    let is_enabled = secret.labels().get(label::KEY).is_none_or(|state| state == label::KEY_ACTIVE);
    for key in keyring.clone().keys() {
        keyring.set_enabled(&key.fingerprint(), is_enabled, Timestamp::now());
    }
    Ok(keyring)
}
