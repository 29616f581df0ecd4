//! `tenantseal keys list`

use anyhow::Result;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::store::KeyringFlags;
use crate::cli::cluster::key_usage::{dependants, reported_keys};
use crate::cli::terminal::note;
use crate::cli::terminal::{OutputFlag, age, table};
use crate::crypto::{Certificate, EnvelopeKind, Fingerprint};
use crate::keyring::{Key, KeyState};

/// Show each key's state, age and expiry, and how many SealedSecrets use it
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
}

impl List {
    pub async fn run(self) -> Result<()> {
        let store = self.keyring.open().await?;
        let keyring = store.read_existing().await?.keyring;
        let dependants = dependants(&store.client, &store.users().await?).await?;
        let used = dependants.found.iter().map(reported_keys).collect_vec();
        let row = |fingerprint: Fingerprint, state, key: Option<&Key>| Row {
            fingerprint: fingerprint.to_string(),
            state,
            created_at: key.map(Key::made_at),
            activates_at: key.map(Key::activates_at),
            expires_at: key.and_then(Key::certificate).map(Certificate::not_after),
            envelope: key.map(Key::kind),
            objects: used.iter().filter(|keys| keys.contains(&fingerprint.to_string())).count(),
        };
        let present = keyring.keys().into_iter();
        let rows = present
            .map(|key| row(key.fingerprint(), state_name(keyring.state(key)), Some(key)))
            .chain(store.lost(&keyring).into_iter().map(|lost| row(lost, "lost", None)))
            .chain(keyring.retired().keys().map(|retired| row(*retired, "retired", None)))
            .collect_vec();
        self.output.print(&rows, || {
            if !keyring.has_kind(EnvelopeKind::Age) {
                let titles = ["FINGERPRINT", "STATE", "AGE", "EXPIRES", "OBJECTS"];
                return table(titles, rows.iter().map(Row::cells));
            }
            let with_envelope = |row: &Row| {
                let [key, state, age, expiry, objects] = row.cells();
                let envelope = row.envelope.map_or("-".to_owned(), |kind| kind.to_string());
                [key, state, age, expiry, objects, envelope]
            };
            let titles = ["FINGERPRINT", "STATE", "AGE", "EXPIRES", "OBJECTS", "ENVELOPE"];
            table(titles, rows.iter().map(with_envelope))
        })?;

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

fn state_name(state: KeyState) -> &'static str {
    match state {
        KeyState::Sealing => "sealing",
        KeyState::Pending => "pending",
        KeyState::Opening => "opening",
        KeyState::Disabled => "disabled",
    }
}

impl Row {
    fn cells(&self) -> [String; 5] {
        [
            self.fingerprint.clone(),
            self.state.to_owned(),
            self.created_at.map_or("-".to_owned(), age),
            self.expires_at.map_or("-".to_owned(), |at| at.strftime("%F").to_string()),
            self.objects.to_string(),
        ]
    }
}
