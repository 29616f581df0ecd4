//! `tenantseal keys renew`

use std::time::Duration;

use anyhow::{Result, ensure};

use super::store::{KeyringFlags, Store};
use crate::cli::cluster::installed::Installed;
use crate::cli::terminal::note;
use crate::cli::terminal::say;
use crate::crypto::KeySize;
use crate::duration;
use crate::instance::Settings;
use crate::keyring::{Key, KeySettings};

/// Make a new sealing key and print its fingerprint; older keys go on opening
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tenantseal keys renew -n red-system --key-activation-delay 1h")]
pub struct Renew {
    /// Seal with it only after this long [default: as the controller does, else 0]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    key_activation_delay: Option<Duration>,
    #[command(flatten)]
    key: NewKeyFlags,
    #[command(flatten)]
    keyring: KeyringFlags,
}

#[derive(clap::Args)]
pub struct NewKeyFlags {
    /// Size of a new key [default: as the controller's, else 4096]
    #[arg(long, value_name = "BITS")]
    key_size: Option<KeySize>,
}

impl Renew {
    pub async fn run(self) -> Result<()> {
        let store = self.keyring.open().await?;
        let configured = controllers(&store).map(|settings| settings.flags.key_activation_delay);
        let key = self.key.generate(&store)?;
        let (keyring, ()) = store
            .update(|stored, keyring, now| {
                ensure!(
                    !stored.is_nearly_full(),
                    "the keyring is nearly full: retire keys that nothing uses"
                );
                // While the present key is withheld, a delay would only keep everybody from sealing.
                let is_offered = |key: &Key| store.history.may_offer(key.fingerprint(), keyring);
                let usual = configured.filter(|_| keyring.sealing_key().is_some_and(is_offered));
                keyring.renew(
                    key.clone(),
                    now,
                    self.key_activation_delay.or(usual).unwrap_or_default(),
                );
                Ok(())
            })
            .await?;
        say(key.fingerprint())?;
        if let Some(added) = keyring.get(&key.fingerprint()) {
            let (address, from) = (&store.address, added.activates_at());
            note(format_args!(
                "Added to {address}; it seals from {from:.0}. Your backup does not have it yet."
            ));
        }
        store.warn_of_lost(&keyring);
        Ok(())
    }
}

impl NewKeyFlags {
    /// A key like those that the instance's controller makes.
    pub fn generate(&self, store: &Store) -> Result<Key> {
        let usual = controllers(store).map(Settings::key_settings).unwrap_or_default();
        Ok(Key::generate(&KeySettings { size: self.key_size.unwrap_or(usual.size), ..usual })?)
    }
}

fn controllers(store: &Store) -> Option<&Settings> {
    store.installed.as_ref().and_then(Installed::settings)
}
