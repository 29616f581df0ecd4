//! The one way in which a command that seals again gets the values.

use std::path::PathBuf;

use anyhow::bail;
use itertools::Itertools;

use super::Finder;
use crate::api::SealedSecret;
use crate::cli::files::private_keys;
use crate::crypto::PrivateKey;
use crate::sealing::{self, Opened, ciphertexts};

#[derive(clap::Args)]
#[command(next_help_heading = None::<&str>)]
pub struct ValueFlags {
    /// Open the values with these private keys, which needs no cluster
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub key: Vec<PathBuf>,
    /// Take the values from the live Secrets, each only if it was made from this very ciphertext
    #[arg(long, conflicts_with = "key")]
    from_cluster: bool,
}

/// Who knows the values.
pub enum Values {
    /// It gives none away. It seals them again itself, and only to its own keys.
    Controller,
    Keys(Vec<PrivateKey>),
    LiveSecrets,
}

impl ValueFlags {
    pub fn read(&self) -> anyhow::Result<Values> {
        Ok(match self.key.as_slice() {
            [] if self.from_cluster => Values::LiveSecrets,
            [] => Values::Controller,
            paths => Values::Keys(private_keys::read(paths)?),
        })
    }
}

impl Values {
    /// Every item, or an error that names those which cannot be had.
    pub fn open(&self, sealed: &SealedSecret, finder: &mut Finder) -> anyhow::Result<Opened> {
        match self {
            Self::Keys(keys) => Ok(sealing::open(sealed, keys)?),
            Self::LiveSecrets => finder.open_from_cluster(sealed),
            Self::Controller => {
                let mut items = ciphertexts(sealed).map(|(item, _)| format!("item {item:?}"));
                bail!("pass --key or --from-cluster, for {}", items.join(", "))
            }
        }
    }
}
