//! `tenantseal set`

use std::path::PathBuf;

use anyhow::{Context, bail};

use crate::api::{SealedSecret, Secret};
use crate::cli::cluster::ClusterFlags;
use crate::cli::files::values::{self, PasswordLength};
use crate::cli::files::{editing, saving, suffix};
use crate::cli::recipient::merging::Destination;
use crate::cli::recipient::{Finder, RecipientFlags, Search};
use crate::cli::terminal::{Misuse, note, warn};
use crate::manifest::objects::check_item_name;

/// Add or change one item of a sealed file, in place
///
/// The value comes from stdin, byte for byte, or from a hidden prompt on a terminal.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal set db.yaml password
  tenantseal set db.yaml ca.crt --from-file ca.crt
  tenantseal set db.yaml password --generate")]
pub struct Args {
    /// The file that holds the SealedSecret
    file: PathBuf,
    /// The item's name
    item: String,
    /// Caught here so that the refusal does not repeat it.
    #[arg(hide = true)]
    value: Vec<String>,
    /// Take the value from this file
    #[arg(long, value_name = "FILE")]
    from_file: Option<PathBuf>,
    /// Make a random password, which is never shown [default length: 32]
    #[arg(long, value_name = "LENGTH", conflicts_with = "from_file")]
    generate: Option<Option<PasswordLength>>,
    /// Accept an empty value
    #[arg(long)]
    allow_empty_data: bool,
    /// Which SealedSecret, if the file holds several
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    recipient: RecipientFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    if !args.value.is_empty() || args.item.contains('=') {
        let advice =
            "a value is never an argument: type it at the prompt, pipe it in, or pass --from-file";
        bail!(Misuse(advice.into()));
    }
    check_item_name(&args.item).map_err(Misuse)?;
    let stream = editing::read_file(&args.file)?;
    let object = editing::select(&stream, args.name.as_deref(), args.cluster.namespace.as_deref())?;
    let mut finder = Finder::new(&args.recipient, &args.cluster, Search::Usual);
    let destination = Destination::new(&object, &mut finder)?;
    if suffix::plain_name_of(&destination.sealed).is_some() {
        advise_copy(&args, &destination.sealed);
    }
    let plaintext = match args.generate {
        Some(length) => values::password(length.unwrap_or_default())?,
        None => values::read(args.from_file.as_deref(), &format!("the value of {}", args.item))?,
    };
    if !args.allow_empty_data {
        values::require_content(&plaintext)?;
    }
    let secret = Secret { data: [(args.item, plaintext)].into(), ..Secret::default() };
    let mut value = object.value();
    let outcomes =
        destination.merge(secret, &mut value, &mut finder).with_context(|| object.place(&[]))?;
    saving::save_edit(&stream.source, &stream.edited([(object, value)])?)?;
    outcomes.iter().for_each(note);
    Ok(())
}

/// It is no error, since the name may not have been applied yet.
fn advise_copy(args: &Args, sealed: &SealedSecret) {
    let (file, item) = (args.file.display(), &args.item);
    let only = args.name.as_ref().map(|_| format!(" --only {}", sealed.name())).unwrap_or_default();
    let value = match (&args.generate, &args.from_file) {
        (Some(_), _) => format!("--generate {item}"),
        (_, Some(path)) => format!("--from-file {item}={}", path.display()),
        _ => format!("--from-file {item}=-"),
    };
    warn(format_args!(
        "this keeps the hashed name, so no pod restarts; for a new name, run `tenantseal copy \
         {file}{only} --from-cluster {value} -w {file}`"
    ));
}
