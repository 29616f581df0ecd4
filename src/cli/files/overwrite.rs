//! Keeps `-w` from replacing a sealed file, which may hold the only copy of a generated password.

use std::path::Path;

use anyhow::bail;
use itertools::Itertools;

use super::streams::OutputFlags;
use super::suffix;
use crate::manifest::{self, Audience, Object, Source, Stream};

#[derive(clap::Args)]
#[command(next_help_heading = None::<&str>)]
pub struct ForceFlag {
    /// Let -w overwrite a SealedSecret that the output lacks
    #[arg(long)]
    force: bool,
}

impl ForceFlag {
    pub fn write(
        &self,
        output: &OutputFlags,
        text: &str,
        audience: Audience,
    ) -> anyhow::Result<()> {
        if let Some(path) = output.path().filter(|path| path.is_file() && !self.force) {
            check_nothing_is_lost(path, text)?;
        }
        output.write(text, audience)
    }
}

fn check_nothing_is_lost(path: &Path, text: &str) -> anyhow::Result<()> {
    const ADVICE: &str = "write another file, or pass --force";
    let bytes = manifest::read_bytes(path)?;
    let old = match Source::of_file(path, &bytes).and_then(Stream::parse) {
        Ok(old) => old,
        Err(_) if !String::from_utf8_lossy(&bytes).contains("encryptedData") => return Ok(()),
        Err(error) => bail!("{error}; it may hold a SealedSecret: {ADVICE}"),
    };
    let sealed: Vec<_> = old.objects().filter(Object::is_sealed_secret).collect();
    if sealed.is_empty() {
        return Ok(());
    }
    let new = Stream::parse(Source::from_bytes("the output", text.as_bytes())?)?;
    let kept = new.objects().filter(|object| object.is_sealed_secret() || object.is_secret());
    let namespaces = kept.map(|object| (plain_name(&object), object.namespace())).into_group_map();
    for object in sealed {
        let mut found = namespaces.get(plain_name(&object)).into_iter().flatten();
        if !found.any(|new| new.zip(object.namespace()).is_none_or(|(new, old)| new == old)) {
            let name = object.namespace().into_iter().chain(object.name()).join("/");
            bail!(object.error(&[], format_args!("SealedSecret {name} would be lost: {ADVICE}")));
        }
    }
    Ok(())
}

fn plain_name<'a>(object: &Object<'a>) -> &'a str {
    suffix::strip(object.name().unwrap_or_default())
}
