//! `seal --update`: which SealedSecret each Secret of the source belongs to, and which files change.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use serde_json::Value;

use super::revising::{Reviser, Revision, Surplus};
use crate::api::{Secret, annotation, is_object_name};
use crate::cli::files::batch::{self, Change};
use crate::cli::files::digests::DigestKey;
use crate::cli::files::streams::{
    InputFlags, check_namespace, is_whole_sealed_secret, no_namespace, sealed_objects,
};
use crate::cli::files::{editing, suffix};
use crate::cli::recipient::sealing::{SealFlags, secrets_in};
use crate::cli::recipient::{Finder, Search};
use crate::cli::terminal::{Misuse, note, one_line, say};
use crate::manifest::{Format, Object, Place, Stream, Writer};

/// More objects than this are only counted.
const MAX_NAMED: usize = 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Updating")]
pub struct UpdateFlags {
    /// Change only the items in this sealed file or folder whose value, scope or recipients changed
    #[arg(long, value_name = "FILE|FOLDER", conflicts_with_all = ["file", "format", "force"])]
    pub update: Option<PathBuf>,
    /// The secret key for the digests by which --update knows its items [default: the text in
    /// $TENANTSEAL_DIGEST_KEY]
    #[arg(long, value_name = "FILE", requires = "update")]
    digest_key: Option<PathBuf>,
    /// Write nothing, and exit with 1 if something would change
    #[arg(long, requires = "update")]
    check: bool,
    /// Remove the items that the source lacks
    #[arg(long, requires = "update")]
    prune: bool,
}

/// What becomes of one file.
#[derive(Default)]
struct Edits<'a> {
    changed: Vec<(Object<'a>, Value)>,
    added: Vec<Value>,
}

impl UpdateFlags {
    pub fn run(
        &self,
        target: &Path,
        input: &InputFlags,
        name: Option<&str>,
        flags: &SealFlags,
    ) -> anyhow::Result<()> {
        ensure!(target != "-", Misuse("--update takes a file or a folder".into()));
        let key = DigestKey::read(self.digest_key.as_deref())?;
        let (sources, streams) = rayon::join(|| input.read(), || read_target(target));
        let (sources, streams) = (sources?, streams?);
        let secrets = secrets_in(&sources, name)?;
        ensure!(!secrets.is_empty(), "the input holds no Secret");
        if let others @ 1.. = sources.iter().flat_map(Stream::objects).count() - secrets.len() {
            note(format_args!(
                "objects of the source that are no Secret, and are left out: {others}"
            ));
        }

        let mut finder = Finder::new(&flags.recipient, &flags.cluster, Search::Usual);
        let surplus = if self.prune { Surplus::Removed } else { Surplus::Kept };
        let reviser = Reviser { flags, key, surplus };
        let mut existing = Existing::of(&streams);
        let (mut edits, mut lines) = (HashMap::<PathBuf, Edits>::new(), Vec::new());
        let (mut seen, mut pairs, all) = (HashSet::new(), Vec::new(), secrets.len());
        let objects = streams.iter().flat_map(Stream::objects);
        let patches =
            objects.filter(|it| it.is_sealed_secret() && !is_whole_sealed_secret(it)).collect_vec();
        for (source, mut secret) in secrets {
            check_namespace(&source, flags.cluster.namespace.as_deref())?;
            secret.metadata.namespace =
                source.namespace().map(Into::into).or(flags.cluster.namespace.clone());
            let twice = || source.error(&[], "a second Secret of this name");
            let (written, name) = (secret.namespace().to_owned(), plain_name(&secret).to_owned());
            ensure!(seen.insert((written.clone(), name.clone())), twice());
            let old = existing.take(&secret).with_context(|| source.place(&[]))?;
            if old.is_none() {
                flags
                    .fill_namespace(&mut secret, &mut finder)
                    .with_context(|| no_namespace(&source))?;
            }
            let namespace = old.as_ref().and_then(namespace_of).unwrap_or(secret.namespace());
            ensure!(namespace == written || seen.insert((namespace.to_owned(), name)), twice());
            if let Some(old) = old {
                pairs.push((old, secret));
                continue;
            }
            let file = if target.is_dir() {
                new_file(target, &secret, &edits).with_context(|| source.place(&[]))?
            } else {
                check_no_patch(&patches, &secret)?;
                target.to_owned()
            };
            let revision =
                reviser.first(secret, &file, &mut finder).with_context(|| source.place(&[]))?;
            lines.push(line(&file, &revision));
            edits.entry(file).or_default().added.push(revision.value);
        }
        for (old, revision) in reviser.revise_all(pairs, &mut finder)? {
            let file = old.stream.source.path.clone().unwrap_or_default();
            lines.push(line(&file, &revision));
            edits.entry(file).or_default().changed.push((old, revision.value));
        }
        existing.name_the_rest();
        let changes = file_changes(&streams, edits)?;
        if !self.check {
            batch::save(changes)?;
        }
        lines.iter().try_for_each(|line| say(one_line(line)))?;
        let count = lines.len();
        ensure!(!self.check || count == 0, "SealedSecrets that would change: {count} of {all}");
        note(format_args!("SealedSecrets changed: {count}; already current: {}", all - count));
        Ok(())
    }
}

fn line(file: &Path, Revision { title, changes, .. }: &Revision) -> String {
    format!("{}: {title}: {}", Place::of_path(file), changes.join("; "))
}

/// A second object of that name would replace the first, and its templates with it.
fn check_no_patch(patches: &[Object], secret: &Secret) -> anyhow::Result<()> {
    let is_its_own = |it: &&Object| {
        it.name() == Some(secret.name())
            && namespace_of(it).is_none_or(|own| own == secret.namespace())
    };
    if let Some(patch) = patches.iter().find(is_its_own) {
        let problem = "this SealedSecret is taken for a Kustomize patch; if it is none, give it \
                       `encryptedData: {}`";
        bail!(patch.error(&["spec"], problem));
    }
    Ok(())
}

fn read_target(target: &Path) -> anyhow::Result<Vec<Stream>> {
    if target.is_dir() {
        let files = InputFlags::new(vec![target.to_owned()]).survey_sealed()?;
        return Ok(files.into_iter().try_collect()?);
    }
    if !target.exists() {
        // The rules of `.tenantseal.yaml` need the real path, before anything is written.
        let is_folder = target.to_string_lossy().ends_with(std::path::is_separator);
        let has_folder = std::path::absolute(target)?.parent().is_some_and(Path::is_dir);
        ensure!(has_folder && !is_folder, Place::of_path(target).error("make the folder first"));
        return Ok(Vec::new());
    }
    let stream = editing::read_file(target)?;
    if let Some(other) = stream.objects().find(|it| it.may_be_secret() || it.kind.is_empty()) {
        bail!(other.error(&[], "this is not sealed, and --update takes the file for the output"));
    }
    Ok(vec![stream])
}

/// The SealedSecrets that no Secret has claimed yet, by their names without a hashed suffix.
struct Existing<'a>(HashMap<&'a str, Vec<Object<'a>>>);

impl<'a> Existing<'a> {
    fn of(streams: &'a [Stream]) -> Self {
        let name = |object: &Object<'a>| {
            let plain = object.text(&["metadata", "annotations", annotation::PLAIN_NAME]);
            let name = object.name().unwrap_or_default();
            suffix::plain_name(name, plain).unwrap_or(name)
        };
        Self(streams.iter().flat_map(sealed_objects).into_group_map_by(name))
    }

    /// Either side may leave its namespace to the other.
    fn take(&mut self, secret: &Secret) -> anyhow::Result<Option<Object<'a>>> {
        let Some(named) = self.0.get_mut(plain_name(secret)) else { return Ok(None) };
        let in_namespace =
            |wanted| named.iter().positions(move |it| namespace_of(it) == wanted).collect_vec();
        let fitting = match secret.namespace() {
            "" => (0..named.len()).collect(),
            own => Some(in_namespace(Some(own)))
                .filter(|it| !it.is_empty())
                .unwrap_or_else(|| in_namespace(None)),
        };
        match fitting[..] {
            [] => Ok(None),
            [only] => Ok(Some(named.remove(only))),
            [one, other, ..] => bail!(
                "both {} and {} may be its SealedSecret: give it a namespace, or update one file",
                named[one].place(&[]),
                named[other].place(&[])
            ),
        }
    }

    fn name_the_rest(&self) {
        let rest = self.0.values().flatten().map(Object::title).sorted().collect_vec();
        let more = rest.len().checked_sub(MAX_NAMED + 1).map(|n| format!(" and {} more", n + 1));
        if !rest.is_empty() {
            let named = rest.iter().take(MAX_NAMED).join(", ");
            note(one_line(&format!(
                "kept, though the source lacks them: {named}{}",
                more.unwrap_or_default()
            )));
        }
    }
}

fn plain_name(secret: &Secret) -> &str {
    let plain = secret.annotations().get(annotation::PLAIN_NAME).map(String::as_str);
    suffix::plain_name(secret.name(), plain).unwrap_or(secret.name())
}

fn namespace_of<'a>(object: &Object<'a>) -> Option<&'a str> {
    object.namespace().or_else(|| object.text(&["spec", "template", "metadata", "namespace"]))
}

fn new_file(
    folder: &Path,
    secret: &Secret,
    taken: &HashMap<PathBuf, Edits>,
) -> anyhow::Result<PathBuf> {
    let name = plain_name(secret);
    let stems = [name.to_owned(), format!("{}.{name}", secret.namespace())];
    // A scope that does not bind the name lets it be anything, `../` included.
    let paths =
        stems.iter().filter(|it| is_object_name(it)).map(|it| folder.join(format!("{it}.yaml")));
    let mut free =
        paths.filter(|path| path.symlink_metadata().is_err() && !taken.contains_key(path));
    free.next().context("its name gives no free file name; name its file with --update once")
}

fn file_changes<'a>(
    streams: &'a [Stream],
    mut edits: HashMap<PathBuf, Edits>,
) -> anyhow::Result<Vec<Change<'a>>> {
    let mut changes = Vec::new();
    for stream in streams {
        if let Some(edits) = stream.source.path.as_ref().and_then(|path| edits.remove(path)) {
            let text = stream.with_more(stream.edited(edits.changed)?, &edits.added)?;
            changes.push(Change::Edit(&stream.source, text));
        }
    }
    for (path, Edits { added, .. }) in edits {
        let mut writer = Writer::new(Format::of_file(&path).unwrap_or(Format::Yaml));
        added.iter().try_for_each(|value| writer.push(value))?;
        changes.push(Change::New(path, writer.finish()));
    }
    Ok(changes)
}
