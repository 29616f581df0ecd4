//! `tenantseal copy`

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use serde_json::Value;

use crate::api::{Namespace, Plaintext, SealedSecret, Secret, annotation, label};
use crate::cli::files::clear_text::check_passes_through;
use crate::cli::files::losses::Content;
use crate::cli::files::overwrite::{Guard, Overwrite};
use crate::cli::files::streams::{placed, sealed_objects};
use crate::cli::files::values::{self, PasswordLength};
use crate::cli::files::{digests, editing, saving, suffix};
use crate::cli::recipient::plaintext::{ValueFlags, Values};
use crate::cli::recipient::sealing::SealFlags;
use crate::cli::recipient::{Finder, Search, Target, merging, placing};
use crate::cli::terminal::Misuse;
use crate::manifest::objects::{shown, suggestion};
use crate::manifest::{Object, Stream, Writer};

/// Seal a file's values for another namespace or name, and keep its templates and metadata
///
/// The values come from --key or --from-cluster, and never through the controller. Without --scope
/// the scope stays, and a hashed name gets a new suffix. If -w names the input, the rest of that file stays as it is.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal copy dev/db.yaml --from-cluster --to-namespace red-prod -w prod/db.yaml
  tenantseal copy db.yaml --key backup.yaml --name orders-db -w db.yaml
  tenantseal copy db.yaml --from-cluster --generate password -w db.yaml")]
pub struct Args {
    /// The file that holds the SealedSecrets, or - for stdin
    #[arg(value_name = "FILE")]
    input: PathBuf,
    /// Copy only the SealedSecret of this name
    #[arg(long, value_name = "NAME")]
    only: Option<String>,
    /// The namespace of the copy [default: the same]
    #[arg(long, value_name = "NAMESPACE")]
    to_namespace: Option<Namespace>,
    /// The name of the copy [default: the same]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    values: ValueFlags,
    /// Replace an item with a random password, which is never shown [default length: 32]
    #[arg(long, value_name = "ITEM[:LENGTH]", value_parser = values::parse_generated)]
    generate: Vec<(String, PasswordLength)>,
    /// Replace an item with a file's exact bytes, or with stdin or a hidden prompt for ITEM=-
    #[arg(long, value_name = "[ITEM=]PATH")]
    from_file: Vec<String>,
    /// Accept an empty value from --from-file
    #[arg(long)]
    allow_empty_data: bool,
    /// Let -w overwrite a SealedSecret that the output lacks, or any file with --generate
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    flags: SealFlags,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    args.flags.check()?;
    let stream = Stream::read(&args.input)?;
    let objects = args.chosen(&stream)?;
    let output = &args.flags.output;
    let is_in_place = output.path().is_some_and(|path| is_same_file(path, &args.input));
    // The file may hold the only copy of the password that the last run made.
    let guard =
        if args.generate.is_empty() || is_in_place { Guard::Secrets } else { Guard::AnyFile };
    let rule = Overwrite { guard, force: args.force };
    output.path().map_or(Ok(()), |path| rule.check_existence(path))?;

    let source = args.values.read()?;
    let mut finder = Finder::new(&args.flags.recipient, &args.flags.cluster, Search::Usual);
    let mut copies = Vec::new();
    for object in objects {
        check_passes_through(&object)?;
        let old = placed(&object, finder.cluster())?;
        let new = args.copy(&object, &old, &source, &mut finder);
        let mut value =
            editing::with_changes(&object, &old, &new.with_context(|| object.place(&[]))?)?;
        forget_server_fields(&mut value);
        if let Some((namespace, metadata)) =
            args.to_namespace.as_ref().zip(value.get_mut("metadata"))
        {
            editing::put(metadata, &[], [("namespace".into(), namespace.to_string())].into())?;
        }
        copies.push((object, value));
    }
    let text = stream.edited(copies.clone())?;
    let edited = Stream::parse(stream.source.with_text(&text))?;
    check_distinct(&edited, &copies, is_in_place)?;
    if is_in_place {
        return Ok(saving::save_edit(&stream.source, &text)?);
    }
    let mut writer = Writer::new(output.format(Some(&stream)));
    for (object, value) in &copies {
        match edited.documents.iter().find(|it| it.number == object.document.number) {
            Some(document) if object.pointer.is_empty() => writer.keep(&edited, document)?,
            _ => writer.push(value)?,
        }
    }
    output.write(&writer.finish(), Content::Public, rule)
}

impl Args {
    fn chosen<'a>(&self, stream: &'a Stream) -> anyhow::Result<Vec<Object<'a>>> {
        if let Some(name) = &self.only {
            let namespace = self.flags.cluster.namespace.as_deref();
            let is_hashed = |it: &Object| {
                it.text(&["metadata", "annotations", annotation::PLAIN_NAME]) == Some(name)
            };
            let hashed =
                sealed_objects(stream).filter(is_hashed).filter_map(|it| it.name()).exactly_one();
            return Ok(vec![editing::select(stream, Some(hashed.unwrap_or(name)), namespace)?]);
        }
        let all = sealed_objects(stream).collect_vec();
        let place = stream.source.place(None);
        ensure!(!all.is_empty(), place.error("it holds no SealedSecret"));
        let is_for_one =
            self.name.is_some() || !self.generate.is_empty() || !self.from_file.is_empty();
        ensure!(
            all.len() == 1 || !is_for_one,
            place.error(
                "--name, --generate and --from-file take one SealedSecret; pass --only NAME"
            )
        );
        Ok(all)
    }

    fn copy(
        &self,
        object: &Object,
        old: &SealedSecret,
        source: &Values,
        finder: &mut Finder,
    ) -> anyhow::Result<SealedSecret> {
        ensure!(
            old.spec.whole_secret().is_none(),
            "the old spec.data form has no items; use `unseal`, then `seal`"
        );
        let mut new = self.moved(old, finder)?;
        let target = self.target(object, old, &new, finder);
        let recipient = finder.recipient(&target)?;
        if let Some(id) = &recipient.id {
            let labels = new.metadata.labels.get_or_insert_default();
            labels.insert(label::CONTROLLER_ID.into(), id.to_string());
        }
        let mut data = self.replacements(old)?;
        let mut needed = old.clone();
        needed.spec.encrypted_data.retain(|item, _| !data.contains_key(item));
        if !needed.spec.encrypted_data.is_empty() {
            let opened = source
                .open(&needed, finder)
                .context("nothing was copied, since a value is unknown")?;
            data.extend(opened.into_values());
        }
        let (mut secret, scope) = (Secret { data, ..Secret::default() }, new.scope()?);
        secret.metadata.name = new.metadata.name.clone();
        secret.metadata.namespace = new.metadata.namespace.clone();
        finder.remark_on_secret(&secret, &scope);
        for (item, value) in &secret.data {
            let sealed = recipient.sealer.seal_value(
                &scope,
                secret.namespace(),
                secret.name(),
                item,
                value,
            )?;
            new.spec.encrypted_data.insert(item.clone(), sealed);
        }
        merging::check_size(&new.spec.encrypted_data, &new)?;
        placing::record_keys(&mut new, old, &[], recipient.sealer.recipient());
        if (new.namespace(), new.name()) == (old.namespace(), old.name()) {
            editing::warn_if_immutable(old);
        }
        Ok(new)
    }

    /// The object in its new place, still with its old ciphertext.
    fn moved(&self, old: &SealedSecret, finder: &mut Finder) -> anyhow::Result<SealedSecret> {
        let mut new = old.clone();
        let annotations = new.metadata.annotations.get_or_insert_default();
        for outdated in
            annotation::OBJECT_COPIES.into_iter().chain([digests::ANNOTATION, suffix::MADE_FROM])
        {
            annotations.remove(outdated);
        }
        let plain = suffix::plain_name_of(old);
        let name = self.name.as_deref().or(plain).unwrap_or(old.name());
        if self.flags.hashed_name || plain.is_some() {
            placing::give_hashed_name(&mut new, name)?;
        } else {
            new.metadata.name = Some(name.to_owned());
        }
        if let Some(namespace) = &self.to_namespace {
            new.metadata.namespace = Some(namespace.to_string());
        }
        let mut asked = Secret::default();
        asked.metadata.namespace = new.metadata.namespace.clone();
        let scope = self.flags.scope_beside(&mut asked, old)?;
        new.metadata.annotations.get_or_insert_default().extend(asked.annotations().clone());
        if scope.binds_namespace() && new.namespace().is_empty() {
            new.metadata.namespace =
                Some(finder.default_namespace().context("pass --to-namespace")?);
        }
        placing::record_place(&mut new, &scope);
        Ok(new)
    }

    /// The label stays, unless the new place has another rule than the old one.
    fn target(
        &self,
        object: &Object,
        old: &SealedSecret,
        new: &SealedSecret,
        finder: &mut Finder,
    ) -> Target {
        let from = Target::of(object, old);
        let file = self.flags.output.path().map(Into::into).or(from.file.clone());
        let to = Target { file, namespace: new.metadata.namespace.clone(), ..from.clone() };
        let mut ruled = |target: &Target| {
            let unlabelled = Target { id: None, ..target.clone() };
            finder.id_and_rule(&unlabelled).ok().and_then(|(id, _)| id)
        };
        match (ruled(&from), ruled(&to)) {
            (before, Some(id)) if before.as_ref() != Some(&id) => {
                Target { id: Some(id.to_string()), ..to }
            }
            _ => to,
        }
    }

    fn replacements(&self, old: &SealedSecret) -> anyhow::Result<BTreeMap<String, Plaintext>> {
        let (items, mut replaced) = (&old.spec.encrypted_data, BTreeMap::new());
        let mut replace = |item: &str, value: &dyn Fn() -> anyhow::Result<Plaintext>| {
            if !items.contains_key(item) {
                let hint = suggestion(item, items.keys().map(String::as_str));
                bail!("it has no sealed item {} to replace{hint}", shown(item));
            }
            ensure!(
                replaced.insert(item.to_owned(), value()?).is_none(),
                "item {item:?} is given twice"
            );
            Ok(())
        };
        for (item, length) in &self.generate {
            replace(item, &|| values::password(*length))?;
        }
        for source in &self.from_file {
            let (item, path) = values::item_and_path(source);
            ensure!(
                path != "-" || self.input != *"-",
                Misuse("stdin cannot be both the file and a value".into())
            );
            let item = item.or_else(|| path.file_name()?.to_str()).unwrap_or_default();
            replace(item, &|| {
                let value = values::read(Some(path), &format!("the value of {item}"))?;
                if !self.allow_empty_data {
                    values::require_content(&value)?;
                }
                Ok(value)
            })?;
        }
        Ok(replaced)
    }
}

/// Of two objects with one namespace and name, the cluster keeps only the last.
fn check_distinct(
    edited: &Stream,
    copies: &[(Object, Value)],
    keeps_rest: bool,
) -> anyhow::Result<()> {
    let copied: HashSet<_> =
        copies.iter().map(|(it, _)| (it.document.number, &it.pointer)).collect();
    let is_copy = |it: &Object| copied.contains(&(it.document.number, &it.pointer));
    let written = sealed_objects(edited).filter(|it| keeps_rest || is_copy(it)).collect_vec();
    let counts = written.iter().map(Object::title).counts();
    if let Some(twin) = written.iter().find(|it| is_copy(it) && counts[&it.title()] > 1) {
        bail!("the output would hold {} twice; choose with --only and --name", twin.title());
    }
    Ok(())
}

/// What `kubectl get` prints belongs to the object that is in the cluster, and not to its copy.
fn forget_server_fields(value: &mut Value) {
    const FIELDS: [&str; 6] =
        ["uid", "resourceVersion", "generation", "managedFields", "ownerReferences", "selfLink"];
    value.as_object_mut().map(|fields| fields.shift_remove("status"));
    if let Some(Value::Object(metadata)) = value.get_mut("metadata") {
        metadata.retain(|name, field| {
            !FIELDS.contains(&name.as_str()) && (name != "creationTimestamp" || field.is_null())
        });
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
