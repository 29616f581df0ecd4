//! `SealedSecretGenerator`: a SealedSecret from values that were sealed with `--raw`.

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::{Common, names, unplaced};
use crate::api::{
    ControllerId, Scope, SealedSecret, SecretTemplate, Spec, StringMap, annotation, is_object_name,
    label,
};
use crate::cli::cluster::ClusterFlags;
use crate::cli::files::suffix;
use crate::cli::files::values::item_and_path;
use crate::cli::recipient::{Finder, RecipientFlags, Search, Target};
use crate::cli::terminal::note;
use crate::manifest::objects::{self, check_fields, check_item_name, string_list, string_map};
use crate::manifest::{Error, Node, Object, Source};
use crate::sealing::{Opening, UnsealError, misplaced};
use crate::template::Template;

const FIELDS: &[&str] = &[
    "apiVersion",
    "kind",
    "metadata",
    "controllerId",
    "scope",
    "encryptedData",
    "files",
    "template",
    "disableNameSuffixHash",
];

pub fn run(config: &Object) -> anyhow::Result<[Value; 2]> {
    names::with_stand_in(&generate(config).with_context(|| config.title())?)
}

fn generate(config: &Object) -> anyhow::Result<SealedSecret> {
    let mut sealed = read(config).map_err(unplaced)?;
    let Common { scope, controller_id } = Common::read(config)?;
    let scope = scope.map_or_else(|| sealed.scope(), Ok)?;
    scope.annotate(sealed.metadata.annotations.get_or_insert_default());
    scope.annotate(&mut sealed.spec.template.metadata.annotations);
    add_files(config, &mut sealed.spec.encrypted_data)?;
    ensure!(!sealed.spec.encrypted_data.is_empty(), "it has no encryptedData and no files");
    Opening::new(&sealed, Vec::new(), None)?;
    // An overlay may still change the name or the namespace, but an item keeps its own.
    if let Some(found) = misplaced(&sealed).into_iter().find(|found| found.is_other_item) {
        bail!(UnsealError::Misplaced(found));
    }
    for (item, source) in &sealed.spec.template.data {
        Template::parse(item, source).with_context(|| format!("the template of {item:?}"))?;
    }
    match id_for(&sealed, controller_id)? {
        Some(id) => {
            let labels = sealed.metadata.labels.get_or_insert_default();
            labels.insert(label::CONTROLLER_ID.into(), id.to_string());
        }
        None => {
            note(format_args!("warning: {} names no controller; set controllerId", config.title()))
        }
    }
    match config.node.get("disableNameSuffixHash").map(Node::value) {
        Some(Value::Bool(true)) => {}
        Some(Value::Bool(false)) | None if scope == Scope::Strict => bail!(
            "scope strict binds a value to its name, so with a suffix it would not open: seal the \
             values with --scope namespace-wide and set `scope` to that, or set \
             `disableNameSuffixHash: true`"
        ),
        Some(Value::Bool(false)) | None => {
            names::add_suffix(&mut sealed);
            let contents = suffix::contents(&sealed);
            let annotations = sealed.metadata.annotations.get_or_insert_default();
            annotations.insert(suffix::MADE_FROM.into(), contents);
        }
        Some(_) => bail!("disableNameSuffixHash must be true or false"),
    }
    ensure!(is_object_name(sealed.name()), "{:?} is not a valid name for a Secret", sealed.name());
    Ok(sealed)
}

fn read(config: &Object) -> Result<SealedSecret, Error> {
    check_fields(config, &[], FIELDS)?;
    check_fields(config, &["template"], &["metadata", "type", "immutable", "data"])?;
    check_fields(config, &["template", "metadata"], &["labels", "annotations", "finalizers"])?;
    let items = |path: &[&str]| -> Result<StringMap, Error> {
        Ok(objects::items(config, path)?.into_iter().map(|(i, v)| (i.into(), v.into())).collect())
    };
    let mut template: SecretTemplate = match config.node.get("template") {
        Some(node) => serde_json::from_value(node.value()).map_err(|_| {
            config.error(&["template"], "a field of template has the wrong type; quote its text")
        })?,
        None => SecretTemplate::default(),
    };
    template.data = items(&["template", "data"])?;
    // Lets `lint` notice a later change of name or namespace.
    template.metadata.name = config.name().map(Into::into);
    template.metadata.namespace = config.namespace().map(Into::into);
    let mut annotations = string_map(config, &["metadata", "annotations"])?;
    annotations.retain(|name, _| !annotation::is_kustomize_annotation(name));
    let spec = Spec { encrypted_data: items(&["encryptedData"])?, template, data: None };
    let mut sealed = SealedSecret { spec, ..SealedSecret::default() };
    sealed.metadata.name = sealed.spec.template.metadata.name.clone();
    sealed.metadata.namespace = sealed.spec.template.metadata.namespace.clone();
    sealed.metadata.labels = Some(string_map(config, &["metadata", "labels"])?);
    sealed.metadata.annotations = Some(annotations);
    Ok(sealed)
}

fn add_files(config: &Object, items: &mut StringMap) -> anyhow::Result<()> {
    for entry in string_list(config, &["files"]).map_err(unplaced)? {
        let (item, path) = item_and_path(&entry);
        let item = item.or_else(|| path.file_name()?.to_str()).unwrap_or_default();
        check_item_name(item).map_err(anyhow::Error::msg)?;
        let ciphertext = Source::read(path)?.text.split_ascii_whitespace().collect();
        ensure!(items.insert(item.into(), ciphertext).is_none(), "item {item:?} is given twice");
    }
    Ok(())
}

/// The id that is given, else its label's, else the one in `.tenantseal.yaml`.
fn id_for(
    sealed: &SealedSecret,
    given: Option<ControllerId>,
) -> anyhow::Result<Option<ControllerId>> {
    if given.is_some() {
        return Ok(given);
    }
    let (flags, cluster) = (RecipientFlags::default(), ClusterFlags::default());
    let target = Target {
        namespace: sealed.metadata.namespace.clone(),
        id: sealed.controller_id().map(Into::into),
        ..Target::default()
    };
    Ok(Finder::new(&flags, &cluster, Search::Offline).id_and_rule(&target)?.0)
}
