//! The rule for every command that writes a whole file: all that the old file holds and the new one
//! lacks is named, and what cannot be made again needs `--force`.

use std::io::Write;
use std::path::Path;

use anyhow::bail;
use itertools::Itertools;
use tempfile::TempPath;

use super::losses::{self, Content, Loss, Weight};
use super::saving::{self, Audience, Held};
use crate::cli::terminal::{note, warn};
use crate::manifest::{Format, Place, Writer};

/// More than this many losses are only counted.
const MAX_LISTED: usize = 20;

/// What a command overwrites only with `--force`. Each includes those above it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    /// Private keys. kubeseal overwrites anything, and its scripts reuse one file for many objects.
    Keys,
    /// Also whole SealedSecrets, and Secrets in clear that are not the input.
    Secrets,
    /// Anything that the output lacks. For backups and pinned certificates.
    AnyLoss,
    /// Any file that is not empty. For `create`, whose passwords differ on each run.
    AnyFile,
}

#[derive(clap::Args)]
#[command(next_help_heading = None::<&str>)]
pub struct ForceFlag {
    /// Let -w overwrite a private key or a SealedSecret that the output lacks
    #[arg(long)]
    force: bool,
}

impl ForceFlag {
    pub fn rule(&self) -> Overwrite {
        Overwrite { guard: Guard::Secrets, force: self.force }
    }
}

#[derive(Clone, Copy)]
pub struct Overwrite {
    pub guard: Guard,
    pub force: bool,
}

impl Overwrite {
    pub fn write(self, path: &Path, text: &str, content: Content) -> anyhow::Result<()> {
        if saving::is_stream(path) {
            return Ok(saving::write_stream(path, text.as_bytes())?);
        }
        let held = Held::take(path)?;
        self.check_existence(path)?;
        let losses = if held.exists() { losses::find(path, text, content) } else { Vec::new() };
        self.check_losses(path, &losses)?;
        let copy = temporary_copy(&losses);
        let audience = match content {
            Content::Public | Content::SealedFrom(_) => Audience::Anyone,
            Content::OpenedWith(_) | Content::Keys | Content::Backup(_) => Audience::Owner,
        };
        held.write(text.as_bytes(), audience)?;
        if !losses.is_empty() {
            warn(Place::of_path(path).error(format_args!("it no longer holds {}", list(&losses))));
        }
        if let Some(copy) = copy.and_then(|copy| copy.keep().ok()) {
            note(format_args!("a copy of what was sealed there is in {}", Place::of_path(&copy)));
        }
        Ok(())
    }

    /// The part of the rule that needs no output, so that nobody types a value in vain.
    pub fn check_existence(self, path: &Path) -> anyhow::Result<()> {
        let has_content =
            !saving::is_stream(path) && path.metadata().is_ok_and(|old| old.len() > 0);
        if self.guard == Guard::AnyFile && !self.force && has_content {
            let file = Place::of_path(path);
            bail!("{file} exists: change it with `tenantseal set`, or pass --force");
        }
        Ok(())
    }

    fn check_losses(self, path: &Path, losses: &[Loss]) -> anyhow::Result<()> {
        let lightest_refused = match self.guard {
            Guard::Keys => Weight::Key,
            Guard::Secrets => Weight::Secret,
            Guard::AnyLoss | Guard::AnyFile => Weight::Other,
        };
        if !self.force && losses.iter().any(|loss| loss.weight >= lightest_refused) {
            let problem =
                format!("{} would be lost: write another file, or pass --force", list(losses));
            bail!(Place::of_path(path).error(problem));
        }
        Ok(())
    }
}

fn list(losses: &[Loss]) -> String {
    let heaviest_first = losses.iter().sorted_by_key(|loss| std::cmp::Reverse(loss.weight));
    let listed = heaviest_first.take(MAX_LISTED).map(|loss| loss.what.clone());
    let rest = losses.len().saturating_sub(MAX_LISTED);
    listed.chain((rest > 0).then(|| format!("{rest} more"))).join("; ")
}

/// A warning comes too late for a generated password that was never committed, so the SealedSecrets
/// that lose something are saved among the temporary files. If that fails, there is no copy.
fn temporary_copy(losses: &[Loss]) -> Option<TempPath> {
    let mut writer = Writer::new(Format::Yaml);
    losses.iter().flat_map(|loss| &loss.sealed).try_for_each(|old| writer.push(old)).ok()?;
    let text = Some(writer.finish()).filter(|text| !text.is_empty())?;
    let mut file =
        tempfile::Builder::new().prefix("tenantseal-replaced-").suffix(".yaml").tempfile().ok()?;
    file.write_all(text.as_bytes()).ok()?;
    Some(file.into_temp_path())
}
