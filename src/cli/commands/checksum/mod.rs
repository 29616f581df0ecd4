//! `tenantseal checksum`

mod references;

use std::collections::{BTreeSet, HashMap};

use anyhow::Context;
use data_encoding::HEXLOWER;
use serde_json::Value;

use crate::api::annotation;
use crate::cli::files::editing::put;
use crate::cli::files::losses::Content;
use crate::cli::files::overwrite::ForceFlag;
use crate::cli::files::streams::{InputFlags, OutputFlags, served};
use crate::cli::terminal::note;
use crate::crypto;
use crate::manifest::{Object, Stream, Writer};
use crate::sealing::items_digest;
use references::{WORKLOADS, secrets_seen_by};

/// Annotate pod templates with a digest of the SealedSecrets that they use, so that pods roll
///
/// Workloads and SealedSecrets must be in the same input. The digest is of ciphertext, and tells
/// nothing about a value. All else passes through unchanged.
#[derive(clap::Args)]
#[command(after_help = "Example:
  kustomize build overlays/prod | tenantseal checksum | kubectl apply -f -")]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    force: ForceFlag,
}

type Digest = [u8; 32];
/// By name, each with its namespace.
type Digests<'a> = HashMap<&'a str, Vec<(Option<&'a str>, Digest)>>;

pub fn run(Args { input, output, force }: Args) -> anyhow::Result<()> {
    let streams = input.read()?;
    let mut digests = Digests::new();
    for object in streams.iter().flat_map(Stream::objects) {
        if object.is_sealed_secret() {
            let digest = items_digest(&served(&object)?);
            let name = object.name().unwrap_or_default();
            digests.entry(name).or_default().push((object.namespace(), digest));
        } else if object.is_secret() {
            let place = object.place(&[]);
            note(format_args!("warning: {place}: this Secret is not sealed, so it does not count"));
        }
    }
    let mut writer = Writer::new(output.format(streams.first()));
    let mut count = 0;
    for stream in &streams {
        let mut changes = Vec::new();
        for object in stream.objects() {
            let value = annotated(&object, &digests).with_context(|| object.place(&[]))?;
            changes.extend(value.map(|value| (object, value)));
        }
        count += changes.len();
        writer.keep_edited(stream, &stream.edited(changes)?)?;
    }
    if count == 0 {
        note("warning: no pod template in the input uses a SealedSecret in it");
    }
    output.write(&writer.finish(), Content::Public, force.rule())
}

fn annotated(object: &Object, digests: &Digests) -> anyhow::Result<Option<Value>> {
    let workload = WORKLOADS.iter().find(|w| w.kind == object.kind && w.can_change);
    let Some(workload) = workload else { return Ok(None) };
    let mut value = object.value();
    let pod = workload.pod.iter().fold(&value, |value, step| &value[step]);
    // An object with no namespace gets one when it is applied, which may be the other's.
    let is_beside = |namespace: Option<&str>| {
        namespace.zip(object.namespace()).is_none_or(|(theirs, ours)| theirs == ours)
    };
    let named = secrets_seen_by(pod).into_iter().filter_map(|name| digests.get(name)).flatten();
    let used: BTreeSet<_> =
        named.filter(|(namespace, _)| is_beside(*namespace)).map(|(_, digest)| digest).collect();
    if used.is_empty() {
        return Ok(None);
    }
    let checksum = HEXLOWER.encode(&crypto::digest(used));
    let path = [workload.pod, &["metadata", "annotations"]].concat();
    put(&mut value, &path, [(annotation::CHECKSUM.into(), format!("sha256:{checksum}"))].into())?;
    Ok(Some(value))
}
