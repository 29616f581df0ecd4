//! What commands read from and write to.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use itertools::Itertools;

use super::folders::{self, Hidden};
use super::losses::Content;
use super::overwrite::Overwrite;
use super::passed_over::{self, PassedOver, Why};
use super::survey::{self, File};
use crate::api::{Scope, SealedSecret, is_object_name};
use crate::cli::cluster::ClusterFlags;
use crate::cli::terminal::{note, print, warn};
use crate::manifest::{self, Format, Node, Object, Place, Stream, objects};

/// The kind of the Kustomize function that holds ciphertext outside a SealedSecret.
pub const GENERATOR: &str = "SealedSecretGenerator";
/// The kind of the one that seals a build's Secrets.
pub const TRANSFORMER: &str = "SealedSecretTransformer";

#[derive(Clone, clap::Args)]
pub struct InputFlags {
    /// Files, folders, or - for stdin [default: -]
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    named: Vec<PathBuf>,
    /// The same as -f
    #[arg(value_name = "PATH")]
    plain: Vec<PathBuf>,
}

impl InputFlags {
    pub fn new(paths: Vec<PathBuf>) -> Self {
        Self { named: paths, plain: Vec::new() }
    }

    pub fn is_given(&self) -> bool {
        !self.named.is_empty() || !self.plain.is_empty()
    }

    fn paths(&self) -> Vec<PathBuf> {
        if self.is_given() { [&self.plain[..], &self.named].concat() } else { vec!["-".into()] }
    }

    /// Every file, for a command that copies them to its output. It must find some document.
    pub fn read(&self) -> anyhow::Result<Vec<Stream>> {
        let (paths, mut passed_over) = (self.paths(), PassedOver::default());
        self.prompt();
        let files = folders::list(&paths, Hidden::PassedOver, &mut passed_over).into_iter();
        passed_over.warn();
        let streams: Vec<_> = files.map(|file| Stream::read(&file?.path)).try_collect()?;
        for Stream { source, documents, .. } in &streams {
            let is_named = source.path.as_ref().is_none_or(|path| paths.contains(path));
            ensure!(
                !is_named || !documents.is_empty(),
                source.place(None).error("the input is empty")
            );
        }
        match paths.first() {
            Some(folder) if streams.iter().all(|stream| stream.documents.is_empty()) => {
                bail!(Place::of_path(folder).error("no YAML or JSON manifest is in this folder"))
            }
            _ => Ok(streams),
        }
    }

    /// See [`survey::read`].
    pub fn survey(
        &self,
        kinds: &[&str],
        passed_over: &mut PassedOver,
        visit: impl FnMut(File),
    ) -> anyhow::Result<()> {
        self.prompt();
        survey::read(&self.paths(), kinds, passed_over)?.for_each(visit);
        Ok(())
    }

    /// The files that can be applied as they are, which no Helm template can.
    pub fn read_applied(&self) -> anyhow::Result<Vec<Stream>> {
        Ok(self.sealed_files(|_| false)?.into_iter().try_collect()?)
    }

    /// The files that hold SealedSecrets; at least one does. A folder's other files, such as Helm
    /// templates, need not parse.
    pub fn read_sealed(&self) -> anyhow::Result<Vec<Stream>> {
        let mut streams: Vec<_> = self.survey_sealed()?.into_iter().try_collect()?;
        streams.retain(|stream| sealed_objects(stream).next().is_some());
        if streams.is_empty() {
            bail!("the input is empty, or holds no SealedSecret");
        }
        Ok(streams)
    }

    /// Each file that may hold SealedSecrets, or why it cannot be read. Warns of other ciphertext.
    pub fn survey_sealed(&self) -> anyhow::Result<Vec<Result<Stream, manifest::Error>>> {
        let files = self.sealed_files(is_literal)?;
        files.iter().flatten().for_each(passed_over::warn_of_objects);
        Ok(files)
    }

    fn sealed_files(
        &self,
        takes_template: fn(&Stream) -> bool,
    ) -> anyhow::Result<Vec<Result<Stream, manifest::Error>>> {
        let (mut files, mut unlisted, mut unread) =
            (Vec::new(), PassedOver::default(), PassedOver::default());
        let named = self.paths();
        self.survey(&["SealedSecret"], &mut unlisted, |file| match file {
            File::ChartTemplate(_, Some(stream)) if takes_template(&stream) => {
                files.push(Ok(stream))
            }
            File::ChartTemplate(path, _) => unread.add(Why::ChartTemplate, path),
            File::Foreign(path, _) if !named.contains(&path) => unread.add(Why::Unparsed, path),
            File::Foreign(_, error) | File::Broken(error) => files.push(Err(error)),
            File::Manifests(stream) => files.push(Ok(stream)),
        })?;
        unlisted.warn();
        unread.warn();
        Ok(files)
    }

    fn prompt(&self) {
        if self.paths().iter().any(|path| path == "-") && std::io::stdin().is_terminal() {
            note("reading YAML or JSON from the terminal; -f names a file");
        }
    }
}

/// Whether Helm leaves the metadata and ciphertext of its SealedSecrets as they are.
fn is_literal(template: &Stream) -> bool {
    let mut parts = sealed_objects(template).flat_map(|object| {
        [object.node.get("metadata"), object.node.at(&["spec", "encryptedData"])]
    });
    parts.all(|part| part.is_none_or(|part| !part.value().to_string().contains("{{")))
}

pub fn sealed_objects(stream: &Stream) -> impl Iterator<Item = Object<'_>> {
    stream.objects().filter(is_whole_sealed_secret)
}

/// Not a Kustomize patch that has a directive, leaves all items to its base, or only removes some.
pub fn is_whole_sealed_secret(object: &Object) -> bool {
    let has = |path: &[&str]| object.node.at(path).is_some();
    let only_removes = |items: &Node| {
        items.entries().next().is_some() && items.entries().all(|(_, value)| value.is_null())
    };
    let is_patch = || {
        has(&["$patch"])
            || (object.node.at(&["spec", "encryptedData"]).is_none_or(only_removes)
                && !has(&["spec", "data"])
                && objects::check_sealed_fields(object).is_ok())
    };
    object.is_sealed_secret() && !(is_patch() && object.stream.source.is_file())
}

/// Refuses a `-n` that contradicts the file.
pub fn check_namespace(object: &Object, flag: Option<&str>) -> Result<(), manifest::Error> {
    match (object.namespace(), flag) {
        (Some(written), Some(flag)) if written != flag => Err(object.error(
            &["metadata", "namespace"],
            format_args!("the namespace is {written:?} here, but --namespace says {flag:?}"),
        )),
        _ => Ok(()),
    }
}

/// The SealedSecret as the cluster would keep it, with a warning for each part that it would not.
pub fn served(object: &Object) -> Result<SealedSecret, manifest::Error> {
    let (sealed, flaws) = objects::served_sealed_secret(object)?;
    let repeated = object.document.repeated_key.as_ref();
    for flaw in flaws {
        let is_repeat = repeated.is_some_and(|repeated| repeated.problem == flaw.problem);
        let outcome = if is_repeat { "all but the last is ignored" } else { "ignored" };
        warn(format_args!("{flaw} ({outcome}, as in the cluster)"));
    }
    Ok(sealed)
}

/// The SealedSecret as it would be in a cluster. If its scope needs a namespace and the file names
/// none, that is `-n`, else the one it was sealed for, else the context's.
pub fn placed(object: &Object, cluster: &ClusterFlags) -> anyhow::Result<SealedSecret> {
    check_namespace(object, cluster.namespace.as_deref())?;
    let mut sealed = served(object)?;
    let scope = sealed.scope().map_err(|e| object.error(&["metadata", "annotations"], e))?;
    if scope == Scope::Strict && !is_object_name(sealed.name()) {
        let problem =
            "it needs the name that it was sealed for: lowercase letters, digits, '-', '.'";
        bail!(object.error(&["metadata", "name"], problem));
    }
    if object.namespace().is_none() {
        let known = cluster.namespace.clone().or(sealed.spec.template.metadata.namespace.clone());
        sealed.metadata.namespace = match known {
            None if scope.binds_namespace() => Some(context_namespace(object, cluster)?),
            known => known,
        };
    }
    Ok(sealed)
}

fn context_namespace(object: &Object, cluster: &ClusterFlags) -> anyhow::Result<String> {
    cluster.default_namespace().with_context(|| no_namespace(object))
}

pub fn no_namespace(object: &Object) -> manifest::Error {
    object.error(&["metadata"], "it names no namespace; add one or pass --namespace")
}

#[derive(Clone, Default, clap::Args)]
pub struct OutputFlags {
    /// Output format [default: by the name of the -w file, else the input's, else yaml]
    #[arg(short = 'o', long = "output", visible_alias = "format", ignore_case = true)]
    pub format: Option<Format>,
    /// Write this file instead of stdout
    #[arg(short = 'w', long = "write", value_name = "FILE")]
    pub file: Option<PathBuf>,
}

impl OutputFlags {
    pub fn format(&self, input: Option<&Stream>) -> Format {
        let named = self.file.as_deref().and_then(Format::of_file);
        self.format.or(named).or(input.map(|stream| stream.format)).unwrap_or(Format::Yaml)
    }

    pub fn path(&self) -> Option<&Path> {
        self.file.as_deref().filter(|path| *path != "-")
    }

    pub fn write(&self, text: &str, content: Content, rule: Overwrite) -> anyhow::Result<()> {
        match self.path() {
            Some(path) => rule.write(path, text, content),
            None => print(text),
        }
    }
}
