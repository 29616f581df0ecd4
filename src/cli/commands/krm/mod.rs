//! `tenantseal krm`

mod generator;
mod names;
mod transformer;

use std::path::Path;

use anyhow::bail;
use itertools::Itertools;
use serde_json::json;

use crate::api::{ControllerId, Scope};
use crate::cli::files::streams::{GENERATOR, TRANSFORMER};
use crate::cli::terminal::print;
use crate::manifest::objects::{optional_text, suggestion};
use crate::manifest::{Error, Object, Stream, Writer};

const API_VERSION: &str = "tenantseal.dev/v1alpha1";

/// Run as a Kustomize function: seal every Secret, or build a SealedSecret from sealed values
///
/// Kustomize starts this for a SealedSecretTransformer or a SealedSecretGenerator, and passes a
/// ResourceList on stdin. It never asks a cluster.
#[derive(clap::Args)]
#[command(
    after_help = "Example, as a file under `transformers:`, which makes Kustomize do as `tenantseal krm`:
  apiVersion: tenantseal.dev/v1alpha1
  kind: SealedSecretTransformer
  metadata:
    name: seal
    annotations:
      config.kubernetes.io/function: 'exec: {path: tenantseal}'

  kustomize build --enable-alpha-plugins --enable-exec .

Without --enable-exec, and in `kubectl kustomize`, Kustomize skips the function and prints the
Secrets in clear. docs/kustomize.md has a guard that makes such a build fail."
)]
pub struct Args {}

pub fn run() -> anyhow::Result<()> {
    answer(&Stream::read(Path::new("-"))?)
}

/// Kustomize passes a function no arguments before 5.7, so its request may come with no command.
pub fn answer_if_asked(stream: &Stream) -> Option<anyhow::Result<()>> {
    let version = stream.documents.first()?.root.at(&["functionConfig", "apiVersion"])?.text()?;
    version.starts_with("tenantseal.dev/").then(|| answer(stream))
}

fn answer(stream: &Stream) -> anyhow::Result<()> {
    let config = function_config(stream)?;
    let items = stream.objects().filter(|item| !item.pointer.is_empty());
    let items = match config.kind {
        TRANSFORMER => transformer::run(&config, items)?,
        GENERATOR => items.map(|item| item.value()).chain(generator::run(&config)?).collect(),
        other => {
            let hint = suggestion(other, [TRANSFORMER, GENERATOR].into_iter());
            bail!("the function's kind must be {TRANSFORMER} or {GENERATOR}{hint}")
        }
    };
    let mut writer = Writer::new(stream.format);
    writer.push(
        &json!({"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList", "items": items}),
    )?;
    print(&writer.finish())
}

fn function_config(stream: &Stream) -> anyhow::Result<Object<'_>> {
    let document = stream.documents.iter().exactly_one().ok();
    let found =
        document.and_then(|document| Some((document, document.root.get("functionConfig")?)));
    let Some((document, node)) = found else {
        bail!(
            "expected Kustomize's ResourceList, with a functionConfig; to seal a stream, use `tenantseal seal`"
        );
    };
    let kind = node.get("kind").and_then(|kind| kind.text()).unwrap_or_default();
    let config = Object { stream, document, node, kind, pointer: "/functionConfig".into() };
    if config.text(&["apiVersion"]) != Some(API_VERSION) {
        bail!("this tenantseal reads only functions of apiVersion {API_VERSION}");
    }
    Ok(config)
}

/// The fields that both kinds of function have.
struct Common {
    scope: Option<Scope>,
    controller_id: Option<ControllerId>,
}

impl Common {
    fn read(config: &Object) -> anyhow::Result<Self> {
        let (scope, id) =
            (optional_text(config, &["scope"]), optional_text(config, &["controllerId"]));
        Ok(Self {
            scope: scope.map_err(unplaced)?.as_deref().map(str::parse).transpose()?,
            controller_id: id.map_err(unplaced)?.map(ControllerId::try_from).transpose()?,
        })
    }
}

/// Lines of the ResourceList mean nothing to whoever wrote the kustomization.
fn unplaced(error: Error) -> anyhow::Error {
    anyhow::Error::msg(error.problem)
}
