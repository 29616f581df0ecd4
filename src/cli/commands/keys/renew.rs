//! `tenantseal keys renew`

use std::time::Duration;

use anyhow::{Result, ensure};

use super::store::{BackupNews, KeyringFlags, Store};
use crate::cli::terminal::say;
use crate::cli::terminal::{note, warn};
use crate::crypto::{EnvelopeKind, KeySize};
use crate::duration;
use crate::instance::Settings;
use crate::keyring::{Key, KeySettings};

/// Make a new sealing key for each envelope and print its fingerprint; older keys go on opening
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tenantseal keys renew -n red-system --key-activation-delay 1h")]
pub struct Renew {
    /// Seal with it only after this long [default: as the controller does, else 0]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    key_activation_delay: Option<Duration>,
    /// After a leak: seal with it at once, and offer no older key while it waits for its backup
    #[arg(long, conflicts_with = "key_activation_delay")]
    emergency: bool,
    /// Renew only this kind of key [default: each that the controller keeps]
    #[arg(long)]
    envelope: Option<EnvelopeKind>,
    #[command(flatten)]
    key: NewKeyFlags,
    #[command(flatten)]
    keyring: KeyringFlags,
}

#[derive(clap::Args)]
pub struct NewKeyFlags {
    /// Size of a new RSA key [default: as the controller's, else 4096]
    #[arg(long, value_name = "BITS")]
    key_size: Option<KeySize>,
}

impl Renew {
    pub async fn run(self) -> Result<()> {
        let store = self.keyring.open().await?;
        let configured = store.settings().map(|settings| settings.flags.key_activation_delay);
        let before = store.read_quietly().await?.keyring;
        let kinds = self.envelope.map_or_else(|| store.envelopes(&before), |kind| vec![kind]);
        ensure!(
            !kinds.contains(&EnvelopeKind::Age) || store.takes_age_keys(&before),
            "this instance keeps no age keys: run its controller with --envelopes rsa,age"
        );
        let keys = self.key.generate(&store, &kinds)?;
        let (keyring, ()) = store
            .update(|stored, keyring, now| {
                ensure!(
                    !stored.is_nearly_full(),
                    "the keyring is nearly full: retire keys that nothing uses"
                );
                for key in &keys {
                    if self.emergency {
                        keyring.renew_urgently(key.clone(), now);
                        continue;
                    }
                    // While the present key is withheld, a delay would only keep everybody from sealing.
                    let is_offered =
                        |key: &Key| store.history.may_offer(key.fingerprint(), keyring);
                    let usual = configured
                        .filter(|_| keyring.sealing_key(key.kind()).is_some_and(is_offered));
                    let delay = self.key_activation_delay.or(usual).unwrap_or_default();
                    keyring.renew(key.clone(), now, delay);
                }
                Ok(())
            })
            .await?;
        let fingerprints = Vec::from_iter(keys.iter().map(Key::fingerprint));
        fingerprints.iter().try_for_each(say)?;
        let backup = store.await_backup(&fingerprints).await;
        for added in fingerprints.iter().filter_map(|key| keyring.get(key)) {
            let (address, from) = (&store.address, added.activates_at());
            note(format_args!("Added to {address}; it seals from {from:.0}{backup}"));
        }
        if backup == BackupNews::Awaited {
            warn(match self.emergency {
                true => {
                    "nothing can be sealed until the backup is mended; `tenantseal doctor` says how"
                }
                false => {
                    "the key before it goes on sealing; if that has leaked, renew with --emergency"
                }
            });
        }
        store.warn_of_lost(&keyring);
        Ok(())
    }
}

impl NewKeyFlags {
    /// One key of each kind, like those that the instance's controller makes.
    pub fn generate(&self, store: &Store, kinds: &[EnvelopeKind]) -> Result<Vec<Key>> {
        let usual = store.settings().map(Settings::key_settings).unwrap_or_default();
        let settings = KeySettings { size: self.key_size.unwrap_or(usual.size), ..usual };
        kinds.iter().map(|kind| Ok(Key::generate(*kind, &settings)?)).collect()
    }
}
