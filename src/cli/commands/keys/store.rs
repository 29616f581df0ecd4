//! The keyring's Secret, read and changed with the caller's own rights.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::time::{Instant, sleep};

use crate::api::{KeyringRef, Secret};
use crate::cli::cluster::installed::Installed;
use crate::cli::cluster::key_usage::{self, Partial};
use crate::cli::cluster::keyring::read_keyring;
use crate::cli::cluster::objects::{Explain, FIELD_MANAGER, is_lost_race};
use crate::cli::cluster::site::InstanceFlags;
use crate::cli::cluster::{backups, records};
use crate::cli::files::encrypted;
use crate::cli::terminal::{note, warn};
use crate::crypto::{EnvelopeKind, FileRecipients, Fingerprint, Identities};
use crate::instance::{Instance, KeyHistory, KeyringAddress, Settings};
use crate::keyring::{Keyring, StoredKeyring};

const ATTEMPTS: usize = 10;
/// A controller that runs, and can write its backups, has done so by then.
const TIME_TO_BACK_UP: Duration = Duration::from_secs(8);
const POLL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[command(next_help_heading = None::<&str>)]
pub struct KeyringFlags {
    /// The keyring's Secret [default: that of the instance at home in the namespace]
    #[arg(long, value_name = "[NAMESPACE/]NAME", conflicts_with = "controller_id")]
    keyring: Option<KeyringRef>,
    /// A file of age identities, for a wrapped keyring or an encrypted backup
    #[arg(long, value_name = "FILE")]
    identity: Vec<PathBuf>,
    #[command(flatten)]
    target: InstanceFlags,
}

pub struct Store {
    pub client: Client,
    pub address: KeyringAddress,
    /// The instance through which it was found.
    pub installed: Option<Installed>,
    /// Empty if there is no such instance.
    pub history: KeyHistory,
    pub identities: Identities,
    /// None leaves the keyring wrapped as it is, or in clear.
    pub wrap_to: Option<FileRecipients>,
}

/// Whether new keys are in a backup. As text, it ends a sentence that says when one seals.
#[derive(Clone, Copy, PartialEq)]
pub enum BackupNews {
    NoneIsKept,
    Held,
    Awaited,
}

impl fmt::Display for BackupNews {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoneIsKept => ". Your backup does not have it yet.",
            Self::Held => ". The automatic backup holds it.",
            Self::Awaited => {
                ", but only once the automatic backup holds it, which was not seen yet."
            }
        })
    }
}

impl KeyringFlags {
    pub fn identities(&self) -> Result<Identities> {
        encrypted::identities(&self.identity)
    }

    pub async fn open(&self) -> Result<Store> {
        self.open_with(self.identities()?).await
    }

    /// For a command that has read them already: a file may be a pipe.
    pub async fn open_with(&self, identities: Identities) -> Result<Store> {
        let site = self.target.connect().await?;
        let installed = match self.keyring {
            Some(_) => None,
            None => site.resident().await?,
        };
        let named = self.keyring.clone().or(site.id.as_ref().map(KeyringRef::default_for));
        let address = match (&installed, named) {
            (Some(installed), _) => installed.instance.keyring.clone(),
            // A backup is restored before its controller is installed.
            (None, Some(keyring)) => KeyringAddress::resolve(&keyring, &site.namespace),
            (None, None) => bail!("{}, or pass --controller-id or --keyring", site.nothing_here()),
        };
        let history = match &installed {
            Some(installed) => records::history(&site.client, installed).await?,
            None => KeyHistory::new(&site.namespace),
        };
        Ok(Store { client: site.client, address, installed, history, identities, wrap_to: None })
    }
}

impl Store {
    /// With no word of damage.
    pub async fn read_quietly(&self) -> Result<StoredKeyring> {
        read_keyring(&self.client, &self.address, &self.identities).await
    }

    pub async fn read(&self) -> Result<StoredKeyring> {
        let stored = self.read_quietly().await?;
        for damage in &stored.damage {
            note(format_args!("warning: the keyring {} is damaged: {damage}", self.address));
        }
        Ok(stored)
    }

    pub async fn read_existing(&self) -> Result<StoredKeyring> {
        let stored = self.read().await?;
        if !stored.exists() {
            bail!(
                "there is no keyring {}; restore it with `tenantseal keys import`, \
                 or start one with `tenantseal keys renew`",
                self.address
            );
        }
        Ok(stored)
    }

    /// Compare-and-swap: `change` runs again on the newer keyring if another writer came first.
    pub async fn update<T>(
        &self,
        change: impl Fn(&StoredKeyring, &mut Keyring, Timestamp) -> Result<T>,
    ) -> Result<(Keyring, T)> {
        let api = Api::<Secret>::namespaced(self.client.clone(), self.address.namespace.as_str());
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
        for _ in 0..ATTEMPTS {
            let stored = self.read_quietly().await?;
            let mut keyring = stored.keyring.clone();
            let outcome = change(&stored, &mut keyring, Timestamp::now())?;
            let wrap_to = self.wrap_to.as_ref().or(stored.wrapped_to());
            if keyring == stored.keyring
                && stored.damage.is_empty()
                && wrap_to == stored.wrapped_to()
            {
                return Ok((keyring, outcome));
            }
            let action = format!("write the keyring {}", self.address);
            let secret =
                stored.rewrapped(&keyring, wrap_to).with_context(|| format!("cannot {action}"))?;
            if wrap_to.is_none() && self.settings().is_some_and(Settings::wraps_keyring) {
                warn("the keyring is in clear until its controller wraps it");
            }
            let gains_age =
                keyring.has_kind(EnvelopeKind::Age) && !stored.keyring.has_kind(EnvelopeKind::Age);
            if gains_age && stored.exists() && self.installed.is_none() {
                warn(
                    "with an age key the keyring is in format 2, which the first release cannot read",
                );
            }
            let written = match stored.exists() {
                true => api.replace(self.address.name.as_str(), &params, &secret).await,
                false => api.create(&params, &secret).await,
            };
            match written.explain(action) {
                Err(error) if is_lost_race(&error) => {}
                written => return written.map(|_| (keyring, outcome)),
            }
        }
        bail!("others keep changing the keyring {}; try again", self.address)
    }

    /// The instance, if it keeps an automatic backup.
    pub fn backed_up_by(&self) -> Option<Instance> {
        self.settings().map(Instance::of).filter(|instance| instance.backup.is_some())
    }

    pub async fn await_backup(&self, keys: &[Fingerprint]) -> BackupNews {
        let Some(instance) = self.backed_up_by() else { return BackupNews::NoneIsKept };
        let start = Instant::now();
        while let Ok(Some(held)) = backups::held_everywhere(&self.client, &instance).await
            && start.elapsed() < TIME_TO_BACK_UP
        {
            if keys.iter().all(|key| held.contains(key)) {
                return BackupNews::Held;
            }
            sleep(POLL).await;
        }
        BackupNews::Awaited
    }

    pub fn settings(&self) -> Option<&Settings> {
        self.installed.as_ref().and_then(Installed::settings)
    }

    /// The kinds of key that the instance keeps; if that is not known, those that the keyring has.
    pub fn envelopes(&self, keyring: &Keyring) -> Vec<EnvelopeKind> {
        let present =
            Vec::from_iter(EnvelopeKind::ALL.into_iter().filter(|it| keyring.has_kind(*it)));
        match self.settings() {
            Some(settings) => settings.envelopes(),
            None if present.is_empty() => vec![EnvelopeKind::Rsa],
            None => present,
        }
    }

    /// The first age key changes the keyring's format, which an older controller cannot read. So it
    /// is not added behind the back of an instance that has not turned age on.
    pub fn takes_age_keys(&self, keyring: &Keyring) -> bool {
        self.installed.is_none()
            || keyring.has_kind(EnvelopeKind::Age)
            || self.envelopes(keyring).contains(&EnvelopeKind::Age)
    }

    pub async fn users(&self) -> Result<Partial<Installed>> {
        key_usage::users(&self.client, &self.address, self.installed.as_ref()).await
    }

    pub fn lost(&self, keyring: &Keyring) -> Vec<Fingerprint> {
        self.history.lost(keyring).into_keys().collect()
    }

    pub fn warn_of_lost(&self, keyring: &Keyring) {
        for lost in self.lost(keyring) {
            note(format_args!(
                "warning: {lost} is lost: import a backup that has it, or give it up with `tenantseal keys retire`"
            ));
        }
    }
}
