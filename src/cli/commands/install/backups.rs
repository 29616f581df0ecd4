//! What `install` does about the automatic backup.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use crate::api::Namespace;
use crate::cli::files::encrypted;
use crate::cli::terminal::Misuse;
use crate::instance::{BackupRules, Instance, parse_namespace_list};

#[derive(clap::Args)]
pub struct BackupChoices {
    /// Keep a backup of the keyring, encrypted to these age recipients in place of those before; empty turns that off
    #[arg(long, value_name = "age1…|FILE", value_delimiter = ',')]
    backup_to: Vec<String>,
    /// Keep that backup in these namespaces too, in place of those before [default: only in home]
    #[arg(long, value_name = "A,B", value_parser = parse_namespace_list)]
    backup_in: Option<BTreeSet<Namespace>>,
}

impl BackupChoices {
    /// What is left out stays as it is.
    pub fn apply_to(&self, instance: &mut Instance) -> Result<()> {
        let (to, before) = match (instance.backup.take(), self.backup_to.as_slice()) {
            (_, [only]) if only.is_empty() => (None, None),
            (before, []) => before.map(|rules| (rules.to, rules.also_in)).unzip(),
            (before, words) => {
                (Some(encrypted::recipients("--backup-to", words)?), before.map(|it| it.also_in))
            }
        };
        let also_in = self.backup_in.clone().or(before).unwrap_or_default();
        if to.is_none() && !also_in.is_empty() {
            bail!(Misuse("--backup-in needs --backup-to".into()));
        }
        instance.backup = to.map(|to| BackupRules { to, also_in });
        Ok(())
    }
}
