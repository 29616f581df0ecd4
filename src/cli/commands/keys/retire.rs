//! `tenantseal keys retire`

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use itertools::Itertools;

use super::in_files::FileNeeds;
use super::renew::NewKeyFlags;
use super::store::{KeyringFlags, Store};
use crate::api::SealedSecret;
use crate::cli::cluster::key_usage::{Partial, dependants};
use crate::cli::cluster::records::record_retirement;
use crate::cli::terminal::say;
use crate::cli::terminal::{Misuse, describe, note, one_line, warn};
use crate::crypto::Fingerprint;
use crate::keyring::{Key, KeyState, Keyring};

/// So that a slip of the keyboard picks no key.
const SHORTEST_PREFIX: usize = 8;
const LISTED_OBSTACLES: usize = 20;

/// Erase a key for good, or give up a lost one
///
/// No backup brings a retired key back into this keyring. Retiring the sealing key first makes its successor.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal keys retire SHA256:9xTq2hLw -n red-system
  helm template chart/ | tenantseal keys retire --unused -n red-system -f . -")]
pub struct Retire {
    /// The key's fingerprint, or its first 8 or more characters
    #[arg(required_unless_present = "unused")]
    fingerprint: Option<String>,
    /// Retire each key that is older than the sealing one, and that nothing uses
    #[arg(long, conflicts_with_all = ["fingerprint", "force"])]
    unused: bool,
    /// Also keep a key that these files, folders or stdin (-) use, or may
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1.., conflicts_with = "force")]
    files: Vec<PathBuf>,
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
        let Some(typed) = &self.fingerprint else {
            return self.retire_unused(&store, &keyring).await;
        };
        let present = keyring.keys().into_iter().map(Key::fingerprint);
        let known = present.chain(keyring.retired().keys().copied()).chain(store.lost(&keyring));
        let known = known.chain(keyring.noted_retirements().keys().copied()).unique();
        let doomed = choose(typed, known)?;
        let outcome = if keyring.retired().contains_key(&doomed) {
            "was already retired"
        } else {
            let files = (!self.force).then_some(self.files.as_slice());
            erase(&store, &self.successor, &keyring, doomed, files).await?;
            "retired"
        };
        withdraw(&store, &[doomed]).await;
        say(format_args!("{doomed} {outcome}"))
    }

    async fn retire_unused(&self, store: &Store, keyring: &Keyring) -> Result<()> {
        // A key that would need a successor is not old, whatever its state.
        let is_old = |key: &Key, keyring: &Keyring| {
            let successors =
                store.history.successors(key.fingerprint(), keyring, &store.envelopes(keyring));
            keyring.state(key) == KeyState::Opening
                && keyring.sealing_key(key.kind()).is_some()
                && successors.is_empty()
        };
        let (usage, mut unused) = (Usage::find(store, keyring, &self.files).await?, Vec::new());
        let unseen = &usage.in_cluster.blind_spots;
        ensure!(
            unseen.is_empty(),
            "no key was retired, since any may be in use:\n  {}",
            listed(unseen)
        );
        for key in
            keyring.keys().into_iter().filter(|key| is_old(key, keyring)).map(Key::fingerprint)
        {
            match usage.obstacles(key, keyring).as_slice() {
                [] => unused.push(key),
                obstacles => say(format_args!("{key} stays:\n  {}", listed(obstacles)))?,
            }
        }
        if unused.is_empty() {
            return say("no old key is unused");
        }
        let erase = |_: &_, keyring: &mut Keyring, now| {
            for key in &unused {
                let is_as_before = keyring.get(key).is_none_or(|key| is_old(key, keyring));
                ensure!(is_as_before, "the keyring has just changed; try again");
                keyring.retire(*key, now);
            }
            Ok(())
        };
        store.update(erase).await?;
        withdraw(store, &unused).await;
        unused.iter().try_for_each(|key| say(format_args!("{key} retired")))
    }
}

/// Returns the keyring without the key. With `files`, it refuses if those or the cluster may use it.
pub async fn erase(
    store: &Store,
    successor: &NewKeyFlags,
    keyring: &Keyring,
    doomed: Fingerprint,
    files: Option<&[PathBuf]>,
) -> Result<Keyring> {
    let needed =
        |keyring: &Keyring| store.history.successors(doomed, keyring, &store.envelopes(keyring));
    // Made first, so that the seconds which that takes do not lie between the check and the write.
    let spares = successor.generate(store, &needed(keyring))?;
    if let Some(files) = files {
        let obstacles = Usage::find(store, keyring, files).await?.obstacles(doomed, keyring);
        ensure!(
            obstacles.is_empty(),
            "{doomed} was not retired:\n  {}\n\
             Move each file to a newer key with `tenantseal re-encrypt` and apply it, or pass --force.",
            listed(&obstacles)
        );
    }
    let (keyring, successors) = store
        .update(|_, keyring, now| {
            let mut successors = Vec::new();
            for kind in needed(keyring) {
                let spare = spares.iter().find(|key| key.kind() == kind);
                let spare = spare.context("the keyring has just changed; try again")?;
                keyring.renew_urgently(spare.clone(), now);
                successors.push(spare.fingerprint());
            }
            keyring.retire(doomed, now);
            Ok(successors)
        })
        .await?;
    if !successors.is_empty() {
        let backup = store.await_backup(&successors).await;
        for successor in successors {
            note(format_args!("{successor} seals from now on{backup}"));
        }
    }
    Ok(keyring)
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

/// What may need a key.
pub struct Usage {
    in_cluster: Partial<SealedSecret>,
    in_files: FileNeeds,
}

impl Usage {
    pub async fn find(store: &Store, keyring: &Keyring, paths: &[PathBuf]) -> Result<Self> {
        // The files come first: a pipe may be slow, and the cluster must be seen last.
        let in_files = match paths {
            [] => FileNeeds::default(),
            paths => FileNeeds::read(paths, &store.users().await?.found, keyring)?,
        };
        Ok(Self { in_files, in_cluster: dependants(&store.client, &store.users().await?).await? })
    }

    pub fn obstacles(&self, key: Fingerprint, keyring: &Keyring) -> Vec<String> {
        let in_files = self.in_files.obstacles_to_retiring(key, keyring);
        [self.in_cluster.obstacles_to_retiring(key, keyring), in_files].concat()
    }
}

pub fn listed(obstacles: &[String]) -> String {
    let more = obstacles.len().checked_sub(LISTED_OBSTACLES).filter(|more| *more > 0);
    let first = obstacles.iter().take(LISTED_OBSTACLES).map(|obstacle| one_line(obstacle));
    first.chain(more.map(|more| format!("and {more} more"))).join("\n  ")
}

/// Sees to it that no record offers these keys.
pub async fn withdraw(store: &Store, retired: &[Fingerprint]) {
    match store.users().await {
        Ok(users) => {
            for key in retired {
                join_all(
                    users.found.iter().map(|user| record_retirement(&store.client, user, *key)),
                )
                .await;
            }
        }
        Err(error) => {
            warn(format_args!("the retired key may still be offered: {}", describe(&error)))
        }
    }
}
