//! `tenantseal keys list`

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::store::{KeyringFlags, Store};
use crate::cli::cluster::backups::held_everywhere;
use crate::cli::cluster::key_usage::{dependants, reported_keys};
use crate::cli::terminal::{OutputFlag, age, table_of};
use crate::cli::terminal::{describe, note, warn};
use crate::crypto::{Certificate, EnvelopeKind, Fingerprint};
use crate::keyring::{Key, KeyState};

const RETIRED: &str = "retired";

/// Show each key's state, age, expiry and backup, and how many SealedSecrets use it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tenantseal keys list -n red-system -o json")]
pub struct List {
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    keyring: KeyringFlags,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    fingerprint: String,
    state: &'static str,
    created_at: Option<Timestamp>,
    activates_at: Option<Timestamp>,
    expires_at: Option<Timestamp>,
    objects: usize,
    /// Not known of a key that is gone.
    envelope: Option<EnvelopeKind>,
    /// Whether every automatic backup holds it. None if there is none, or for a retired key.
    backed_up: Option<bool>,
}

impl List {
    pub async fn run(self) -> Result<()> {
        let store = self.keyring.open().await?;
        let stored = store.read_existing().await?;
        let (keyring, held) = (&stored.keyring, held_by_backups(&store).await);
        let dependants = dependants(&store.client, &store.users().await?).await?;
        let used = dependants.found.iter().map(reported_keys).collect_vec();
        let row = |fingerprint: Fingerprint, state, key: Option<&Key>| Row {
            fingerprint: fingerprint.to_string(),
            state,
            created_at: key.map(Key::made_at),
            activates_at: key.map(Key::activates_at),
            expires_at: key.and_then(Key::certificate).map(Certificate::not_after),
            envelope: key.map(Key::kind),
            backed_up: held
                .as_ref()
                .filter(|_| state != RETIRED)
                .map(|it| it.contains(&fingerprint)),
            objects: used.iter().filter(|keys| keys.contains(&fingerprint.to_string())).count(),
        };
        let lost = store.lost(keyring);
        let noted = keyring.noted_retirements().keys().filter(|key| !lost.contains(key));
        let present = keyring.keys().into_iter();
        let rows = present
            .map(|key| row(key.fingerprint(), state_name(keyring.state(key)), Some(key)))
            .chain(lost.iter().map(|lost| row(*lost, "lost", None)))
            .chain(
                keyring.retired().keys().chain(noted).map(|retired| row(*retired, RETIRED, None)),
            )
            .collect_vec();
        self.output.print(&rows, || {
            let titles =
                ["FINGERPRINT", "STATE", "AGE", "EXPIRES", "OBJECTS", "ENVELOPE", "BACKUP"];
            let is_shown = |title: &str| match title {
                "ENVELOPE" => keyring.has_kind(EnvelopeKind::Age),
                "BACKUP" => held.is_some(),
                _ => true,
            };
            table_of(titles, is_shown, rows.iter().map(Row::cells))
        })?;
        if let Some(to) = stored.wrapped_to() {
            note(format_args!(
                "The keyring is wrapped. Identities that open it: {}",
                to.fingerprints().len()
            ));
        }

        let unknown = used.iter().filter(|keys| keys.is_empty()).count();
        if unknown > 0 {
            note(format_args!(
                "warning: SealedSecrets that do not say which key they use: {unknown}"
            ));
        }
        for blind_spot in dependants.blind_spots {
            note(format_args!("warning: the counts may be too low: {blind_spot}"));
        }
        Ok(())
    }
}

/// None if that is not known.
async fn held_by_backups(store: &Store) -> Option<BTreeSet<Fingerprint>> {
    let Some(instance) = store.backed_up_by() else {
        if store.settings().is_some() {
            note(
                "No automatic backup holds these keys; `tenantseal doctor` says how to turn one on.",
            );
        }
        return None;
    };
    let held = held_everywhere(&store.client, &instance).await;
    held.inspect_err(|error| warn(format_args!("backups are not shown: {}", describe(error))))
        .ok()?
}

fn state_name(state: KeyState) -> &'static str {
    match state {
        KeyState::Sealing => "sealing",
        KeyState::Pending => "pending",
        KeyState::Opening => "opening",
        KeyState::Disabled => "disabled",
    }
}

impl Row {
    fn cells(&self) -> [String; 7] {
        [
            self.fingerprint.clone(),
            self.state.to_owned(),
            self.created_at.map_or("-".to_owned(), age),
            self.expires_at.map_or("-".to_owned(), |at| at.strftime("%F").to_string()),
            self.objects.to_string(),
            self.envelope.map_or("-".to_owned(), |kind| kind.to_string()),
            self.backed_up.map_or("-", |is_held| if is_held { "yes" } else { "NO" }).to_owned(),
        ]
    }
}
