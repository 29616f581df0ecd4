//! Backups, read with the certificates, dates and states that decide which key seals.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;
use jiff::Timestamp;

use crate::api::{Secret, label};
use crate::cli::terminal::note;
use crate::crypto::{Certificate, KeyError, PrivateKey};
use crate::keyring::{Key, Keyring, StoredKeyring, is_keyring};
use crate::manifest::{self, Object, Source, Stream, objects};

const NONE_FOUND: &str = "no private key was found; name PEM files one by one";
const NONE_IN_FILE: &str = "no private key: expected PEM, or Secrets with a tls.key";

/// The union of PEM files, key Secrets, keyring Secrets and lists of them. Each file must hold a key.
pub fn load(paths: &[PathBuf]) -> Result<Keyring> {
    let mut all = Keyring::default();
    let files = manifest::list_files(paths)?;
    ensure!(!files.is_empty(), NONE_FOUND);
    for path in files {
        keyrings(Source::read(&path)?)?.iter().for_each(|found| all.merge(found));
    }
    Ok(all)
}

/// Every key in those files, for recovery: also one that is disabled, or retired in another backup.
/// What cannot be used is skipped with a warning, since another key may be the one that is needed.
pub fn read(paths: &[PathBuf]) -> Result<Vec<PrivateKey>> {
    let mut keys = Vec::new();
    let files = manifest::list_files(paths)?;
    ensure!(!files.is_empty(), NONE_FOUND);
    for path in files {
        for key in each_key(Source::read(&path)?).unwrap_or_else(|error| vec![Err(error)]) {
            match key {
                Ok(key) => keys.push(key),
                Err(error) => note(format_args!("warning: skipped: {error:#}")),
            }
        }
    }
    ensure!(!keys.is_empty(), "no private key can be used");
    Ok(keys.into_iter().unique_by(PrivateKey::fingerprint).collect())
}

fn each_key(source: Source) -> Result<Vec<Result<PrivateKey>>> {
    if !is_pem(&source) {
        let keyrings = keyrings(source)?;
        let keys = keyrings.iter().flat_map(Keyring::keys);
        return Ok(keys.map(|key| Ok(key.private_key().clone())).collect());
    }
    let placed = |error: KeyError| anyhow::Error::from(source.place(None).error(error));
    let keys = PrivateKey::each_from_pem(source.text.as_bytes()).map_err(placed)?;
    ensure!(!keys.is_empty(), source.place(None).error(NONE_IN_FILE));
    Ok(keys.into_iter().map(|key| key.map_err(placed)).collect())
}

fn is_pem(source: &Source) -> bool {
    source.text.contains("-----BEGIN ") && !source.text.contains("tls.key")
}

fn keyrings(source: Source) -> Result<Vec<Keyring>> {
    let place = source.place(None);
    let found = if is_pem(&source) {
        let pem = source.text.as_bytes();
        vec![from_pem(pem, pem).map_err(|error| place.clone().error(error))?]
    } else {
        let stream = Stream::parse(source)?;
        stream.objects().filter(Object::is_secret).map(|o| from_secret(&o)).try_collect()?
    };
    ensure!(found.iter().any(|keyring| !keyring.keys().is_empty()), place.error(NONE_IN_FILE));
    Ok(found)
}

fn from_pem(keys: &[u8], certificate: &[u8]) -> Result<Keyring, KeyError> {
    let certificate = Certificate::from_pem(certificate).ok();
    let mut keyring = Keyring::default();
    for key in PrivateKey::all_from_pem(keys)? {
        let paired =
            certificate.clone().and_then(|certificate| Key::from_pair(key.clone(), certificate));
        keyring.insert(paired.map_or_else(|| Key::without_certificate(key), Ok)?);
    }
    Ok(keyring)
}

/// A damaged key is reported and skipped, so that the rest of a backup still serves.
fn from_secret(object: &Object) -> Result<Keyring> {
    let secret = objects::secret(object)?;
    let warn = |cause: &dyn std::fmt::Display| {
        note(format_args!("warning: {}: skipped: {cause}", object.place(&[])))
    };
    if !is_keyring(&secret) {
        return Ok(from_key_secret(&secret).inspect_err(|error| warn(error)).unwrap_or_default());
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
