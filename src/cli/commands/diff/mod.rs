//! `tenantseal diff`

mod comparing;
mod git;
mod outline;
mod pairing;
mod reach;
mod report;
#[cfg(test)]
mod tests;
mod versions;

use std::path::PathBuf;

use anyhow::ensure;
use report::{Mark, Report, Style};

/// Show a reviewer what a change does to sealed files, with no key and no cluster
///
/// It names objects and items, and never prints a value or a template. A change that lets a value
/// reach further is marked as a widening. Exits with 1 on any change, or as --fail-on says.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal diff
  tenantseal diff origin/main... --fail-on widening -o markdown > comment.md
  kustomize build overlays/prod | tenantseal diff --old before.yaml -f -")]
pub struct Args {
    /// A commit to compare the working tree with, or two as A..B or A...B [default: HEAD]
    #[arg(value_name = "REV")]
    revision: Option<String>,
    /// Only these files and folders [default: the whole repository]
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    paths: Vec<PathBuf>,
    /// Compare this file with the one that -f names, without git; either may be - for stdin
    #[arg(long, value_name = "FILE", conflicts_with = "revision", requires = "paths")]
    old: Option<PathBuf>,
    /// Exit with 1 for this, and for all that is listed after it
    #[arg(long, value_name = "WHAT", default_value = "change")]
    fail_on: Mark,
    /// Form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Style,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let files = match &args.old {
        Some(old) => vec![versions::of_two_files(old, &args.paths)?],
        None => git::changed_files(args.revision.as_deref().unwrap_or("HEAD"), &args.paths)?,
    };
    let report = Report::new(pairing::changes(&files));
    report.print(args.output)?;
    ensure!(report.heaviest().is_none_or(|mark| mark < args.fail_on), "{}", report.summary());
    Ok(())
}
