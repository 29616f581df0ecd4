//! `tenantseal label`

use anyhow::{Context, bail};

use crate::api::{ControllerId, label};
use crate::cli::files::batch::{self, Change};
use crate::cli::files::editing::{LABELS, put};
use crate::cli::files::streams::{InputFlags, sealed_objects, served};
use crate::cli::terminal::{note, print};

/// Say in sealed files which controller serves them, in place
///
/// Only the label tenantseal.dev/controller-id changes, and nothing is sealed again. If any object
/// fails, no file changes. What comes from stdin goes to stdout.
#[derive(clap::Args)]
#[command(after_help = "Example:
  tenantseal label -f secrets/ --controller-id red")]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,
    /// Id of the controller, which must have the keys that the files were sealed with
    #[arg(long, value_name = "ID")]
    controller_id: ControllerId,
    /// Also change objects that name another controller
    #[arg(long)]
    overwrite: bool,
}

pub fn run(Args { input, controller_id, overwrite }: Args) -> anyhow::Result<()> {
    let streams = input.read_sealed()?;
    let (mut changes, mut piped, mut labelled, mut left) = (Vec::new(), String::new(), 0, 0);
    for stream in &streams {
        let mut edits = Vec::new();
        for object in sealed_objects(stream) {
            match served(&object)?.controller_id() {
                Some(id) if id == controller_id.as_str() => left += 1,
                Some(id) if !overwrite => bail!(object.error(
                    LABELS,
                    format_args!("it is for controller {id:?}; to change that, pass --overwrite")
                )),
                _ => {
                    let mut value = object.value();
                    let entry = (label::CONTROLLER_ID.into(), controller_id.to_string());
                    put(&mut value, LABELS, [entry].into()).with_context(|| object.place(&[]))?;
                    edits.push((object, value));
                }
            }
        }
        labelled += edits.len();
        match stream.edited(edits)? {
            text if stream.source.is_file() => changes.push(Change::Edit(&stream.source, text)),
            text => piped.push_str(&text),
        }
    }
    batch::save(changes)?;
    print(&piped)?;
    note(format_args!("SealedSecrets labelled: {labelled}; had the label already: {left}"));
    Ok(())
}
