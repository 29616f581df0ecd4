//! `SealedSecretTransformer`: seals every Secret of a build.

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::{Common, names, unplaced};
use crate::api::{Scope, SealedSecret, Secret};
use crate::cli::files::clear_text::check_passes_through;
use crate::cli::files::moves;
use crate::cli::recipient::sealing::SealFlags;
use crate::cli::recipient::{ControllerFlags, Finder, RecipientFlags, Search};
use crate::cli::terminal::warn;
use crate::manifest::objects::{self, check_fields, optional_text, string_list};
use crate::manifest::{Node, Object};

const FIELDS: &[&str] =
    &["apiVersion", "kind", "metadata", "cert", "envelope", "recipients", "controllerId", "scope"];
const LATE_SUFFIX: &str = "Kustomize will add a suffix to this name after sealing, and scope \
    strict binds the name, so it would not open";

pub fn run<'a>(
    config: &Object,
    items: impl Iterator<Item = Object<'a>>,
) -> anyhow::Result<Vec<Value>> {
    let flags = read_flags(config).with_context(|| config.title())?;
    let mut finder = Finder::new(&flags.recipient, &flags.cluster, Search::Offline);
    let mut output = Vec::new();
    for item in items {
        output.extend(transform(&item, &flags, &mut finder).with_context(|| item.title())?);
    }
    Ok(output)
}

fn read_flags(config: &Object) -> anyhow::Result<SealFlags> {
    check_fields(config, &[], FIELDS).map_err(unplaced)?;
    let Common { scope, controller_id } = Common::read(config)?;
    let envelope = optional_text(config, &["envelope"]).map_err(unplaced)?;
    let envelope = envelope.map(|text| clap::ValueEnum::from_str(&text, false)).transpose();
    let recipient = RecipientFlags {
        envelope: envelope.ok().context("envelope must be rsa or age")?,
        recipients: string_list(config, &["recipients"]).map_err(unplaced)?,
        cert: optional_text(config, &["cert"]).map_err(unplaced)?,
        controller: ControllerFlags { controller_id, ..ControllerFlags::default() },
    };
    Ok(SealFlags { scope, recipient, ..SealFlags::default() })
}

fn transform(item: &Object, flags: &SealFlags, finder: &mut Finder) -> anyhow::Result<Vec<Value>> {
    let local = item.text(&["metadata", "annotations", names::LOCAL]);
    if local.is_some_and(|local| local != "false") {
        return Ok(vec![item.value()]);
    }
    if item.is_secret() {
        return Ok(names::with_stand_in(&seal(item, flags, finder)?)?.into());
    }
    if item.is_sealed_secret() {
        let (sealed, flaws) = objects::served_sealed_secret(item).map_err(unplaced)?;
        flaws.iter().for_each(|flaw| warn(format_args!("{}: {}", item.title(), flaw.problem)));
        check_still_opens(&sealed)?;
    }
    check_passes_through(item).map_err(unplaced)?;
    Ok(vec![item.value()])
}

fn seal(item: &Object, flags: &SealFlags, finder: &mut Finder) -> anyhow::Result<SealedSecret> {
    check_read_as_text(item)?;
    let mut secret = objects::secret(item).map_err(unplaced)?;
    let scope = flags.scope_of(&secret)?;
    ensure!(
        !scope.binds_namespace() || !secret.namespace().is_empty(),
        "scope {scope} binds a value to its namespace: set `namespace:` in this kustomization"
    );
    let needs_suffix = take_over_suffix(&mut secret);
    ensure!(
        !needs_suffix || scope != Scope::Strict,
        "{LATE_SUFFIX}: set `scope: namespace-wide`, set disableNameSuffixHash, or list the \
         builtin HashTransformer before this function"
    );
    let mut sealed = flags.job(secret, None, finder)?.sealed()?;
    if needs_suffix {
        names::add_suffix(&mut sealed);
    }
    Ok(sealed)
}

/// Stops Kustomize from adding a suffix later, and says whether one is still due.
fn take_over_suffix(secret: &mut Secret) -> bool {
    let annotations = secret.metadata.annotations.get_or_insert_default();
    annotations.remove(names::NEEDS_SUFFIX).is_some()
        && !names::has_kustomize_suffix(secret.name(), secret.annotations())
}

/// By now Kustomize has turned `0123` into 83, and what was typed is lost.
fn check_read_as_text(secret: &Object) -> anyhow::Result<()> {
    let mut items = secret.node.get("stringData").into_iter().flat_map(Node::entries);
    match items.find(|(_, node)| matches!(node.value(), Value::Number(_) | Value::Bool(_))) {
        Some((item, _)) => {
            bail!("Kustomize read item {item:?} as a number or a boolean: put it in quotes")
        }
        None => Ok(()),
    }
}

fn check_still_opens(sealed: &SealedSecret) -> anyhow::Result<()> {
    if let Some(moved) = moves::find(sealed) {
        bail!("{}, so it would not open: seal it for here, or with a wider scope", moved.message);
    }
    let needs_suffix = sealed.annotations().contains_key(names::NEEDS_SUFFIX);
    ensure!(!needs_suffix || sealed.scope()? != Scope::Strict, LATE_SUFFIX);
    Ok(())
}
