//! `tenantseal seal`

mod revising;
mod update;

use update::UpdateFlags;

use crate::cli::files::losses::Content;
use crate::cli::files::overwrite::ForceFlag;
use crate::cli::files::streams::InputFlags;
use crate::cli::recipient::sealing::{SealFlags, seal_streams, secrets_in};
use crate::cli::recipient::{Finder, Search};
use crate::cli::terminal::note;
use crate::manifest::Stream;

/// Seal each Secret in a stream, and pass the rest through
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal seal secret.yaml -w sealed.yaml
  kustomize build overlays/prod | tenantseal seal > prod.yaml
  tenantseal seal -f plain/ --update secrets/ --digest-key digest.key")]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,
    /// Give the one Secret in the input this name
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    force: ForceFlag,
    #[command(flatten)]
    flags: SealFlags,
    #[command(flatten)]
    updating: UpdateFlags,
}

pub fn run(Args { input, name, force, flags, updating }: Args) -> anyhow::Result<()> {
    flags.check()?;
    if let Some(target) = &updating.update {
        return updating.run(target, &input, name.as_deref(), &flags);
    }
    let streams = input.read()?;
    let secrets = secrets_in(&streams, name.as_deref())?;
    if secrets.is_empty() {
        note("warning: the input holds no Secret");
    } else if flags.hashed_name && streams.iter().flat_map(Stream::objects).count() > secrets.len()
    {
        note(
            "warning: --hashed-name does not change references to a Secret in the other objects; \
             the Kustomize component does",
        );
    }
    let mut finder = Finder::new(&flags.recipient, &flags.cluster, Search::Usual);
    let text = seal_streams(&streams, secrets, &flags, &mut finder)?;
    flags.output.write(&text, Content::SealedFrom(&streams), force.rule())
}
