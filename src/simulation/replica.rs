//! One controller process: a keeper and, while it leads, the claimants and the backup. A request
//! and its reply are separate steps, so that anything can happen in between.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::backup::{Archiving, offsite};
use super::server::{HOME, NAMESPACES, Server, namespace};
use crate::api::KeyringAccess;
use crate::controller::claimant::{self, Claimant, Wanted};
use crate::controller::keeper::{
    Action, Depth, Event, Found, Keeper, Now, ReadFailure, ReplicaRole, Rules, Survey,
};
use crate::controller::{ApiError, Cause, KeyView, Kind};
use crate::crypto::Fingerprint;
use crate::instance::{Holder, KeyRecord, Published};
use crate::keyring::{Keyring, RenewalPolicy};

enum Phase<A, E> {
    Asks(A),
    Hears(E),
}

pub struct Replica {
    pub keeper: Keeper,
    pub inbox: VecDeque<Event>,
    phase: Phase<Action, Event>,
    /// The versions that it last read, and that its two watches last brought.
    read: u64,
    watched: [Option<u64>; 2],
    claims: Vec<Claiming>,
    pub archiving: Archiving,
    /// What records have said without a break since it started, so that it had to find out.
    pub retired_on_record: BTreeSet<Fingerprint>,
    pub has_had_traces: bool,
}

struct Claiming {
    place: usize,
    claimant: Claimant,
    phase: Phase<claimant::Action, (claimant::Event, u64)>,
    /// The versions that it last saw or wrote, and that its watch last brought.
    latest: u64,
    watched: Option<u64>,
    view: Option<Arc<KeyView>>,
}

impl Replica {
    pub fn start(server: &Server, now: Now) -> Self {
        let rules = Rules {
            home: namespace(HOME),
            access: KeyringAccess::Manage,
            envelopes: server.envelopes.clone(),
            renewal: RenewalPolicy::default(),
            activation_delay: Duration::ZERO,
            leaders_head_start: Duration::from_secs(2),
            imports_keys: false,
            backup_places: Vec::from_iter(server.keeps_backup.then(offsite)),
        };
        Self {
            keeper: Keeper::new(rules, now),
            inbox: VecDeque::new(),
            phase: Phase::Hears(Event::RoleChanged(ReplicaRole::Follower)),
            read: 0,
            watched: [None; 2],
            claims: Vec::new(),
            archiving: Archiving::default(),
            retired_on_record: server
                .reachable_records()
                .flat_map(|(_, it)| it.retired.clone())
                .collect(),
            has_had_traces: server.has_traces_of_keys(),
        }
    }

    /// Does one thing, if there is any to do.
    pub fn step(&mut self, server: &mut Server, leads: bool, now: Now) -> bool {
        if !leads || self.keeper.view().is_none() {
            self.claims.clear();
        } else if self.claims.is_empty() {
            self.claims.extend((0..NAMESPACES).map(Claiming::new));
        }
        let parts = NAMESPACES + 2;
        let first = fastrand::usize(..parts);
        (0..parts).map(|offset| (first + offset) % parts).any(|part| {
            match self.claims.get_mut(part) {
                Some(claiming) => claiming.step(&self.keeper, &mut self.inbox, server, now),
                None if part == NAMESPACES && leads && server.keeps_backup => self.archiving.step(
                    self.keeper.view().map(Arc::as_ref),
                    &mut self.inbox,
                    server,
                ),
                None => self.step_keeper(server, leads, now),
            }
        })
    }

    pub fn leave(&mut self, server: &mut Server, now: Now) {
        self.phase = Phase::Hears(Event::RoleChanged(ReplicaRole::Leaving));
        while !matches!(self.phase, Phase::Asks(Action::Wait(_))) {
            self.step_keeper(server, false, now);
        }
    }

    fn step_keeper(&mut self, server: &mut Server, leads: bool, now: Now) -> bool {
        let event = match std::mem::replace(&mut self.phase, Phase::Hears(Event::Woke)) {
            Phase::Hears(event) => {
                self.phase = Phase::Asks(self.keeper.step(event, now));
                return true;
            }
            Phase::Asks(Action::Wait(time)) => {
                match self.news(server).or((time <= now.instant).then_some(Event::Woke)) {
                    Some(event) => event,
                    None => {
                        self.phase = Phase::Asks(Action::Wait(time));
                        return false;
                    }
                }
            }
            Phase::Asks(Action::Survey(depth)) => Event::Surveyed(depth, survey(server, depth)),
            Phase::Asks(Action::Read) if server.is_keyring_forbidden => {
                Event::Read(Err(ReadFailure::Forbidden))
            }
            Phase::Asks(Action::Read) => Event::Read(Ok(self.look(server))),
            Phase::Asks(Action::MakeKey(kind)) => Event::KeyMade(server.new_key(kind)),
            Phase::Asks(Action::Write(_)) if !leads => Event::Written(None),
            Phase::Asks(Action::Write(keyring) | Action::WriteBack(keyring)) => {
                self.write(server, keyring)
            }
        };
        self.phase = Phase::Hears(event);
        true
    }

    /// A watch that has lost its rights says nothing.
    fn news(&mut self, server: &Server) -> Option<Event> {
        let [keyring, home] = &mut self.watched;
        if !server.is_keyring_forbidden
            && keyring.replace(server.keyring.version) != Some(server.keyring.version)
        {
            self.inbox
                .push_back(Event::KeyringChanged(server.keyring.value.clone().unwrap_or_default()));
        }
        let version = server.records[HOME].version;
        if !server.is_unreachable[HOME] && home.replace(version) != Some(version) {
            self.inbox.extend(
                server.record(HOME).map(|it| Event::RecordSeen(namespace(HOME), it.clone())),
            );
        }
        self.inbox.pop_front()
    }

    fn look(&mut self, server: &Server) -> Found {
        self.read = server.keyring.version;
        let found = |keyring| Found::Keyring { keyring, is_full: false, needs_rewrite: false };
        server.keyring.value.clone().map_or(Found::Nothing, found)
    }

    fn write(&mut self, server: &mut Server, keyring: Keyring) -> Event {
        if server.is_keyring_forbidden || self.read != server.keyring.version {
            return Event::Written(None);
        }
        let is_fresh = server.keyring.value.is_none() && self.keeper.known().keys().is_empty();
        assert!(!(is_fresh && self.has_had_traces), "a fresh keyring hides a lost one");
        let before = server.keyring.value.take().unwrap_or_default();
        let had = before
            .keys()
            .into_iter()
            .map(|key| key.fingerprint())
            .chain(before.retired().keys().copied());
        assert!(had.into_iter().all(|key| keyring.accounts_for(&key)), "a write dropped a key");
        server.keyring.set(Some(keyring));
        // The reply may be lost.
        Event::Written((fastrand::u8(..8) > 0).then(|| self.look(server)))
    }
}

fn survey(server: &Server, depth: Depth) -> Option<Survey> {
    let mut records: Vec<_> =
        server.reachable_records().map(|(place, it)| (namespace(place), it.clone())).collect();
    for place in
        (0..NAMESPACES).filter(|place| depth == Depth::Receipts && !server.is_unreachable[*place])
    {
        let opening = server.receipted_keys(place);
        records.push((
            namespace(place),
            KeyRecord { opening, replaced: Some([].into()), ..KeyRecord::default() },
        ));
    }
    let is_complete = !server.is_unreachable.contains(&true);
    (!server.is_unreachable[HOME]).then_some(Survey { records, is_complete })
}

impl Claiming {
    fn new(place: usize) -> Self {
        let (claimant, phase) =
            (Claimant::new(namespace(place)), Phase::Asks(claimant::Action::Wait(None)));
        Self { place, claimant, phase, latest: 0, watched: None, view: None }
    }

    fn step(
        &mut self,
        keeper: &Keeper,
        inbox: &mut VecDeque<Event>,
        server: &mut Server,
        now: Now,
    ) -> bool {
        use claimant::{Action as Asked, Event as Heard};

        let (view, slot) = (keeper.view().unwrap(), &server.records[self.place]);
        let (version, is_unreachable) = (slot.version, server.is_unreachable[self.place]);
        let failure =
            |cause| ApiError { verb: "use", collection: Kind::ConfigMaps.in_scope(None), cause };
        let heard = match std::mem::replace(&mut self.phase, Phase::Asks(Asked::Wait(None))) {
            Phase::Hears((event, version)) => {
                let holder = Holder::new(&namespace(HOME).into(), &namespace(HOME));
                let published = Published {
                    holder,
                    keys: self.view.insert(view.clone()).record.clone(),
                    ..Published::default()
                };
                let wanted = Wanted { published, history: Some(&view.history) };
                (self.latest, self.phase) =
                    (version, Phase::Asks(self.claimant.step(event, wanted, now.instant)));
                return true;
            }
            Phase::Asks(Asked::Wait(_)) if self.watched.replace(version) != Some(version) => (
                Heard::Seen(if is_unreachable {
                    Err(failure(Cause::TimedOut))
                } else {
                    Ok(slot.value.clone())
                }),
                version,
            ),
            Phase::Asks(Asked::Wait(time)) => {
                if self.view.as_ref() == Some(view) && time.is_none_or(|time| time > now.instant) {
                    self.phase = Phase::Asks(Asked::Wait(time));
                    return false;
                }
                (Heard::Woke, self.latest)
            }
            Phase::Asks(Asked::TellKeeper(record)) => {
                inbox.push_back(Event::RecordSeen(namespace(self.place), record));
                (Heard::Woke, self.latest)
            }
            Phase::Asks(Asked::Write(_)) if is_unreachable || self.latest != version => {
                (Heard::Written(Err(failure(Cause::Conflict))), self.latest)
            }
            Phase::Asks(Asked::Write(published)) => {
                (Heard::Written(Ok(server.write_record(self.place, *published))), version + 1)
            }
        };
        self.phase = Phase::Hears(heard);
        true
    }
}
