//! What the keeper is told, and what it asks for.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::imported::ImportEvent;
use crate::api::{KeyringAccess, Namespace};
use crate::crypto::{EnvelopeKind, Fingerprint};
use crate::instance::{KeyRecord, Settings};
use crate::keyring::{Key, Keyring, RenewalPolicy};

#[derive(Clone)]
pub struct Rules {
    pub home: Namespace,
    pub access: KeyringAccess,
    /// The kinds of key that are made, offered and used.
    pub envelopes: Vec<EnvelopeKind>,
    pub renewal: RenewalPolicy,
    pub activation_delay: Duration,
    /// How long a follower leaves it to the leader to put keys back.
    pub leaders_head_start: Duration,
    pub imports_keys: bool,
    /// The namespaces whose backups must all hold a key before it seals.
    pub backup_places: Vec<Namespace>,
}

impl Rules {
    pub fn of(settings: &Settings) -> Self {
        let flags = &settings.flags;
        Self {
            home: settings.home.clone(),
            access: flags.keyring_access,
            envelopes: settings.envelopes(),
            renewal: settings.renewal(),
            activation_delay: flags.key_activation_delay,
            leaders_head_start: flags.leader_elect_retry_period,
            imports_keys: flags.import_keys,
            backup_places: settings
                .backup_rules()
                .iter()
                .flat_map(|it| it.places(&settings.home))
                .cloned()
                .collect(),
        }
    }
}

/// Keys are dated by the calendar, which can jump. Waits go by the monotonic clock.
#[derive(Clone, Copy)]
pub struct Now {
    pub date: Timestamp,
    pub instant: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplicaRole {
    Follower,
    Leader,
    /// The process is about to end.
    Leaving,
}

/// What is there under the keyring's name.
#[derive(Clone, Debug)]
pub enum Found {
    Nothing,
    Keyring {
        keyring: Keyring,
        /// No new key may be added.
        is_full: bool,
        /// Writing the same keys would change the Secret: it has damage, or lacks a label.
        needs_rewrite: bool,
    },
    /// Some other Secret.
    Foreign,
    /// It has keys that we cannot read: a later release wrote it, or we lack its identity.
    Unreadable,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReadFailure {
    /// Or the file of `--keyring-identity` is unusable.
    Forbidden,
    Other,
}

/// How far to look for traces of keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Depth {
    Records,
    /// Also the receipts of SealedSecrets, which outlast `uninstall`.
    Receipts,
}

pub struct Survey {
    /// Home's comes first.
    pub records: Vec<(Namespace, KeyRecord)>,
    /// False if a namespace did not answer, and might if asked again.
    pub is_complete: bool,
}

pub enum Event {
    Woke,
    RoleChanged(ReplicaRole),
    RenewalRequested,
    /// From the watch, which may lag: its keys are kept, but only a read says what is stored.
    KeyringChanged(Keyring),
    RecordSeen(Namespace, KeyRecord),
    Import(ImportEvent),
    /// The keys that the backup there is proven to hold. Only the leader hears this.
    BackedUp(Namespace, BTreeSet<Fingerprint>),
    // Each of the rest answers the last action, and is None if that failed.
    Surveyed(Depth, Option<Survey>),
    Read(Result<Found, ReadFailure>),
    KeyMade(Option<Key>),
    Written(Option<Found>),
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Survey(Depth),
    Read,
    MakeKey(EnvelopeKind),
    /// In place of what was last read, and only while leading.
    Write(Keyring),
    /// The same, with no Lease: it only puts back what the Secret has lost.
    WriteBack(Keyring),
    /// Until this time, or the next event.
    Wait(Instant),
}
