//! `tenantseal keys export`

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::store::{KeyringFlags, Store};
use crate::cli::cluster::key_usage::{Partial, dependants};
use crate::cli::files::encrypted;
use crate::cli::files::losses::Content;
use crate::cli::files::overwrite::{Guard, Overwrite};
use crate::cli::terminal::{Misuse, describe, note, one_line, print, warn};
use crate::crypto::EnvelopeKind;
use crate::instance::{Listing, export_text};
use crate::sealing::age_values;

/// Write every private key as a Secret that Bitnami's controller and kubeseal also read
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal keys export -n red-system --file red-keys.yaml
  tenantseal keys export -n red-system --encrypt-to recipient.txt --file red-keys.age")]
pub struct Export {
    #[command(flatten)]
    destination: Destination,
    /// Encrypt it with age, to these recipients
    #[arg(long, value_name = "age1…|FILE", value_delimiter = ',')]
    encrypt_to: Vec<String>,
    #[command(flatten)]
    keyring: KeyringFlags,
}

#[derive(clap::Args)]
pub struct Destination {
    /// A file that only you can read, or - for stdout even if it is a terminal [default: stdout]
    #[arg(short, long, value_name = "FILE", group = "destination")]
    file: Option<PathBuf>,
    /// The same as --file
    #[arg(value_name = "FILE", group = "destination")]
    plain: Option<PathBuf>,
    /// Replace the file even if it has keys that the new one lacks, or is no backup
    #[arg(long, requires = "destination")]
    force: bool,
}

impl Destination {
    fn path(&self) -> Option<&PathBuf> {
        self.file.as_ref().or(self.plain.as_ref())
    }

    pub fn write(&self, text: &str, content: Content) -> Result<()> {
        match self.path().filter(|path| *path != "-") {
            None => print(text),
            Some(path) => {
                Overwrite { guard: Guard::AnyLoss, force: self.force }.write(path, text, content)
            }
        }
    }
}

impl Export {
    pub async fn run(self) -> Result<()> {
        let to = (!self.encrypt_to.is_empty())
            .then(|| encrypted::recipients("--encrypt-to", &self.encrypt_to));
        let to = to.transpose()?;
        if to.is_none() && self.destination.path().is_none() && std::io::stdout().is_terminal() {
            bail!(Misuse(
                "private keys would appear on the terminal: pass --file FILE, or --file -".into()
            ));
        }
        let store = self.keyring.open().await?;
        let keyring = store.read_existing().await?.keyring;
        let (text, count) = (export_text(&keyring)?, keyring.keys().len());
        ensure!(count > 0, "the keyring {} has no key that can be read", store.address);
        match to {
            None => self.destination.write(&text, Content::Keys)?,
            Some(to) => {
                let listing = Listing::new(&keyring, &store.address, &to);
                self.destination
                    .write(&listing.encrypt(&text, &to)?.armored(), Content::Backup(&listing))?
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
