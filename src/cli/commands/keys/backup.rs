//! `tenantseal keys export` and `import`

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use serde::Serialize;
use zeroize::Zeroizing;

use super::store::{KeyringFlags, Store};
use crate::api::Secret;
use crate::cli::cluster::key_usage::{Partial, dependants};
use crate::cli::files::losses::Content;
use crate::cli::files::overwrite::{Guard, Overwrite};
use crate::cli::files::private_keys;
use crate::cli::terminal::print;
use crate::cli::terminal::say;
use crate::cli::terminal::{Misuse, describe, note, one_line, warn};
use crate::crypto::{EnvelopeKind, Fingerprint};
use crate::keyring::{Key, Keyring};
use crate::manifest::to_yaml;
use crate::sealing::age_values;

/// Write every private key as a Secret that Bitnami's controller and kubeseal also read
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal keys export -n red-system --file red-keys.yaml
  tenantseal keys export -n red-system | age -r RECIPIENT > red-keys.yaml.age")]
pub struct Export {
    /// A file that only you can read, or - for stdout even if it is a terminal [default: stdout]
    #[arg(short, long, value_name = "FILE", group = "destination")]
    file: Option<PathBuf>,
    /// The same as --file
    #[arg(value_name = "FILE", group = "destination")]
    plain: Option<PathBuf>,
    /// Replace the file even if it has keys that the keyring lacks, or is no backup
    #[arg(long, requires = "destination")]
    force: bool,
    #[command(flatten)]
    keyring: KeyringFlags,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct List {
    api_version: &'static str,
    kind: &'static str,
    items: Vec<Secret>,
}

impl Export {
    pub async fn run(self) -> Result<()> {
        let file = self.file.or(self.plain);
        if file.is_none() && std::io::stdout().is_terminal() {
            bail!(Misuse(
                "private keys would appear on the terminal: pass --file FILE, or --file -".into()
            ));
        }
        let store = self.keyring.open().await?;
        let keyring = store.read_existing().await?.keyring;
        let (items, count) = (keyring.to_backup()?, keyring.keys().len());
        ensure!(count > 0, "the keyring {} has no key that can be read", store.address);
        let text = Zeroizing::new(to_yaml(&List { api_version: "v1", kind: "List", items })?);
        match file.filter(|file| file != "-") {
            None => print(&text)?,
            Some(file) => {
                let rule = Overwrite { guard: Guard::AnyLoss, force: self.force };
                rule.write(&file, &text, Content::Keys)?;
            }
        }
        note(format_args!("Keys exported from {}: {count}", store.address));
        store.warn_of_lost(&keyring);
        if keyring.has_kind(EnvelopeKind::Age) {
            warn_of_age_values(&store).await;
        }
        Ok(())
    }
}

/// The backup is written by now, so nothing here makes the command fail.
async fn warn_of_age_values(store: &Store) {
    warn(
        "Bitnami's controller and kubeseal pass over the age keys, and open no age value; \
         `tenantseal re-encrypt --envelope rsa --key BACKUP` converts a file",
    );
    let found = async { dependants(&store.client, &store.users().await?).await }.await;
    let Partial { found, blind_spots } = found
        .unwrap_or_else(|error| Partial { found: Vec::new(), blind_spots: vec![describe(&error)] });
    for sealed in &found {
        let items = age_values(sealed).map(|(item, _)| item).join(", ");
        if !items.is_empty() {
            let (namespace, name) = (sealed.namespace(), sealed.name());
            warn(one_line(&format!(
                "Bitnami's controller cannot open {namespace}/{name}: {items}"
            )));
        }
    }
    blind_spots.iter().for_each(|spot| warn(format_args!("there may be more age values: {spot}")));
}

/// Add keys from backups, Bitnami's key Secrets, PEM files or age identities; none is ever removed
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal keys import -n red-system --controller-id red -f red-keys.yaml
  tenantseal keys import -n red-system --check -f red-keys.yaml")]
pub struct Import {
    /// Files, folders or - for stdin
    #[arg(short, long, value_name = "FILE", required_unless_present = "plain", num_args = 1..)]
    file: Vec<PathBuf>,
    /// The same as --file
    #[arg(value_name = "FILE")]
    plain: Vec<PathBuf>,
    /// Change nothing; exit with 1 unless the files have every key that is live or lost
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    keyring: KeyringFlags,
}

impl Import {
    pub async fn run(self) -> Result<()> {
        let backup = private_keys::load(&[self.plain, self.file].concat())?;
        let store = self.keyring.open().await?;
        if self.check { check(&store, &backup).await } else { import(&store, &backup).await }
    }
}

async fn check(store: &Store, backup: &Keyring) -> Result<()> {
    let keyring = store.read_existing().await?.keyring;
    let live = keyring.keys().into_iter().map(Key::fingerprint).collect_vec();
    let lost = store.lost(&keyring);
    let is_missing = |key: &&Fingerprint| backup.get(key).is_none();
    for key in live.iter().chain(&lost) {
        say(format_args!("{key} {}", if is_missing(&key) { "missing" } else { "covered" }))?;
    }
    store.warn_of_lost(&keyring);
    let [missing, gone] = [live, lost].map(|keys| keys.iter().filter(is_missing).count());
    ensure!(gone == 0, "lost keys that the backup lacks: {gone}; look for another backup");
    ensure!(
        missing == 0,
        "live keys that the backup lacks: {missing}; run `tenantseal keys export`"
    );
    Ok(())
}

async fn import(store: &Store, backup: &Keyring) -> Result<()> {
    let (keyring, before) = store
        .update(|stored, keyring, now| {
            let is_wanted = |key: &Key| {
                key.kind() == EnvelopeKind::Rsa
                    || store.takes_age_keys(&stored.keyring)
                    || store.lost(&stored.keyring).contains(&key.fingerprint())
            };
            keyring.import(&backup.only(is_wanted), now);
            Ok(stored.keyring.clone())
        })
        .await?;
    for key in backup.keys().into_iter().map(Key::fingerprint) {
        let outcome = match (before.get(&key), keyring.get(&key)) {
            (_, None) if keyring.accounts_for(&key) => "skipped: it was retired",
            (_, None) => "skipped: an age key, and the controller lacks --envelopes rsa,age",
            (None, Some(_)) => "imported",
            (Some(_), Some(_)) => "unchanged",
        };
        say(format_args!("{key} {outcome}"))?;
    }
    let sealing = |keyring: &Keyring| keyring.sealing_keys().map(Key::fingerprint).collect_vec();
    for key in sealing(&keyring).iter().filter(|key| !sealing(&before).contains(key)) {
        note(format_args!("{key} is now the sealing key of {}.", store.address));
    }
    store.warn_of_lost(&keyring);
    Ok(())
}
