//! `tenantseal` with no command: kubeseal's flags and output, over the commands' own code.

pub mod flags;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use flags::Flags;
use itertools::Itertools;
use serde_json::json;

use crate::api::{Scope, Secret, annotation};
use crate::cli::files::losses::Content;
use crate::cli::files::overwrite::{Guard, Overwrite};
use crate::cli::files::private_keys;
use crate::cli::files::recovery::{Recovered, unseal_all};
use crate::cli::files::streams::{InputFlags, OutputFlags, placed, sealed_objects};
use crate::cli::files::values;
use crate::cli::files::{editing, saving};
use crate::cli::recipient::merging::Destination;
use crate::cli::recipient::plaintext::Values;
use crate::cli::recipient::re_encrypting::{renewed_texts, save_all};
use crate::cli::recipient::sealing::{SealFlags, seal_streams, secrets_in};
use crate::cli::recipient::{Finder, Search, Target, Verdict};
use crate::cli::terminal::print;
use crate::cli::terminal::{Misuse, note, warn};
use crate::manifest::{Format, Object, Stream, Writer};

/// Answers input that is meant for another command, and gives `None` for any other.
pub type Diversion = fn(&Stream) -> Option<anyhow::Result<()>>;

pub fn run(mut flags: Flags, divert: Diversion) -> anyhow::Result<()> {
    if flags.version {
        return print(concat!("tenantseal version: ", env!("CARGO_PKG_VERSION"), "\n"));
    }
    check_plain_arguments(&flags)?;
    flags.paths.extend(flags.secret_file.take());
    check(&flags)?;
    let file = flags.sealed_secret_file.clone();
    let format = file.as_deref().and_then(Format::of_file).filter(|named| *named == Format::Yaml);
    let mut run = Run {
        input: InputFlags::new(flags.paths.clone()),
        output: OutputFlags { format: format.or(Some(flags.format)), file },
        finder: Finder::new(&flags.recipient, &flags.cluster, Search::AsKubeseal),
        flags: &flags,
    };
    match &flags.merge_into {
        Some(path) => run.merge_into(path),
        None if flags.raw => run.raw(),
        None if flags.fetch_cert => run.fetch_cert(),
        None if flags.validate => run.validate(),
        None if flags.re_encrypt => run.re_encrypt(),
        None if flags.recovery_unseal => run.recovery_unseal(),
        None => run.seal(divert),
    }
}

/// It quotes none, since one that is no file may be a value.
fn check_plain_arguments(flags: &Flags) -> Result<(), Misuse> {
    Err(Misuse(if flags.fetch_cert && !flags.paths.is_empty() {
        "--fetch-cert reads no file; -w names the one to write".into()
    } else if flags.paths.iter().any(|path| path != "-" && !path.exists()) {
        "a plain argument stands for -f, and there is no such file; a value is never an argument"
            .into()
    } else {
        return Ok(());
    }))
}

fn check(flags: &Flags) -> Result<(), Misuse> {
    let modes = [
        ("--raw", flags.raw),
        ("--merge-into", flags.merge_into.is_some()),
        ("--fetch-cert", flags.fetch_cert),
        ("--validate", flags.validate),
        ("--re-encrypt", flags.re_encrypt),
        ("--recovery-unseal", flags.recovery_unseal),
    ];
    let chosen: Vec<_> = modes.iter().filter(|(_, on)| *on).map(|(flag, _)| flag).collect();
    let strict = flags.scope.as_ref().is_none_or(|scope| *scope == Scope::Strict);
    Err(Misuse(if chosen.len() > 1 {
        format!("{} cannot be used together", chosen.iter().join(" and "))
    } else if !flags.raw && !flags.from_file.is_empty() {
        "--from-file requires --raw".into()
    } else if flags.raw && flags.from_file.len() + flags.paths.len() > 1 {
        "--raw seals one value: give only one --from-file or -f".into()
    } else if flags.raw && strict && flags.name.is_none() {
        "--raw in strict scope needs --name".into()
    } else if flags.recovery_unseal && flags.recovery_private_key.is_empty() {
        "--recovery-unseal needs --recovery-private-key".into()
    } else {
        return Ok(());
    }))
}

struct Run<'a> {
    flags: &'a Flags,
    input: InputFlags,
    output: OutputFlags,
    finder: Finder,
}

impl Run<'_> {
    fn seal(&mut self, divert: Diversion) -> anyhow::Result<()> {
        let streams = self.input.read()?;
        if let Some(result) = streams.first().filter(|_| !self.input.is_given()).and_then(divert) {
            return result;
        }
        let secrets = self.secrets(&streams)?;
        let flags = SealFlags {
            output: self.output.clone(),
            scope: self.flags.scope.clone(),
            // Only the finder knows -n, so that it is written only where the scope needs it.
            ..SealFlags::default()
        };
        let text = seal_streams(&streams, secrets, &flags, &mut self.finder)?;
        self.write_documents(&text, Content::SealedFrom(&streams))
    }

    fn merge_into(&mut self, path: &Path) -> anyhow::Result<()> {
        let file = editing::read_file(path)?;
        let only = editing::select(&file, None, None).ok();
        let streams = self.input.read()?;
        let secrets = self.secrets(&streams)?;
        let only = only.filter(|_| secrets.len() == 1);
        let mut changes: Vec<(Object, serde_json::Value)> = Vec::new();
        let mut outcomes = Vec::new();
        for (origin, secret) in secrets {
            let cluster = &self.flags.cluster;
            let namespace = secret.metadata.namespace.as_ref().or(cluster.namespace.as_ref());
            let select = |namespace: Option<&String>| {
                editing::select(&file, Some(secret.name()), namespace.map(String::as_str))
            };
            let fallback = namespace.or(cluster.fallback_namespace.as_ref());
            let chosen = || select(namespace).or_else(|_| select(fallback));
            let object = only.clone().map_or_else(chosen, Ok)?;
            if changes.iter().any(|(earlier, _)| std::ptr::eq(earlier.node, object.node)) {
                bail!(origin.error(
                    &[],
                    "a second Secret for the same SealedSecret; merge them one by one"
                ));
            }
            let destination = Destination::new(&object, &mut self.finder)?;
            let sealed = &destination.sealed;
            let scope = sealed.scope()?;
            if let Some(asked) = self.flags.scope.as_ref().filter(|asked| **asked != scope) {
                bail!(
                    object
                        .error(&[], format_args!("its scope is {scope}, but --scope says {asked}"))
                );
            }
            if secret.name() != sealed.name() || namespace.is_some_and(|n| n != sealed.namespace())
            {
                let (namespace, name) = (sealed.namespace(), sealed.name());
                warn(format_args!("sealing for {namespace}/{name}, as the file says"));
            }
            let mut value = object.value();
            let merged = destination.merge(secret, &mut value, &mut self.finder);
            outcomes.extend(merged.with_context(|| origin.place(&[]))?);
            changes.push((object, value));
        }
        saving::save_edit(&file.source, &file.edited(changes)?)?;
        outcomes.iter().for_each(note);
        Ok(())
    }

    fn raw(&mut self) -> anyhow::Result<()> {
        let Flags { scope, name, from_file, paths, cluster, .. } = self.flags;
        let scope = scope.clone().unwrap_or_default();
        let namespace = match scope.binds_namespace() {
            true => Some(
                self.finder.default_namespace().context("--raw in this scope needs --namespace")?,
            ),
            false => cluster.namespace.clone(),
        };
        let target =
            Target { file: self.output.path().map(PathBuf::from), namespace, ..Target::default() };
        let sealer = self.finder.recipient(&target)?.sealer;
        let (named, file) = from_file.first().map(|source| values::item_and_path(source)).unzip();
        let item = self.flags.item.as_deref().or(named.flatten()).unwrap_or_default();
        sealer.check_item(item).map_err(|cause| Misuse(cause.to_string()))?;
        let value = values::read(file.or(paths.first().map(PathBuf::as_path)), "the value")?;
        if !self.flags.allow_empty_data {
            values::require_content(&value)?;
        }
        let (namespace, name) =
            (target.namespace.unwrap_or_default(), name.clone().unwrap_or_default());
        self.finder.say_where(&namespace, &name, &scope);
        self.finder.remark_on_value("the value", &value);
        self.write(&sealer.seal_value(&scope, &namespace, &name, item, &value)?, Content::Public)
    }

    fn fetch_cert(&mut self) -> anyhow::Result<()> {
        let found = self.finder.find_for_here()?;
        self.write(&found.recipient.to_text(), Content::Public)
    }

    fn validate(&mut self) -> anyhow::Result<()> {
        for object in self.input.read_sealed()?.iter().flat_map(sealed_objects) {
            let sealed = placed(&object, &self.flags.cluster)?;
            if let Verdict::Fails(cause) =
                self.finder.verify(&Target::of(&object, &sealed), &sealed)?
            {
                let detail =
                    [sealed.name(), &cause].into_iter().filter(|part| !part.is_empty()).join(": ");
                // Scripts match on this phrase of kubeseal's.
                bail!(object.error(&[], format_args!("unable to decrypt sealed secret: {detail}")));
            }
        }
        Ok(())
    }

    fn re_encrypt(&mut self) -> anyhow::Result<()> {
        let streams = self.input.read_sealed()?;
        let texts = renewed_texts(&streams, &Values::Controller, &mut self.finder)?;
        if self.output.file.is_none() && streams.iter().all(|stream| stream.source.is_file()) {
            return save_all(&streams, &texts);
        }
        let mut writer = Writer::new(self.output.format(None));
        for (stream, text) in streams.iter().zip(texts) {
            writer.keep_edited(stream, &text)?;
        }
        self.write_documents(&writer.finish(), Content::Public)
    }

    fn recovery_unseal(&mut self) -> anyhow::Result<()> {
        let keys = private_keys::read(&self.flags.recovery_private_key)?;
        let streams = self.input.read_sealed()?;
        let objects: Vec<_> = streams.iter().flat_map(sealed_objects).collect();
        let Recovered { opened, failures } = unseal_all(&objects, &keys, &self.flags.cluster);
        failures.into_iter().next().map_or(Ok(()), Err)?;
        let mut writer = Writer::new(self.output.format(None));
        for (sealed, secret) in opened {
            let mut value = serde_json::to_value(&secret)?;
            if !annotation::is_set(secret.annotations(), annotation::SKIP_OWNER) {
                value["metadata"]["ownerReferences"] = json!([{
                    "apiVersion": "bitnami.com/v1alpha1",
                    "kind": "SealedSecret",
                    "name": sealed.name(),
                    "uid": sealed.metadata.uid.as_deref().unwrap_or_default(),
                    "controller": true,
                }]);
            }
            value.sort_all_objects();
            writer.push(&value)?;
        }
        self.write_documents(&writer.finish(), Content::OpenedWith(&keys))
    }

    fn secrets<'s>(&self, streams: &'s [Stream]) -> anyhow::Result<Vec<(Object<'s>, Secret)>> {
        let secrets = secrets_in(streams, self.flags.name.as_deref())?;
        if secrets.is_empty() {
            bail!("the input holds no Secret");
        }
        match secrets
            .iter()
            .find(|(_, secret)| secret.data.is_empty() && !self.flags.allow_empty_data)
        {
            Some((object, _)) => {
                bail!(
                    object.error(
                        &[],
                        "secret.data is empty; if that is meant, pass --allow-empty-data"
                    )
                )
            }
            None => Ok(secrets),
        }
    }

    /// kubeseal's YAML starts with `---`, so that scripts can append one output to another.
    fn write_documents(&self, text: &str, content: Content) -> anyhow::Result<()> {
        let needs_marker =
            self.output.format == Some(Format::Yaml) && !text.starts_with(['-', '%']);
        self.write(&[if needs_marker { "---\n" } else { "" }, text].concat(), content)
    }

    fn write(&self, text: &str, content: Content) -> anyhow::Result<()> {
        self.output.write(text, content, Overwrite { guard: Guard::Keys, force: self.flags.force })
    }
}
