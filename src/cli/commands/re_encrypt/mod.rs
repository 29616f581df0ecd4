//! `tenantseal re-encrypt`

mod in_place;

use std::path::PathBuf;

use anyhow::bail;

use crate::cli::cluster::ClusterFlags;
use crate::cli::files::private_keys;
use crate::cli::files::streams::InputFlags;
use crate::cli::recipient::plaintext::{ValueFlags, Values};
use crate::cli::recipient::re_encrypting::{renewed_texts, save_all};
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
  tenantseal re-encrypt -f secrets/ --from-cluster --recipient prod.txt --recipient standby.txt
  helm template app chart/ -f prod.yaml | tenantseal re-encrypt -f - --in chart/ prod.yaml")]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,
    /// Take the input for rendered objects, and replace their ciphertext where it stands in these
    /// text files and folders, such as Helm values
    #[arg(long = "in", value_name = "PATH", num_args = 1..)]
    within: Vec<PathBuf>,
    #[command(flatten)]
    values: ValueFlags,
    #[command(flatten)]
    recipient: RecipientFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub fn run(mut args: Args) -> anyhow::Result<()> {
    let input = private_keys::split_off_input(&mut args.values.key, args.input);
    let values = args.values.read()?;
    if matches!(values, Values::Controller) && args.recipient.cert.is_some() {
        bail!(Misuse("--cert needs --key: a controller seals only with its own newest key".into()));
    }
    let streams = input.read_sealed()?;
    let mut finder = Finder::new(&args.recipient, &args.cluster, Search::Usual);
    if !args.within.is_empty() {
        return in_place::run(&streams, &args.within, &values, &mut finder);
    }
    let texts = renewed_texts(&streams, &values, &mut finder)?;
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
