//! `tenantseal re-encrypt`

use std::path::PathBuf;

use anyhow::bail;

use crate::cli::cluster::ClusterFlags;
use crate::cli::files::private_keys;
use crate::cli::files::streams::InputFlags;
use crate::cli::recipient::re_encrypting::{Values, renewed_texts, save_all};
use crate::cli::recipient::{Finder, RecipientFlags, Search};
use crate::cli::terminal::{Misuse, note, print};
use crate::manifest::Stream;

/// Seal files again with the newest key, or for other recipients, in place
///
/// Only ciphertext and the key hint change, and only where other keys sealed them. If any object
/// fails, no file changes. What comes from stdin goes to stdout.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal re-encrypt -f secrets/
  tenantseal re-encrypt -f secrets/ --key backup.yaml --cert new.pem
  tenantseal re-encrypt -f secrets/ --envelope age
  tenantseal re-encrypt -f secrets/ --from-cluster --recipient prod.txt --recipient standby.txt")]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,
    /// Work offline, with these private keys and --cert, --recipient or what is pinned
    #[arg(long, value_name = "FILE", num_args = 1..)]
    key: Vec<PathBuf>,
    /// Take the values from the live Secrets, each only if it was made from this very ciphertext
    #[arg(long, conflicts_with = "key")]
    from_cluster: bool,
    #[command(flatten)]
    recipient: RecipientFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub fn run(mut args: Args) -> anyhow::Result<()> {
    if args.key.is_empty() && !args.from_cluster && args.recipient.cert.is_some() {
        bail!(Misuse("--cert needs --key: a controller seals only with its own newest key".into()));
    }
    let input = private_keys::split_off_input(&mut args.key, args.input);
    let keys = (!args.key.is_empty()).then(|| private_keys::read(&args.key)).transpose()?;
    let streams = input.read_sealed()?;
    let mut finder = Finder::new(&args.recipient, &args.cluster, Search::Usual);
    let values = match &keys {
        Some(keys) => Values::Keys(keys),
        None if args.from_cluster => Values::LiveSecrets,
        None => Values::Controller,
    };
    let texts = renewed_texts(&streams, values, &mut finder)?;
    save_all(&streams, &texts)?;
    let mut changed = 0;
    for (Stream { source, .. }, text) in streams.iter().zip(&texts) {
        changed += usize::from(*text != source.text);
        if !source.is_file() {
            print(text)?;
        }
    }
    note(format_args!(
        "files re-encrypted: {changed}; already current: {}",
        streams.len() - changed
    ));
    Ok(())
}
