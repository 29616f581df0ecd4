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

use crate::cli::files::streams::InputFlags;
use crate::cli::files::survey::{self, File};
use crate::cli::terminal::OutputFlag;
use crate::cli::terminal::note;
use crate::manifest::Stream;

/// Find plaintext, and SealedSecrets that will not open, with no cluster and no key
///
/// Exits with 1 if there is a finding. An object's annotation tenantseal.dev/lint-skip names rules
/// to pass over for it alone.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal lint -f .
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
    /// What a clean result does not show.
    unproven: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    args.input.prompt();
    let mut report = Report { findings: Findings::skipping(args.skip), ..Report::default() };
    let mut pins = Pins::new();
    for file in survey::read(&args.input.paths, &["Secret", "SealedSecret"])? {
        report.files += 1;
        match file {
            File::Manifests(stream) => report.check(&stream, &mut pins),
            File::ChartTemplate(file, stream) => {
                for object in stream.iter().flat_map(Stream::objects) {
                    plaintext::check(&object, &mut report.findings, &mut report.unproven);
                }
                let path = file.path.display();
                report.unproven.push(format!("{path} is a Helm template; lint what it renders"));
            }
            File::Foreign(_, error) => report.unproven.push(format!(
                "{} does not parse, and was passed over since it names no Secret",
                error.place.file
            )),
            File::Broken(error) => report.findings.add(Rule::Invalid, error),
        }
    }
    ensure!(report.files > 0, "no YAML or JSON file is in this folder");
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
    fn check(&mut self, stream: &Stream, pins: &mut Pins) {
        pins.check_certificates(stream, &mut self.findings);
        for object in stream.objects() {
            plaintext::check(&object, &mut self.findings, &mut self.unproven);
            if object.is_sealed_secret()
                && let Some(sealed) = sealed::check(&object, &mut self.findings)
            {
                self.sealed_secrets += 1;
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
        self.unproven.iter().for_each(|limit| note(format_args!("not proven: {limit}")));
        Ok(())
    }
}
