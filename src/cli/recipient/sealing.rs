//! Sealing the Secrets of a stream for the recipient that each belongs to.

use std::collections::HashSet;

use anyhow::{Context, bail};
use itertools::Itertools;
use rayon::prelude::*;
use serde_json::Value;

use super::{Finder, Recipient, RecipientFlags, Target};
use crate::api::{NamespaceList, Scope, SealedSecret, Secret, annotation, label};
use crate::cli::cluster::ClusterFlags;
use crate::cli::files::clear_text::check_passes_through;
use crate::cli::files::streams::{OutputFlags, check_namespace, no_namespace};
use crate::cli::files::suffix;
use crate::cli::terminal::{Misuse, warn};
use crate::instance::parse_patterns;
use crate::manifest::{Format, Object, Stream, Writer, objects};
use crate::sealing::{SealOptions, Sealer, check_names};

/// Below this, starting threads costs more than it saves.
const PARALLEL_FROM: usize = 16;

// The flags of every command that makes new SealedSecrets.
#[derive(Default, clap::Args)]
pub struct SealFlags {
    #[command(flatten)]
    pub output: OutputFlags,
    /// Where it may be opened: strict, namespace-wide, tenant (or cluster-wide), or
    /// namespaces=A,B-* [default: the Secret's annotation, else strict]
    #[arg(long)]
    pub scope: Option<Scope>,
    /// Have the controller copy the Secret into these namespaces; the default scope then covers them
    #[arg(long, value_name = "A,B-*", value_parser = parse_patterns, conflicts_with = "hashed_name")]
    pub copy_to: Option<NamespaceList>,
    /// Add a random suffix to the name and make the Secret immutable, so that pods roll
    #[arg(long)]
    pub hashed_name: bool,
    #[command(flatten)]
    pub recipient: RecipientFlags,
    #[command(flatten)]
    pub cluster: ClusterFlags,
}

/// Each Secret of the input, renamed to `name`. Fails if another object may hold plaintext.
pub fn secrets_in<'a>(
    streams: &'a [Stream],
    name: Option<&str>,
) -> anyhow::Result<Vec<(Object<'a>, Secret)>> {
    let mut secrets = Vec::new();
    for object in streams.iter().flat_map(Stream::objects) {
        if object.may_be_secret() {
            let secret = objects::secret(&object)?;
            secrets.push((object, secret));
        } else {
            check_passes_through(&object)?;
        }
    }
    match (name, secrets.as_mut_slice()) {
        (Some(name), [(_, secret)]) => {
            secret.metadata.name = Some(name.to_owned());
            secret.metadata.annotations.get_or_insert_default().remove(annotation::PLAIN_NAME);
        }
        (Some(_), several @ [_, _, ..]) => {
            bail!("--name takes one Secret, and the input holds {}", several.len())
        }
        _ => {}
    }
    Ok(secrets)
}

/// The input with each of `secrets` sealed.
pub fn seal_streams(
    streams: &[Stream],
    secrets: Vec<(Object, Secret)>,
    flags: &SealFlags,
    finder: &mut Finder,
) -> anyhow::Result<String> {
    let mut jobs = Vec::new();
    let mut names = HashSet::new();
    for (object, mut secret) in secrets {
        check_namespace(&object, finder.cluster().namespace.as_deref())?;
        flags.fill_namespace(&mut secret, finder).with_context(|| no_namespace(&object))?;
        if !names.insert((secret.namespace().to_owned(), secret.name().to_owned())) {
            warn(object.error(&[], "a second Secret of this name"));
        }
        let job = flags.job(secret, object.stream.source.path.as_deref(), finder);
        jobs.push((job.with_context(|| object.place(&[]))?, object));
    }
    let format = flags.output.format(streams.first());
    let seal = |(job, object): &(Job, Object)| {
        let value = job.seal().with_context(|| object.place(&[]))?;
        Ok(if object.pointer.is_empty() {
            Sealed::Document(format.text_of(&value)?)
        } else {
            Sealed::ListItem(value)
        })
    };
    let sealed: Vec<_> = if jobs.len() < PARALLEL_FROM {
        jobs.iter().map(seal).collect()
    } else {
        jobs.par_iter().map(seal).collect()
    };
    write(streams, jobs.iter().map(|(_, object)| object).zip(sealed), format)
}

enum Sealed {
    /// Already text, because making that is slow enough to share between threads.
    Document(String),
    ListItem(Value),
}

/// Nothing of a Secret's text is kept, not even comments, which often hold old values.
fn write<'a>(
    streams: &[Stream],
    sealed: impl Iterator<Item = (&'a Object<'a>, anyhow::Result<Sealed>)>,
    format: Format,
) -> anyhow::Result<String> {
    let mut writer = Writer::new(format);
    let mut sealed = sealed.peekable();
    for (stream, document) in streams.iter().flat_map(|s| s.documents.iter().map(move |d| (s, d))) {
        let (mut text, mut list) = (None, None);
        for (object, one) in sealed.peeking_take_while(|(o, _)| std::ptr::eq(o.document, document))
        {
            match one? {
                Sealed::Document(whole) => text = Some(whole),
                Sealed::ListItem(item) => {
                    let list = list.get_or_insert_with(|| document.root.value());
                    *list.pointer_mut(&object.pointer).context("an item left its list")? = item;
                    if let Some(kind) = list.get_mut("kind").filter(|kind| *kind == "SecretList") {
                        *kind = "List".into();
                    }
                }
            }
        }
        match (text, list) {
            (Some(text), _) => writer.push_text(&text),
            (None, Some(list)) => writer.push(&list)?,
            (None, None) => writer.keep(stream, document)?,
        }
    }
    Ok(writer.finish())
}

/// A Secret, and all that is needed to seal it.
pub struct Job {
    secret: Secret,
    scope: Scope,
    recipient: Recipient,
}

impl Job {
    pub fn sealer(&self) -> &Sealer {
        &self.recipient.sealer
    }

    pub fn sealed(&self) -> anyhow::Result<SealedSecret> {
        let Self { secret, scope, recipient } = self;
        let options =
            SealOptions { scope: Some(scope.clone()), controller_id: recipient.id.clone() };
        Ok(recipient.sealer.seal(secret, &options)?)
    }

    /// The SealedSecret, with its keys in kubeseal's order.
    pub fn seal(&self) -> anyhow::Result<Value> {
        let mut value = serde_json::to_value(self.sealed()?)?;
        value.sort_all_objects();
        Ok(value)
    }
}

impl SealFlags {
    pub fn check(&self) -> Result<(), Misuse> {
        if self.hashed_name && self.scope.as_ref().is_some_and(|scope| *scope != Scope::Strict) {
            return Err(Misuse("--hashed-name seals in strict scope; drop --scope".into()));
        }
        Ok(())
    }

    pub fn scope_of(&self, secret: &Secret) -> anyhow::Result<Scope> {
        let chosen = self.scope.clone().or(self.hashed_name.then_some(Scope::Strict));
        let is_chosen = chosen.is_some();
        let scope = chosen.map_or_else(|| Scope::of(secret.annotations()), Ok)?;
        // An annotated list was made for the earlier targets.
        let is_outdated = self.copy_to.is_some() && matches!(scope, Scope::Namespaces(_));
        match self.copy_to(secret)? {
            Some(targets) if (scope == Scope::Strict || is_outdated) && !is_chosen => {
                let own = Some(secret.namespace()).filter(|it| !targets.matches(it));
                let list = NamespaceList::parse(&format!("{targets},{}", own.unwrap_or_default()));
                Ok(Scope::Namespaces(list?))
            }
            Some(_) if scope.binds_namespace() => {
                bail!("scope {scope} opens in one namespace only, so nothing could be copied")
            }
            _ => Ok(scope),
        }
    }

    pub(super) fn copy_to(&self, secret: &Secret) -> anyhow::Result<Option<NamespaceList>> {
        let annotated = || NamespaceList::to_copy_to(secret.annotations());
        self.copy_to.clone().map(Ok).or_else(annotated).transpose().context(annotation::COPY_TO)
    }

    /// A Secret with no namespace takes `-n`, else the context's if its scope needs one.
    pub fn fill_namespace(&self, secret: &mut Secret, finder: &mut Finder) -> anyhow::Result<()> {
        let is_source = self.copy_to(secret).is_ok_and(|targets| targets.is_some());
        let needed = self.scope_of(secret).is_ok_and(|scope| match scope {
            Scope::Namespaces(_) => is_source && self.scope.is_none(),
            other => other.binds_namespace(),
        });
        if secret.namespace().is_empty() && (needed || self.cluster.namespace.is_some()) {
            secret.metadata.namespace = Some(finder.default_namespace()?);
        }
        Ok(())
    }

    pub fn job(
        &self,
        mut secret: Secret,
        input: Option<&std::path::Path>,
        finder: &mut Finder,
    ) -> anyhow::Result<Job> {
        let scope = self.scope_of(&secret)?;
        if let Some(targets) = self.copy_to(&secret)? {
            for target in scope.misses(&targets) {
                finder.say_once(format!(
                    "warning: scope {scope} does not open in {target}, so no copy goes there"
                ));
            }
            secret
                .metadata
                .annotations
                .get_or_insert_default()
                .insert(annotation::COPY_TO.into(), targets.to_string());
        }
        if let (true, Some(name)) = (self.hashed_name, &mut secret.metadata.name) {
            let annotations = secret.metadata.annotations.get_or_insert_default();
            let earlier = annotations.get(annotation::PLAIN_NAME).map(String::as_str);
            let plain = suffix::plain_name(name, earlier).unwrap_or(name).to_owned();
            *name = suffix::add_random(&plain)?;
            annotations.insert(annotation::PLAIN_NAME.into(), plain);
            secret.immutable = Some(true);
        }
        if let Some(invalid) = check_names(&scope, secret.namespace(), secret.name())? {
            finder.say_once(format!(
                "warning: {invalid}; scope {scope} lets you replace it after sealing"
            ));
        }
        let replaced = self.output.path().map(|output| finder.replaced_keys(output, &secret));
        let recipient = finder.recipient_of_new_values(&Target {
            file: self.output.path().or(input).map(Into::into),
            namespace: secret.metadata.namespace.clone(),
            id: secret.labels().get(label::CONTROLLER_ID).cloned(),
            sealed_to: replaced.unwrap_or_default(),
        })?;
        if recipient.id.is_none() {
            finder.say_once(
                "warning: the output names no controller, so only Bitnami's or one with \
                 --claim-unlabelled will open it; pass --controller-id"
                    .into(),
            );
        }
        finder.remark_on_secret(&secret, &scope);
        Ok(Job { secret, scope, recipient })
    }
}
