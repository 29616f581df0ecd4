//! The decisions about the keyring: when to read it, what to write, and what to offer.

mod imported;
mod messages;
mod offering;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::{info, warn};

pub use imported::{ImportEvent, KeySecret, KeyUse, Source};
pub use messages::{Action, Depth, Event, Found, Now, ReadFailure, ReplicaRole, Rules, Survey};

use super::view::KeyView;
use crate::api::{KeyringAccess, Namespace};
use crate::controller::runtime::{Backoff, Pace};
use crate::crypto::{EnvelopeKind, PrivateKey};
use crate::instance::{KeyHistory, KeyOrigins, KeyRecord};
use crate::keyring::{Key, Keyring, RenewalReason};
use imported::Imported;
use offering::Offering;

/// A watch can fail in silence, and keeps running after its rights are taken away.
const READ_EVERY: Duration = Duration::from_secs(10);
/// For all we know, a key that we have not seen for this long has been retired.
const BLIND_AFTER: Duration = Duration::from_secs(25);
/// After this many searches, a first keyring no longer waits for a namespace that does not answer.
const MAX_SEARCHES: usize = 3;

pub struct Keeper {
    rules: Rules,
    role: ReplicaRole,
    /// The union of every state of the keyring that this process has seen.
    known: Keyring,
    history: KeyHistory,
    imported: Imported,
    offering: Offering,
    has_surveyed: bool,
    /// How often receipts are still to be searched before a first keyring is made.
    searches_left: usize,

    /// None until the first read.
    found: Option<Found>,
    /// What a restart would find, with every retirement that this process has seen.
    durable: Keyring,
    /// When the keyring was last read; before the first read, when the process started.
    read_at: Instant,
    /// Something has happened since the last read, so a key that seems lost may not be.
    is_stale: bool,
    is_blind: bool,
    /// Since when the Secret has lacked something that this process knows.
    incomplete_since: Option<Instant>,

    /// Keys that are made but not known to be stored. Nothing uses them yet.
    candidates: BTreeMap<EnvelopeKind, (Key, RenewalReason)>,
    renewals_requested: BTreeSet<EnvelopeKind>,
    /// What the last action was to write.
    sent: Option<Keyring>,
    reads: Pace,
    writes: Pace,
    view: Option<Arc<KeyView>>,
}

impl Keeper {
    pub fn new(rules: Rules, now: Now) -> Self {
        Self {
            role: ReplicaRole::Follower,
            known: Keyring::default(),
            history: KeyHistory::new(&rules.home),
            imported: Imported::new(rules.imports_keys),
            offering: Offering::new(&rules.backup_places),
            has_surveyed: false,
            searches_left: MAX_SEARCHES,
            found: None,
            durable: Keyring::default(),
            read_at: now.instant,
            is_stale: true,
            is_blind: false,
            incomplete_since: None,
            candidates: BTreeMap::new(),
            renewals_requested: BTreeSet::new(),
            sent: None,
            reads: Pace::new(Backoff::QUICK),
            writes: Pace::new(Backoff::QUICK),
            view: None,
            rules,
        }
    }

    pub fn step(&mut self, event: Event, now: Now) -> Action {
        self.take(event, now);
        let action = self.decide(now);
        self.sent = match &action {
            Action::Write(keyring) | Action::WriteBack(keyring) => Some(keyring.clone()),
            _ => None,
        };
        // A loss that is mended at the first try should raise no alarm.
        let is_mending = self.sent.is_some() && self.incomplete_since == Some(now.instant);
        if self.is_blind {
            self.withdraw();
        } else if !self.is_stale && !is_mending {
            self.refresh_view();
        }
        action
    }

    pub fn view(&self) -> Option<&Arc<KeyView>> {
        self.view.as_ref()
    }

    pub fn known(&self) -> &Keyring {
        &self.known
    }

    /// Whether the keyring's sealing key of this kind is held back until it is in every backup.
    pub fn awaits_backup(&self, kind: EnvelopeKind) -> bool {
        self.known.sealing_key(kind).is_some_and(|key| self.offering.holds_back(key))
    }

    pub fn can_read(&self) -> bool {
        self.found.is_some() && !self.is_blind
    }

    /// Whether the Secret was last seen to hold all that this process knows.
    pub fn is_all_stored(&self) -> bool {
        !self.is_stale && self.incomplete_since.is_none()
    }

    /// A key that only this process still has counts too: it goes when the process does.
    pub fn lost(&self) -> KeyOrigins {
        self.view.as_ref().map(|view| view.history.lost(&self.durable)).unwrap_or_default()
    }

    fn take(&mut self, event: Event, now: Now) {
        match event {
            Event::Woke => {}
            Event::RoleChanged(role) => {
                self.role = role;
                // A new leader may hear of its backups before it hears that it leads.
                if role != ReplicaRole::Leader {
                    self.offering.forget_backups();
                }
                if role == ReplicaRole::Leaving {
                    self.is_stale = true;
                    self.reads.reset();
                    self.writes.reset();
                }
            }
            Event::RenewalRequested => {
                let kinds = self.rules.envelopes.iter().copied();
                self.renewals_requested = kinds
                    .filter(|kind| self.is_manager() && !self.may_have_lost_all(*kind))
                    .collect();
                if self.renewals_requested.is_empty() {
                    warn!(
                        "SIGUSR1 is ignored: only the leading manager of a keyring renews; run `tenantseal keys renew`"
                    );
                }
            }
            Event::KeyringChanged(keyring) => {
                self.known.merge(&keyring);
                self.is_stale = true;
            }
            // A key is stored before it is published, so only a later read can show it lost.
            Event::RecordSeen(namespace, record) => {
                self.is_stale |= !self.history.covers(&namespace, &record);
                self.absorb(&namespace, &record);
            }
            Event::BackedUp(place, keys) => self.offering.backed_up(&place, keys),
            Event::Import(event) => self.imported.take(event),
            Event::Surveyed(depth, Some(Survey { records, is_complete })) => {
                records.iter().for_each(|(there, record)| self.absorb(there, record));
                (self.has_surveyed, self.is_stale) = (true, true);
                if depth == Depth::Receipts {
                    self.searches_left = if is_complete { 0 } else { self.searches_left - 1 };
                    if self.searches_left > 0 {
                        self.writes.slow_down(now.instant);
                    }
                }
            }
            Event::Surveyed(Depth::Records, None) => self.reads.slow_down(now.instant),
            Event::Read(Ok(found)) => self.take_found(found, now),
            Event::Read(Err(failure)) => {
                let has_news = self.view.as_ref().is_some_and(|view| view.history != self.history);
                self.is_blind |= failure == ReadFailure::Forbidden
                    || has_news
                    || now.instant - self.read_at >= BLIND_AFTER;
                self.is_stale = true;
                self.reads.slow_down(now.instant);
            }
            Event::KeyMade(Some(key)) => {
                let why = self.renewal_due(key.kind(), &self.wanted(now), now);
                self.candidates.extend(why.map(|why| (key.kind(), (key, why))));
                // That took a while, and another manager may have been quicker.
                self.is_stale = true;
            }
            Event::Written(Some(found)) => {
                let is_as_sent = matches!(&found, Found::Keyring { keyring, needs_rewrite: false, .. }
                    if Some(keyring) == self.sent.as_ref());
                // Only a write that added something is progress. Any other may have to be repeated
                // without end, because a webhook alters it or somebody undoes it.
                if is_as_sent && self.sent.as_ref() != Some(&self.known) {
                    self.writes.reset();
                } else {
                    self.writes.slow_down(now.instant);
                }
                let was_incomplete = self.incomplete_since.is_some();
                self.take_found(found, now);
                if was_incomplete && self.incomplete_since.is_none() {
                    warn!("the keyring Secret had lost keys, and they are written back");
                }
            }
            Event::Surveyed(Depth::Receipts, None)
            | Event::KeyMade(None)
            | Event::Written(None) => {
                self.is_stale = true;
                self.writes.slow_down(now.instant);
            }
        }
    }

    fn absorb(&mut self, namespace: &Namespace, record: &KeyRecord) {
        self.history.absorb(namespace, record);
        if *namespace == self.rules.home {
            self.offering.absorb(record);
        }
    }

    fn take_found(&mut self, found: Found, now: Now) {
        match &found {
            Found::Keyring { keyring, .. } => self.durable = keyring.clone(),
            Found::Nothing | Found::Foreign => self.durable = Keyring::default(),
            Found::Unreadable => {}
        }
        self.known.merge(&self.durable);
        if self.known.lacks_sealing_key() {
            self.known.advance(now.date);
        }
        let lacks_something = matches!(found, Found::Nothing | Found::Keyring { .. })
            && (self.known.keys().iter().any(|key| self.durable.get(&key.fingerprint()).is_none())
                || self.known.retired().len() > self.durable.retired().len());
        self.incomplete_since =
            self.incomplete_since.or(Some(now.instant)).filter(|_| lacks_something);
        for (key, at) in self.known.retired() {
            if !self.durable.retired().contains_key(key) {
                self.durable.retire(*key, *at);
            }
        }
        self.history.absorb_keyring(&self.known);
        (self.is_stale, self.is_blind) = (false, matches!(found, Found::Unreadable));
        (self.found, self.read_at) = (Some(found), now.instant);
        self.reads.reset();
        for (kind, (key, why)) in self
            .candidates
            .extract_if(.., |_, (key, _)| self.known.accounts_for(&key.fingerprint()))
        {
            info!(fingerprint = %key.fingerprint(), why = why.describe(), envelope = %kind, "made a new key");
            self.renewals_requested.remove(&kind);
        }
    }

    fn decide(&mut self, now: Now) -> Action {
        let next_read = self.read_at + READ_EVERY;
        if !self.has_surveyed && self.role != ReplicaRole::Leaving {
            return self
                .reads
                .wait(now.instant)
                .map_or(Action::Survey(Depth::Records), Action::Wait);
        }
        if self.is_stale || next_read <= now.instant {
            return self.reads.wait(now.instant).map_or(Action::Read, Action::Wait);
        }
        let duty = match &self.found {
            Some(Found::Nothing | Found::Keyring { .. }) if self.is_manager() => self.manage(now),
            _ => self.rescue(now),
        };
        match (duty, self.writes.wait(now.instant)) {
            (None, _) => {
                self.writes.reset_if_calm(now.instant);
                Action::Wait(next_read)
            }
            (Some(Action::Wait(time)), _) => {
                self.writes.reset_if_calm(now.instant);
                Action::Wait(time.min(next_read))
            }
            (Some(_), Some(time)) => Action::Wait(time.min(next_read)),
            (Some(duty), None) => duty,
        }
    }

    fn manage(&mut self, now: Now) -> Option<Action> {
        if self.known.keys().is_empty() && self.searches_left > 0 && !self.awaits_lost_keys() {
            return Some(Action::Survey(Depth::Receipts));
        }
        let mut wanted = self.wanted(now);
        // All that are due go in one write, so that a first keyring is never seen half made.
        for kind in self.rules.envelopes.clone() {
            match (self.renewal_due(kind, &wanted, now), self.candidates.get(&kind)) {
                (Some(_), None) => return Some(Action::MakeKey(kind)),
                (Some(_), Some((key, _))) => {
                    wanted.renew(key.clone(), now.date, self.rules.activation_delay)
                }
                (None, _) => drop(self.candidates.remove(&kind)),
            }
        }
        let is_stored = matches!(&self.found, Some(Found::Keyring { keyring, needs_rewrite: false, .. })
            if *keyring == wanted);
        if is_stored && !self.awaits_lost_keys() {
            self.imported.forget(&wanted);
        } else if wanted.can_seal() {
            return Some(Action::Write(wanted));
        }
        let kinds = self.rules.envelopes.iter();
        let renewals = kinds.filter_map(|kind| wanted.next_renewal(*kind, &self.rules.renewal));
        // One that is overdue is blocked, and the next read may free it.
        let next = renewals
            .map(|(at, _)| at)
            .chain(wanted.next_activation())
            .filter(|at| *at > now.date)
            .min()?;
        let delay = Duration::try_from(next.duration_since(now.date)).ok()?;
        Some(Action::Wait(now.instant + delay.min(READ_EVERY)))
    }

    /// The one write of a replica that does not lead. A leader that started after the Secret lost
    /// a key never saw that key, so this process may hold the last copy.
    fn rescue(&self, now: Now) -> Option<Action> {
        let since = self.incomplete_since.filter(|_| self.rules.access == KeyringAccess::Manage)?;
        self.known.sealing_keys().next()?;
        let turn = since + self.rules.leaders_head_start;
        let is_due = self.role == ReplicaRole::Leaving || turn <= now.instant;
        Some(if is_due { Action::WriteBack(self.known.clone()) } else { Action::Wait(turn) })
    }

    fn wanted(&self, now: Now) -> Keyring {
        let mut keyring = self.known.clone();
        self.imported.apply(&mut keyring, now.date);
        // Imported keys may take the place of a lost keyring only if they are all of its keys.
        if self.awaits_lost_keys() && !self.history.lost(&keyring).is_empty() {
            keyring = self.known.clone();
        }
        keyring.advance(now.date);
        keyring
    }

    fn renewal_due(&self, kind: EnvelopeKind, wanted: &Keyring, now: Now) -> Option<RenewalReason> {
        let is_full = matches!(self.found, Some(Found::Keyring { is_full: true, .. }));
        if is_full || self.may_have_lost_all(kind) || !self.imported.are_listed() {
            return None;
        }
        let due = wanted.next_renewal(kind, &self.rules.renewal).filter(|(at, _)| *at <= now.date);
        self.renewals_requested
            .contains(&kind)
            .then_some(RenewalReason::Requested)
            .or(due.map(|(_, why)| why))
    }

    fn is_manager(&self) -> bool {
        self.rules.access == KeyringAccess::Manage && self.role == ReplicaRole::Leader
    }

    /// A fresh keyring in place of a lost one would look healthy and open nothing.
    fn awaits_lost_keys(&self) -> bool {
        self.known.keys().is_empty() && !self.history.lost(&self.durable).is_empty()
    }

    /// The same for one kind of key. A lost key does not tell its kind, so any counts.
    fn may_have_lost_all(&self, kind: EnvelopeKind) -> bool {
        !self.known.has_kind(kind) && !self.history.lost(&self.durable).is_empty()
    }

    fn refresh_view(&mut self) {
        let choose = |kind: &EnvelopeKind| self.offering.choose(*kind, &self.known, &self.history);
        let sealing = self.rules.envelopes.iter().filter_map(choose);
        let record = self.history.record(&self.known, &self.durable, sealing);
        self.absorb(&self.rules.home.clone(), &record);
        let mut opening = self.known.opening_keys();
        opening.retain(|key| self.rules.envelopes.contains(&key.kind()));
        let is_safe = |key: &Key| self.history.may_offer(key.fingerprint(), &self.durable);
        // A follower cannot mend the backup until a rollout, which waits for it, lets it lead.
        let is_stuck = self.role == ReplicaRole::Leader
            && record.offers().is_empty()
            && self.rules.envelopes.iter().any(|kind| self.awaits_backup(*kind));
        let is_ready = self.known.sealing_keys().any(is_safe) && !is_stuck;
        let to_back_up = (!self.rules.backup_places.is_empty() && !self.known.keys().is_empty())
            .then(|| Arc::new(self.known.clone()));
        let lists_a_key = record.listed_keys().next().is_some();
        self.view = lists_a_key.then(|| {
            let live = opening.iter().map(PrivateKey::fingerprint).collect();
            let history = self.history.clone();
            Arc::new(KeyView {
                opening,
                live,
                record,
                history,
                to_back_up,
                is_ready,
                has_been_read: true,
            })
        });
    }

    /// What was last seen goes on opening values, but nothing more should be sealed with it.
    fn withdraw(&mut self) {
        let view = self.view.get_or_insert_with(|| {
            let (opening, live, record): (_, _, KeyRecord) = Default::default();
            let history = KeyHistory::new(&self.rules.home);
            Arc::new(KeyView {
                opening,
                live,
                record,
                history,
                to_back_up: None,
                is_ready: false,
                has_been_read: false,
            })
        });
        let view = Arc::make_mut(view);
        (view.record, view.to_back_up, view.is_ready) = (view.record.without_offers(), None, false);
    }
}
