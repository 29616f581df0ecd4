//! `tenantseal unset`

use std::path::PathBuf;

use anyhow::bail;
use serde_json::Value;

use crate::api::annotation;
use crate::cli::files::editing::{self, ANNOTATIONS, ENCRYPTED_DATA};
use crate::cli::files::saving;
use crate::cli::files::streams::{check_namespace, served};
use crate::cli::terminal::note;
use crate::manifest::objects::{shown, suggestion};

/// Remove one item from a sealed file, in place
#[derive(clap::Args)]
#[command(after_help = "Example:
  tenantseal unset db.yaml old-password")]
pub struct Args {
    /// The file that holds the SealedSecret
    file: PathBuf,
    /// The item's name
    item: String,
    /// Which SealedSecret, if the file holds several
    #[arg(long)]
    name: Option<String>,
    /// Its namespace, if several have that name
    #[arg(short, long)]
    namespace: Option<String>,
}

pub fn run(Args { file, item, name, namespace }: Args) -> anyhow::Result<()> {
    let stream = editing::read_file(&file)?;
    let object = editing::select(&stream, name.as_deref(), namespace.as_deref())?;
    check_namespace(&object, namespace.as_deref())?;
    let sealed = served(&object)?;
    let mut value = object.value();
    let items = value.pointer_mut("/spec/encryptedData").and_then(Value::as_object_mut);
    if items.and_then(|items| items.shift_remove(&item)).is_none() {
        let hint = suggestion(&item, sealed.spec.encrypted_data.keys().map(String::as_str));
        bail!(object.error(ENCRYPTED_DATA, format_args!("it has no item {}{hint}", shown(&item))));
    }
    if sealed.omitted().any(|omitted| omitted == item) {
        let problem =
            format!("annotation {} names {item:?}; take it out there first", annotation::OMIT);
        bail!(object.error(ANNOTATIONS, problem));
    }
    for (name, _) in sealed.spec.template.data.iter().filter(|(_, text)| text.contains(&item)) {
        note(format_args!("warning: the template of {name} mentions {item}"));
    }
    editing::warn_if_immutable(&sealed);
    saving::save_edit(&stream.source, &stream.edited([(object, value)])?)?;
    note(format_args!("removed item {item:?} from {:?}", sealed.name()));
    Ok(())
}
