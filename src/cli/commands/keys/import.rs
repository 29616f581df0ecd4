//! `tenantseal keys import`

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::renew::NewKeyFlags;
use super::retire::{Usage, erase, listed, withdraw};
use super::store::{KeyringFlags, Store};
use crate::cli::files::encrypted;
use crate::cli::files::private_keys::{self, Backups};
use crate::cli::terminal::{note, one_line, say};
use crate::crypto::{EnvelopeKind, Fingerprint};
use crate::instance::Settings;
use crate::keyring::{Key, Keyring, StoredKeyring};

/// Each takes room in every later backup, and none can be taken back.
const MAX_NOTED_RETIREMENTS: usize = 512;

/// Add keys from backups, Bitnami's key Secrets, PEM files or age identities
///
/// A key from an encrypted file only opens, and a fresh one seals. A key that an export calls retired is erased only if `keys retire` would do so.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal keys import -n red-system --controller-id red -f red-keys.yaml
  tenantseal keys import -n red-system --controller-id red -f red-keys.age --identity identity.txt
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
    /// Also take a backup of another keyring, and a key that is retired on a backup's word alone
    #[arg(long, conflicts_with = "check")]
    force: bool,
    /// Make the keyring, which must not exist, wrapped to these recipients, the controller's among them
    #[arg(long, value_name = "age1…|FILE", value_delimiter = ',', conflicts_with = "check")]
    wrap_to: Vec<String>,
    #[command(flatten)]
    fresh: NewKeyFlags,
    #[command(flatten)]
    keyring: KeyringFlags,
}

impl Import {
    pub async fn run(self) -> Result<()> {
        let identities = self.keyring.identities()?;
        let backups = private_keys::load(&[&self.plain[..], &self.file].concat(), &identities)?;
        let wrap_to =
            (!self.wrap_to.is_empty()).then(|| encrypted::recipients("--wrap-to", &self.wrap_to));
        let (wrap_to, mut store) =
            (wrap_to.transpose()?, self.keyring.open_with(identities).await?);
        let rules = store.backed_up_by().and_then(|instance| instance.backup);
        store.wrap_to = wrap_to.map(|to| rules.iter().fold(to, |to, rules| to.and(&rules.to)));
        if self.check {
            return check(&store, &backups).await;
        }
        let keyring = self.add_keys(&store, &backups).await?;
        store.warn_of_lost(&self.retire(&store, &backups, keyring).await?);
        Ok(())
    }

    async fn add_keys(&self, store: &Store, backups: &Backups) -> Result<Keyring> {
        let stored = store.read_quietly().await?;
        ensure_right_wrapping(store, &stored)?;
        let before = stored.keyring;
        self.ensure_same_keyring(store, backups, &before)?;
        let unproven = backups
            .retirements
            .iter()
            .filter(|(key, it)| !it.is_proven && !before.accounts_for(key));
        let noted =
            unproven.map(|(key, _)| key).chain(before.noted_retirements().keys()).unique().count();
        ensure!(
            noted <= MAX_NOTED_RETIREMENTS,
            "the backups call {noted} unknown keys retired, and the limit is {MAX_NOTED_RETIREMENTS}; \
             one may be forged, so nothing was changed"
        );
        let is_new = |key: &&Key| {
            !before.accounts_for(&key.fingerprint())
                && self.objection(store, backups, &before, key).is_none()
        };
        let kinds =
            backups.unproven.keys().into_iter().filter(is_new).map(Key::kind).sorted().dedup();
        let spares = self.fresh.generate(store, &kinds.collect_vec())?;
        let (keyring, before) = store
            .update(|stored, keyring, now| {
                ensure_right_wrapping(store, stored)?;
                let is_wanted =
                    |key: &Key| self.objection(store, backups, &stored.keyring, key).is_none();
                keyring.import(&backups.keys.only(is_wanted), now);
                let mut kinds = Vec::new();
                for key in backups.unproven.keys().into_iter().filter(|key| is_wanted(key)) {
                    kinds.extend(keyring.insert_unproven(key, now)?.then(|| key.kind()));
                }
                for kind in kinds.into_iter().sorted().dedup() {
                    let spare = spares.iter().find(|key| key.kind() == kind);
                    keyring.renew_urgently(
                        spare.context("the keyring has just changed; try again")?.clone(),
                        now,
                    );
                }
                Ok(stored.keyring.clone())
            })
            .await?;
        for key in backups.all_keys() {
            let outcome = match (before.get(&key.fingerprint()), keyring.get(&key.fingerprint())) {
                (_, None) if keyring.accounts_for(&key.fingerprint()) => "skipped: it was retired",
                (_, None) => self.objection(store, backups, &before, key).unwrap_or("skipped"),
                (None, Some(_)) => "imported",
                (Some(_), Some(_)) => "unchanged",
            };
            say(format_args!("{} {outcome}", key.fingerprint()))?;
        }
        if spares.iter().any(|spare| keyring.get(&spare.fingerprint()).is_some()) {
            note(
                "Anybody can encrypt a backup, so its keys only open values, and a fresh key seals.",
            );
        }
        let sealing =
            |keyring: &Keyring| keyring.sealing_keys().map(Key::fingerprint).collect_vec();
        for key in sealing(&keyring).iter().filter(|key| !sealing(&before).contains(key)) {
            note(format_args!("{key} is now the sealing key of {}.", store.address));
        }
        Ok(keyring)
    }

    /// Why a key is not to be added to `keyring`. One that is lost there is always wanted.
    fn objection(
        &self,
        store: &Store,
        backups: &Backups,
        keyring: &Keyring,
        key: &Key,
    ) -> Option<&'static str> {
        let fingerprint = key.fingerprint();
        let is_called_retired = keyring.noted_retirements().contains_key(&fingerprint)
            || backups.retirements.contains_key(&fingerprint);
        if store.lost(keyring).contains(&fingerprint) {
            None
        } else if is_called_retired && !self.force {
            Some("skipped: a backup calls it retired; --force takes it all the same")
        } else {
            (key.kind() == EnvelopeKind::Age && !store.takes_age_keys(keyring))
                .then_some("skipped: an age key, and the controller lacks --envelopes rsa,age")
        }
    }

    /// Another tenant's keys would open that tenant's values here.
    fn ensure_same_keyring(
        &self,
        store: &Store,
        backups: &Backups,
        keyring: &Keyring,
    ) -> Result<()> {
        let present = keyring.keys().into_iter().map(Key::fingerprint);
        let ours = present
            .chain(keyring.retired().keys().copied())
            .chain(store.lost(keyring))
            .collect_vec();
        for listing in backups.listings.iter().filter(|_| !self.force && !ours.is_empty()) {
            let shares_a_key =
                ours.iter().any(|key| listing.keys.contains(key) || listing.retired.contains(key));
            if !shares_a_key && listing.keyring != store.address.to_string() {
                bail!(one_line(&format!(
                    "this is a backup of {:.320}, which has no key in common with {}. Nothing was \
                     changed. If it is meant for this keyring, pass --force.",
                    listing.keyring, store.address
                )));
            }
        }
        Ok(())
    }

    /// A key that must stay is no failure, or a script that restores would stop halfway.
    async fn retire(
        &self,
        store: &Store,
        backups: &Backups,
        mut keyring: Keyring,
    ) -> Result<Keyring> {
        let is_open = |key: &Fingerprint| !keyring.retired().contains_key(key);
        let asked = backups.retirements.iter().filter(|(key, _)| is_open(key)).collect_vec();
        let lost = store.lost(&keyring);
        let is_absent = |keyring: &Keyring, key: &Fingerprint| keyring.get(key).is_none();
        // A tombstone for a key that this instance never had puts nothing at risk, if it is true.
        let (harmless, risky): (Vec<_>, Vec<_>) = asked
            .into_iter()
            .partition(|(key, it)| it.is_proven && is_absent(&keyring, key) && !lost.contains(key));
        let (mut tombstones, mut notes, mut erased) = (harmless, Vec::new(), Vec::new());
        if !risky.is_empty() {
            let usage = Usage::find(store, &keyring, &[]).await?;
            for (key, retirement) in risky {
                let obstacles = usage.obstacles(*key, &keyring);
                // A tombstone on a forger's word would shut a lost key's real backup out.
                let is_known = !is_absent(&keyring, key) || retirement.is_proven;
                match (obstacles.is_empty(), is_absent(&keyring, key)) {
                    (true, _) if is_known => {
                        keyring = erase(store, &self.fresh, &keyring, *key, Some(&[])).await?;
                        say(format_args!("{key} retired"))?;
                        erased.push(*key);
                    }
                    // Nothing here needs it now, but a later import may bring what does.
                    (_, true) => notes.push((key, retirement)),
                    _ => note(format_args!(
                        "warning: {key} was retired where the backup was made, but stays:\n  {}",
                        listed(&obstacles)
                    )),
                }
            }
            withdraw(store, &erased).await;
        }
        notes.retain(|(key, _)| !keyring.noted_retirements().contains_key(key));
        if !tombstones.is_empty() || !notes.is_empty() {
            let record = |_: &_, keyring: &mut Keyring, _| {
                for (key, retirement) in &tombstones {
                    if is_absent(keyring, key) {
                        keyring.retire(**key, retirement.at);
                    }
                }
                notes.iter().for_each(|(key, it)| keyring.note_retirement(**key, it.at));
                Ok(())
            };
            keyring = store.update(record).await?.0;
        }
        tombstones.extend(notes);
        tombstones
            .iter()
            .try_for_each(|(key, _)| say(format_args!("{key} recorded as retired")))?;
        Ok(keyring)
    }
}

/// A recipient that nobody holds would lock away the keys that are there, and keys that were once
/// stored in clear cannot be taken back.
fn ensure_right_wrapping(store: &Store, stored: &StoredKeyring) -> Result<()> {
    let address = &store.address;
    match (stored.exists(), &store.wrap_to) {
        (true, Some(_)) => bail!("--wrap-to is for a new keyring, and {address} exists"),
        (false, None) if store.settings().is_some_and(Settings::wraps_keyring) => bail!(
            "{address} would be stored in clear: pass --wrap-to with the recipient of the controller's identity"
        ),
        _ => Ok(()),
    }
}

async fn check(store: &Store, backups: &Backups) -> Result<()> {
    let keyring = store.read_existing().await?.keyring;
    let live = keyring.keys().into_iter().map(Key::fingerprint).collect_vec();
    let lost = store.lost(&keyring);
    let is_missing = |key: &&Fingerprint| backups.all_keys().all(|it| it.fingerprint() != **key);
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
