//! `tenantseal unseal`

use std::path::PathBuf;

use anyhow::{bail, ensure};
use itertools::Itertools;

use crate::api::annotation;
use crate::cli::cluster::ClusterFlags;
use crate::cli::files::losses::Content;
use crate::cli::files::overwrite::ForceFlag;
use crate::cli::files::private_keys;
use crate::cli::files::recovery::{Recovered, unseal_all};
use crate::cli::files::streams::{InputFlags, OutputFlags, sealed_objects};
use crate::cli::terminal::{describe, note};
use crate::manifest::Writer;

/// Open SealedSecrets offline, with a backup of the keys
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal unseal --key backup.yaml -f sealed.yaml
  tenantseal unseal --key old.pem new.pem -f secrets/ | kubectl apply -f -")]
pub struct Args {
    /// PEM files, age identities, key Secrets, keyring Secrets, or Lists of them
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    key: Vec<PathBuf>,
    #[command(flatten)]
    input: InputFlags,
    /// Print what opens even if something else does not, and still exit with 1
    #[arg(long)]
    keep_going: bool,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    force: ForceFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub fn run(mut args: Args) -> anyhow::Result<()> {
    let input = private_keys::split_off_input(&mut args.key, args.input);
    let keys = private_keys::read(&args.key)?;
    let (streams, unreadable): (Vec<_>, Vec<_>) =
        input.survey_sealed()?.into_iter().partition_result();
    let objects: Vec<_> = streams.iter().flat_map(sealed_objects).collect();
    let Recovered { opened, failures } = unseal_all(&objects, &keys, &args.cluster);
    let failures: Vec<_> = unreadable.into_iter().map(Into::into).chain(failures).collect();
    failures.iter().for_each(|failure| note(format_args!("error: {}", describe(failure))));
    match (opened.len(), failures.len()) {
        (0, 0) => bail!("the input is empty, or holds no SealedSecret"),
        (0, _) => bail!("nothing was opened"),
        (count, 1..) if !args.keep_going => {
            bail!("nothing was written; pass --keep-going to get what does open (Secrets: {count})")
        }
        _ => {}
    }
    let mut writer = Writer::new(args.output.format(objects.first().map(|object| object.stream)));
    for (sealed, mut secret) in opened {
        // So that references still follow, and copies stay, once it is sealed again.
        for kept in [annotation::PLAIN_NAME, annotation::COPY_TO] {
            if let Some(value) = sealed.annotations().get(kept) {
                secret
                    .metadata
                    .annotations
                    .get_or_insert_default()
                    .insert(kept.into(), value.clone());
            }
        }
        writer.push(&secret)?;
    }
    args.output.write(&writer.finish(), Content::OpenedWith(&keys), args.force.rule())?;
    ensure!(failures.is_empty(), "the output lacks what is named above");
    Ok(())
}
