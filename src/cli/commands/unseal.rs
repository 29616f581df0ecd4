//! `tenantseal unseal`

use std::path::PathBuf;

use crate::api::annotation;
use crate::cli::cluster::ClusterFlags;
use crate::cli::files::overwrite::ForceFlag;
use crate::cli::files::private_keys;
use crate::cli::files::recovery::unseal_all;
use crate::cli::files::streams::{InputFlags, OutputFlags};
use crate::manifest::{Audience, Writer};

/// Open SealedSecrets offline, with a backup of the keys
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal unseal --key backup.yaml -f sealed.yaml
  tenantseal unseal --key old.pem new.pem -f secrets/ | kubectl apply -f -")]
pub struct Args {
    /// PEM files, key Secrets, keyring Secrets, or Lists of them
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    key: Vec<PathBuf>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    force: ForceFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let keys = private_keys::read(&args.key)?;
    let streams = args.input.read_sealed()?;
    let mut writer = Writer::new(args.output.format(&streams));
    for (sealed, mut secret) in unseal_all(&streams, &keys, &args.cluster)? {
        // So that references still follow once it is sealed again.
        if let Some(plain) = sealed.annotations().get(annotation::PLAIN_NAME) {
            let annotations = secret.metadata.annotations.get_or_insert_default();
            annotations.insert(annotation::PLAIN_NAME.into(), plain.clone());
        }
        writer.push(&secret)?;
    }
    args.force.write(&args.output, &writer.finish(), Audience::Owner)
}
