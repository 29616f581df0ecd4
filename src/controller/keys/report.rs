//! The keyring's state as metrics, and its troubles in words.

use itertools::Itertools;
use jiff::Timestamp;

use super::keeper::Keeper;
use crate::api::{KeyringAccess, Namespace};
use crate::controller::metrics::KeyringMetrics;
use crate::crypto::{AgeFileError, Certificate};
use crate::instance::{KeyOrigins, Settings};
use crate::keyring::{FormatError, StoredKeyring};

pub struct Report<'a> {
    pub settings: &'a Settings,
    pub keeper: &'a Keeper,
    pub stored: &'a Result<StoredKeyring, FormatError>,
}

impl Report<'_> {
    pub fn measure(&self, metrics: &KeyringMetrics) {
        let (known, stored) = (self.keeper.known(), self.stored.as_ref());
        let seconds =
            |instant: Option<Timestamp>| instant.map_or(0, |instant| instant.as_second().max(0));
        metrics.readable.set(self.keeper.can_read().into());
        metrics.keys.set(self.keeper.view().map_or(0, |view| view.opening.len() as i64));
        metrics.lost_keys.set(self.keeper.view().map_or(0, |view| view.record.lost.len() as i64));
        metrics.damaged_items.set(stored.map_or(1, |stored| stored.damage.len() as i64));
        metrics.bytes.set(stored.map_or(0, |stored| stored.secret().value_bytes() as i64));
        let wrapped_to = stored.ok().and_then(StoredKeyring::wrapped_to);
        metrics.wrapped_to.set(wrapped_to.map_or(0, |to| to.fingerprints().len() as i64));
        // Of two kinds of key, the one that is further behind.
        let kinds = self.settings.envelopes();
        let made = kinds.iter().filter_map(|kind| known.newest_key_made_at(*kind));
        metrics.key_created.set(seconds(made.min()));
        metrics.certificate_expiry.set(seconds(self.certificate().map(Certificate::not_after)));
        for kind in &kinds {
            let is_offered =
                self.keeper.view().is_some_and(|it| it.record.offered(*kind).is_some());
            metrics.offered.get_or_create(&[("envelope", kind.to_string())]).set(is_offered.into());
        }
        let due =
            kinds.iter().filter_map(|kind| known.next_renewal(*kind, &self.settings.renewal()));
        metrics.renewal_due.set(seconds(due.map(|(at, _)| at).min().filter(|_| !self.is_reader())));
    }

    pub fn alarms(&self) -> Vec<String> {
        let (known, lost) = (self.keeper.known(), self.keeper.lost());
        let revived =
            self.keeper.view().map(|view| view.history.revived(known)).unwrap_or_default();
        let mut alarms = Vec::new();
        if !lost.is_empty() {
            alarms.push(format!(
                "lost keys {}: they were published and are gone; restore a backup with `tenantseal keys import`, \
                 or give them up with `tenantseal keys renew` and `keys retire --force`",
                with_witnesses(&lost)
            ));
        }
        if lost.keys().any(|key| known.get(key).is_some()) {
            alarms
                .push("what was sealed with a lost key opens only until this process ends".into());
        }
        if !revived.is_empty() {
            alarms.push(format!(
                "retired keys are back, and will not seal: {}; run `tenantseal keys retire` again",
                with_witnesses(&revived)
            ));
        }
        if self.keeper.view().is_some() && !self.keeper.can_read() {
            alarms.push("cannot read the keyring, so its key may have been retired".into());
        }
        for kind in self.settings.envelopes() {
            let is_withheld =
                self.keeper.view().is_some_and(|it| it.record.offered(kind).is_none());
            let offer = kind.public_half();
            if self.keeper.awaits_backup(kind) && self.keeper.can_read() {
                // That takes a moment as a rule, and if not, the backup's own line says why.
            } else if known.sealing_key(kind).is_some() && is_withheld {
                alarms.push(format!("no {offer} is offered until that is mended"));
            } else if known.can_seal() && is_withheld && self.is_reader() {
                alarms.push(format!("no {offer} is offered until a manager makes an {kind} key"));
            }
        }
        match self.stored {
            Err(FormatError::NotAKeyring | FormatError::Wrapping(AgeFileError::Damaged)) if !known.keys().is_empty() => alarms.push(
                "something else has overwritten it; do not restart: save that Secret and delete it, \
                 and a running manager writes the keys back"
                    .into(),
            ),
            Err(error) => alarms.push(format!("left alone, because {error}")),
            Ok(stored) => {
                alarms.extend(
                    stored.damage.iter().map(|damage| format!("skipped and kept: {damage}")),
                );
                if stored.is_nearly_full() {
                    alarms.push(
                        "nearly full, so renewal has stopped; retire keys that nothing uses".into(),
                    );
                }
                if self.keeper.can_read() && !stored.exists() && self.is_reader() {
                    alarms.push(
                        "it does not exist, and a reader waits for a manager to make it".into(),
                    );
                }
            }
        }
        alarms
    }

    fn certificate(&self) -> Option<&Certificate> {
        self.keeper.view()?.record.certificate.as_ref()
    }

    fn is_reader(&self) -> bool {
        self.settings.flags.keyring_access == KeyringAccess::Read
    }
}

/// A record can be forged, so the alarm says whose word it rests on.
fn with_witnesses(keys: &KeyOrigins) -> String {
    /// A line of the log is bounded, and the advice must fit in it.
    const MAX_NAMED: usize = 8;
    let named = |(key, witness): (_, &Namespace)| format!("{key} (recorded in {witness})");
    let more = keys.len().checked_sub(MAX_NAMED).filter(|more| *more > 0);
    keys.iter().take(MAX_NAMED).map(named).chain(more.map(|more| format!("{more} more"))).join(", ")
}
