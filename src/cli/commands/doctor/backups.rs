//! The checks of the automatic backup, and of whether the keyring is wrapped as it should be.

use anyhow::Result;
use itertools::Itertools;

use super::{Check, Checkup, Finding};
use crate::api::Namespace;
use crate::cli::cluster::keyring::read_keyring;
use crate::cli::cluster::{backups, claims};

pub(super) const BACKUP: Check = Check("backup");
const WRAPPING: Check = Check("wrapping");

impl Checkup<'_> {
    pub(super) async fn examine_backups(&self) -> Vec<Finding> {
        let instance = &self.installed.instance;
        if instance.backup.is_none() {
            let turn_on = match self.installed.ensure_unmanaged() {
                Ok(()) => format!(
                    "run {}",
                    self.command(
                        "install --image IMAGE --backup-to RECIPIENT --backup-in NAMESPACE"
                    )
                ),
                Err(_) => {
                    "set the chart's `backup.to` to its recipient, and `backup.in`".to_owned()
                }
            };
            let message =
                "there is no automatic backup, so nothing notices when a new key is in none";
            return vec![
                BACKUP.warning(message, format!("make a key with `age-keygen -pq`, and {turn_on}")),
            ];
        }
        let mut findings = Vec::new();
        for place in instance.backup_places() {
            findings.extend(
                BACKUP
                    .outcome(self.backup(place).await, format_args!("read ConfigMaps in {place}")),
            );
        }
        if instance.backup_places().count() == 1 {
            findings.push(BACKUP.warning(
                format!("the only backup is in {}, and would be deleted with it", instance.home),
                "name another namespace in --backup-in, or carry it off with `tenantseal keys backup`",
            ));
        }
        findings
    }

    async fn backup(&self, place: &Namespace) -> Result<Vec<Finding>> {
        let instance = &self.installed.instance;
        let record =
            claims::published(self.client, &instance.home, &instance.id).await?.unwrap_or_default();
        let held = backups::held_in(self.client, instance, place).await?;
        let missing = record.keys.opening.iter().filter(|key| !held.contains(key)).join(", ");
        let fix = format!("no new key seals until that is mended: {}", self.look_at_pods());
        // With a wrapped keyring, or one that is closed to the caller, only the leader's log can tell.
        let keyring = read_keyring(self.client, &instance.keyring, &Default::default()).await;
        let is_foreign = |key: &&_| keyring.as_ref().is_ok_and(|it| !it.keyring.accounts_for(key));
        let foreign = held.iter().filter(is_foreign).take(8).join(", ");
        Ok(vec![if !foreign.is_empty() {
            BACKUP.problem(
                format!("in {place}, it is not rewritten, since it holds keys that the keyring lacks: {foreign}"),
                "restore them with `tenantseal keys backup` and `keys import --identity`",
            )
        } else if held.is_empty() {
            BACKUP.problem(
                format!("in {place}, there is no whole backup for the recipients of --backup-to"),
                fix,
            )
        } else if missing.is_empty() {
            BACKUP.ok(format!("in {place}, it holds every key: {}", held.len()))
        } else {
            BACKUP.problem(format!("in {place}, it lacks {missing}"), fix)
        }])
    }

    /// For a keyring that exists.
    pub(super) fn wrapping(&self, is_wrapped: bool) -> Option<Finding> {
        let (settings, address) = (self.installed.settings()?, &self.installed.instance.keyring);
        match (is_wrapped, settings.flags.keyring_identity.is_some()) {
            (true, true) if settings.flags.import_keys => Some(WRAPPING.warning(
                format!("{address} is wrapped, but the key Secrets of --import-keys are not"),
                "once you will not go back to Bitnami's controller, turn that off and delete them",
            )),
            (true, true) => Some(WRAPPING.ok(format!("{address} is wrapped"))),
            (true, false) => Some(WRAPPING.problem(
                format!("{address} is wrapped, and the controller has no --keyring-identity"),
                "give it that again; to be rid of it, first run with --keyring-unwrap",
            )),
            (false, _) => settings.wraps_keyring().then(|| {
                WRAPPING.problem(
                    format!("{address} is stored in clear, in spite of --keyring-identity"),
                    self.look_at_pods(),
                )
            }),
        }
    }
}
