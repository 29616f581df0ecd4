//! `tenantseal keys retire`

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use itertools::Itertools;

use super::renew::NewKeyFlags;
use super::store::{KeyringFlags, Store};
use crate::cli::cluster::installed::Installed;
use crate::cli::cluster::key_usage::{Partial, dependants};
use crate::cli::cluster::records::record_retirement;
use crate::cli::terminal::say;
use crate::cli::terminal::{Misuse, describe, note, warn};
use crate::crypto::Fingerprint;
use crate::keyring::{Key, Keyring};

/// So that a slip of the keyboard picks no key.
const SHORTEST_PREFIX: usize = 8;
const LISTED_OBSTACLES: usize = 20;

/// Erase a key for good, or give up a lost one
///
/// No backup brings a retired key back into this keyring. Retiring the sealing key first makes its successor.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tenantseal keys retire SHA256:9xTq2hLw -n red-system")]
pub struct Retire {
    /// The key's fingerprint, or its first 8 or more characters
    fingerprint: String,
    /// Retire it even if SealedSecrets use it, or may
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    successor: NewKeyFlags,
    #[command(flatten)]
    keyring: KeyringFlags,
}

impl Retire {
    pub async fn run(self) -> Result<()> {
        let store = self.keyring.open().await?;
        let keyring = store.read_existing().await?.keyring;
        let present = keyring.keys().into_iter().map(Key::fingerprint);
        let known = present.chain(keyring.retired().keys().copied()).chain(store.lost(&keyring));
        let doomed = choose(&self.fingerprint, known)?;
        let outcome = if keyring.retired().contains_key(&doomed) {
            "was already retired"
        } else {
            self.erase(&store, &keyring, doomed).await?;
            "retired"
        };
        match store.users().await {
            Ok(users) => {
                join_all(
                    users.found.iter().map(|user| record_retirement(&store.client, user, doomed)),
                )
                .await;
            }
            Err(error) => {
                warn(format_args!("the retired key may still be offered: {}", describe(&error)))
            }
        }
        say(format_args!("{doomed} {outcome}"))
    }

    async fn erase(&self, store: &Store, keyring: &Keyring, doomed: Fingerprint) -> Result<()> {
        let needed = |keyring: &Keyring| {
            store.history.successors(doomed, keyring, &store.envelopes(keyring))
        };
        // Made first, so that the seconds which that takes do not lie between the check and the write.
        let spares = self.successor.generate(store, &needed(keyring))?;
        if !self.force {
            ensure_unused(store, &store.users().await?, keyring, doomed).await?;
        }
        let (_, successors) = store
            .update(|_, keyring, now| {
                let mut successors = Vec::new();
                for kind in needed(keyring) {
                    let spare = spares.iter().find(|key| key.kind() == kind);
                    let spare = spare.context("the keyring has just changed; try again")?;
                    keyring.renew(spare.clone(), now, Duration::ZERO);
                    successors.push(spare.fingerprint());
                }
                keyring.retire(doomed, now);
                Ok(successors)
            })
            .await?;
        for successor in successors {
            note(format_args!("{successor} seals from now on. Your backup does not have it yet."));
        }
        Ok(())
    }
}

fn choose(typed: &str, known: impl Iterator<Item = Fingerprint>) -> Result<Fingerprint> {
    let prefix = typed.trim().trim_start_matches("SHA256:");
    if prefix.len() < SHORTEST_PREFIX {
        bail!(Misuse(format!("give at least {SHORTEST_PREFIX} characters of the fingerprint")));
    }
    let prefix = format!("SHA256:{prefix}");
    match known.filter(|key| key.to_string().starts_with(&prefix)).at_most_one() {
        Ok(Some(key)) => Ok(key),
        Ok(None) => bail!("no key starts with {prefix}; see `tenantseal keys list`"),
        Err(mut several) => bail!("several keys start with {prefix}: {}", several.join(", ")),
    }
}

async fn ensure_unused(
    store: &Store,
    users: &Partial<Installed>,
    keyring: &Keyring,
    doomed: Fingerprint,
) -> Result<()> {
    let mut obstacles =
        dependants(&store.client, users).await?.obstacles_to_retiring(doomed, keyring);
    if obstacles.is_empty() {
        return Ok(());
    }
    if let Some(more @ 1..) = obstacles.len().checked_sub(LISTED_OBSTACLES) {
        obstacles.truncate(LISTED_OBSTACLES);
        obstacles.push(format!("and {more} more"));
    }
    bail!(
        "{doomed} was not retired:\n  {}\n\
         Move each file to a newer key with `tenantseal re-encrypt` and apply it, or pass --force.",
        obstacles.join("\n  ")
    )
}
