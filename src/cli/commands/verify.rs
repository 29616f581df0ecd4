//! `tenantseal verify`

use std::collections::HashMap;

use anyhow::ensure;
use indicatif::{ProgressBar, ProgressFinish};
use serde::Serialize;

use crate::cli::cluster::ClusterFlags;
use crate::cli::files::moves;
use crate::cli::files::streams::{InputFlags, placed, sealed_objects};
use crate::cli::recipient::{ControllerFlags, Finder, RecipientFlags, Search, Target, Verdict};
use crate::cli::terminal::{OutputFlag, describe, table};
use crate::manifest::{Object, Place};

/// Ask the controller whether it can open each SealedSecret
///
/// Nothing is applied, and no template runs. It waits when the controller answers 429, and needs
/// `create` on services/proxy in the controller's home. Exits with 1 unless every object opens.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal verify -f secrets/
  kustomize build overlays/prod | tenantseal verify -o json")]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    controller: ControllerFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Answer {
    Opens,
    Fails,
    /// The controller gave no verdict.
    Unknown,
}

#[derive(Serialize)]
struct Row {
    file: String,
    line: Option<usize>,
    namespace: String,
    name: String,
    result: Answer,
    message: String,
}

struct Asker {
    finder: Finder,
    /// A controller that gave no answer is not waited for again. By id and namespace.
    silent: HashMap<(Option<String>, Option<String>), String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let files = args.input.survey_sealed()?;
    let flags = RecipientFlags { controller: args.controller, ..RecipientFlags::default() };
    let finder = Finder::new(&flags, &args.cluster, Search::Usual);
    let mut asker = Asker { finder, silent: HashMap::new() };
    let progress = ProgressBar::new(files.len() as u64).with_finish(ProgressFinish::AndClear);
    let mut rows = Vec::new();
    for file in progress.wrap_iter(files.into_iter()) {
        match file {
            Ok(stream) => rows.extend(sealed_objects(&stream).map(|object| asker.ask(&object))),
            Err(error) => rows.push(Row::new(error.place, Answer::Fails, error.problem)),
        }
    }
    ensure!(!rows.is_empty(), "the input is empty, or holds no SealedSecret");
    args.output.print(&rows, || {
        table(["FILE", "NAMESPACE", "NAME", "RESULT", "MESSAGE"], rows.iter().map(Row::cells))
    })?;
    let others = rows.iter().filter(|row| row.result != Answer::Opens).count();
    ensure!(others == 0, "not shown to open: {others} of {}", rows.len());
    Ok(())
}

impl Asker {
    fn ask(&mut self, object: &Object) -> Row {
        let mut namespace = object.namespace().unwrap_or_default().to_owned();
        let (result, message) = match placed(object, self.finder.cluster()) {
            Err(error) => (Answer::Fails, describe(&error)),
            Ok(sealed) => {
                namespace = sealed.namespace().to_owned();
                let target = Target::of(object, &sealed);
                let key = (target.id.clone(), target.namespace.clone());
                let verdict = match self.silent.get(&key) {
                    Some(cause) => Err(cause.clone()),
                    None => self.finder.verify(&target, &sealed).map_err(|e| describe(&e)),
                };
                match (verdict, moves::find(&sealed)) {
                    (Ok(Verdict::Opens), _) => (Answer::Opens, String::new()),
                    (Ok(Verdict::Fails(_)), Some(moved)) => (Answer::Fails, moved.message),
                    (Ok(Verdict::Fails(cause)), None) => (Answer::Fails, cause),
                    (Err(cause), _) => {
                        self.silent.insert(key, cause.clone());
                        (Answer::Unknown, cause)
                    }
                }
            }
        };
        let name = object.name().unwrap_or_default().to_owned();
        Row { namespace, name, ..Row::new(object.place(&[]), result, message) }
    }
}

impl Row {
    fn new(Place { file, line, .. }: Place, result: Answer, message: String) -> Self {
        Self { file, line, namespace: String::new(), name: String::new(), result, message }
    }

    fn cells(&self) -> [String; 5] {
        let place = Place { file: self.file.clone(), line: self.line, document: None };
        let result = match self.result {
            Answer::Opens => "opens",
            Answer::Fails => "fails",
            Answer::Unknown => "unknown",
        };
        [&place.to_string(), &self.namespace, &self.name, result, &self.message].map(str::to_owned)
    }
}
