//! `tenantseal lint`

mod findings;
mod pins;
mod plaintext;
mod sealed;

use anyhow::ensure;
use findings::{Findings, Rule};
use itertools::Itertools;
use pins::Pins;
use serde::Serialize;

use crate::cli::files::loose;
use crate::cli::files::passed_over::PassedOver;
use crate::cli::files::streams::{InputFlags, TRANSFORMER};
use crate::cli::files::survey::File;
use crate::cli::terminal::OutputFlag;
use crate::cli::terminal::{note, warn};
use crate::manifest::{Node, Object, Place, Stream};

/// Find plaintext, and SealedSecrets that will not open, with no cluster and no key
///
/// Exits with 1 if there is a finding. An object's annotation tenantseal.dev/lint-skip names rules
/// to pass over for it alone.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal lint .
  kustomize build overlays/prod | tenantseal lint --skip controller-id -o json")]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,
    /// Rules to pass over, separated by commas
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    skip: Vec<Rule>,
    #[command(flatten)]
    output: OutputFlag,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    files: usize,
    sealed_secrets: usize,
    findings: Findings,
    /// These do not change the exit code.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    /// What a clean result does not show.
    unproven: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut report = Report { findings: Findings::skipping(args.skip), ..Report::default() };
    let (mut pins, mut passed_over) = (Pins::new(), PassedOver::default());
    let kinds = ["Secret", "SealedSecret"];
    args.input.survey(&kinds, &mut passed_over, |file| report.check_file(file, &mut pins))?;
    if report.files == 0 {
        passed_over.warn();
    }
    ensure!(report.files > 0, "no YAML or JSON file is in this folder");
    report.unproven.extend(passed_over.remarks());
    report.unproven.extend(pins.unproven());
    if report.sealed_secrets > 0 {
        let limit = "only a key shows that a value opens; `tenantseal verify` asks the controller";
        report.unproven.push(limit.into());
    }
    report.print(&args.output)?;
    let count = report.findings.iter().count();
    ensure!(count == 0, "findings: {count}");
    Ok(())
}

impl Report {
    fn check_file(&mut self, file: File, pins: &mut Pins) {
        self.files += 1;
        match file {
            File::Manifests(stream) => self.check(&stream, pins),
            File::ChartTemplate(path, stream) => {
                for object in stream.iter().flat_map(Stream::objects) {
                    plaintext::check(&object, &mut self.findings, &mut self.unproven);
                }
                let path = Place::of_path(&path);
                self.unproven.push(format!("{path} is a Helm template; lint what it renders"));
            }
            File::Foreign(path, _) => self.unproven.push(format!(
                "{} does not parse, and was passed over since it names no Secret",
                Place::of_path(&path)
            )),
            File::Broken(error) => self.findings.add(Rule::Invalid, error),
        }
    }

    fn check(&mut self, stream: &Stream, pins: &mut Pins) {
        pins.check_certificates(stream, &mut self.findings);
        for document in &stream.documents {
            // For a SealedSecret of its own, the rules below say so.
            let is_embedded = || !stream.objects_in(document).iter().any(Object::is_sealed_secret);
            if let Some(repeated) = document.repeated_key.clone().filter(|_| is_embedded()) {
                self.findings.add(Rule::Invalid, repeated);
            }
        }
        self.unproven.extend(unguarded_transformer(stream));
        self.unproven.extend(loose_ciphertext(stream));
        for object in stream.objects() {
            plaintext::check(&object, &mut self.findings, &mut self.unproven);
            if object.is_sealed_secret()
                && let Some(sealed) = sealed::check(&object, &mut self.findings)
            {
                self.sealed_secrets += 1;
                self.warnings.extend(sealed::size_warning(&object, &sealed));
                pins.check(&object, &sealed, &mut self.findings);
            }
        }
    }

    fn print(&self, output: &OutputFlag) -> anyhow::Result<()> {
        output.print(self, || {
            let (files, sealed) = (self.files, self.sealed_secrets);
            let summary = format!("files: {files}; SealedSecrets: {sealed}");
            let findings = self.findings.iter().map(ToString::to_string);
            findings.chain([summary]).join("\n")
        })?;
        self.warnings.iter().for_each(warn);
        self.unproven.iter().for_each(|limit| note(format_args!("not proven: {limit}")));
        Ok(())
    }
}

/// Only an object that is rendered from such a value tells what it must be sealed for.
fn loose_ciphertext(stream: &Stream) -> Option<String> {
    let others = stream.objects().filter(|object| !object.is_sealed_secret());
    let is_sealed =
        |(_, node): &(usize, &Node)| !loose::find(node.text().unwrap_or_default()).is_empty();
    let (line, _) = others.flat_map(|object| object.node.scalars(&[])).find(is_sealed)?;
    let place = stream.source.place(Some(line));
    Some(format!(
        "{place}: this ciphertext is in no SealedSecret of its own; lint what is rendered from it"
    ))
}

/// Kustomize skips a function that it may not run, and only a patch behind it makes that fail.
fn unguarded_transformer(stream: &Stream) -> Option<String> {
    let mut from_there = stream.objects().skip_while(|object| object.kind != TRANSFORMER);
    let place = from_there.next()?.place(&[]);
    (!from_there.any(|object| object.kind == "PatchTransformer")).then(|| {
        format!(
            "{place}: no guard follows this {TRANSFORMER}, so `kubectl kustomize` prints its \
             Secrets in clear; docs/kustomize.md has one"
        )
    })
}
