use jiff::Timestamp;

use super::*;
use crate::api::Namespace;
use crate::crypto::EnvelopeKind::{Age, Rsa};
use crate::crypto::Fingerprint;
use crate::keyring::RenewalPolicy;
use crate::keyring::examples::{AGE, id, key, keyring};

fn namespace(name: &str) -> Namespace {
    name.parse().unwrap()
}

fn found(keyring: Keyring) -> Found {
    Found::Keyring { keyring, is_full: false, needs_rewrite: false }
}

fn listing(keys: &[usize], retired: &[usize]) -> KeyRecord {
    KeyRecord {
        certificate: keys.first().map(|number| key(*number).certificate().unwrap().clone()),
        opening: keys.iter().copied().map(id).collect(),
        retired: retired.iter().copied().map(id).collect(),
        ..KeyRecord::default()
    }
}

fn surveyed(depth: Depth, in_dev: KeyRecord, is_complete: bool) -> Event {
    Event::Surveyed(depth, Some(Survey { records: vec![(namespace("dev"), in_dev)], is_complete }))
}

struct Run {
    keeper: Keeper,
    now: Now,
}

impl Run {
    fn new(access: KeyringAccess, role: ReplicaRole) -> Self {
        let rules = Rules {
            home: namespace("home"),
            access,
            envelopes: vec![Rsa],
            renewal: RenewalPolicy::default(),
            activation_delay: Duration::ZERO,
            leaders_head_start: Duration::from_secs(2),
            imports_keys: false,
            backup_places: Vec::new(),
        };
        let now = Now { date: Timestamp::now(), instant: Instant::now() };
        let mut run = Self { keeper: Keeper::new(rules, now), now };
        assert_eq!(run.step(Event::RoleChanged(role)), Action::Survey(Depth::Records));
        run
    }

    /// Also returns what it does about what it has found.
    fn started(role: ReplicaRole, in_dev: KeyRecord, stored: Found) -> (Self, Action) {
        let mut run = Self::new(KeyringAccess::Manage, role);
        assert_eq!(run.step(surveyed(Depth::Records, in_dev, true)), Action::Read);
        let action = run.step(Event::Read(Ok(stored)));
        (run, action)
    }

    fn healthy(role: ReplicaRole) -> Self {
        Self::started(role, KeyRecord::default(), found(keyring(&[0, 1], &[]))).0
    }

    fn step(&mut self, event: Event) -> Action {
        self.keeper.step(event, self.now)
    }

    fn after(&mut self, seconds: u64, event: Event) -> Action {
        self.now.instant += Duration::from_secs(seconds);
        self.step(event)
    }

    fn offered(&self) -> Option<Fingerprint> {
        self.keeper.view()?.record.offered(Rsa)
    }
}

fn kind(action: &Action) -> &'static str {
    match action {
        Action::Survey(_) => "survey",
        Action::Read => "read",
        Action::MakeKey(_) => "make",
        Action::Write(_) => "write",
        Action::WriteBack(_) => "write back",
        Action::Wait(_) => "wait",
    }
}

#[test]
fn what_a_leader_does_and_offers_at_its_start() {
    let untidy =
        Found::Keyring { keyring: keyring(&[0], &[]), is_full: false, needs_rewrite: true };
    let cases = [
        ("all is well", listing(&[1, 0], &[]), found(keyring(&[0, 1], &[])), "wait", Some(1)),
        ("a label is missing", listing(&[0], &[]), untidy, "write", Some(0)),
        ("it is new", listing(&[], &[]), Found::Nothing, "survey", None),
        ("the keyring is gone", listing(&[0], &[]), Found::Nothing, "wait", None),
        ("a renewal is undone", listing(&[1, 0], &[]), found(keyring(&[0], &[])), "wait", None),
        ("a retirement is undone", listing(&[1], &[0]), found(keyring(&[0], &[])), "wait", None),
        ("another Secret is there", listing(&[], &[]), Found::Foreign, "wait", None),
        ("a later release wrote it", listing(&[0], &[]), Found::Unreadable, "wait", None),
    ];
    for (story, in_dev, stored, action, offered) in cases {
        let (run, first) = Run::started(ReplicaRole::Leader, in_dev, stored);
        assert_eq!((kind(&first), run.offered()), (action, offered.map(id)), "{story}");
    }
}

#[test]
fn a_first_key_is_made_only_if_no_receipt_names_one_and_is_offered_only_once_stored() {
    for (in_receipts, next) in [(listing(&[0], &[]), "wait"), (listing(&[], &[]), "make")] {
        let (mut run, _) = Run::started(ReplicaRole::Leader, KeyRecord::default(), Found::Nothing);
        run.step(surveyed(Depth::Receipts, in_receipts, true));
        assert_eq!(kind(&run.step(Event::Read(Ok(Found::Nothing)))), next);
        if next == "make" {
            assert_eq!(run.step(Event::KeyMade(Some(key(1)))), Action::Read);
            let Action::Write(first) = run.step(Event::Read(Ok(Found::Nothing))) else { panic!() };
            assert_eq!(run.offered(), None);
            run.step(Event::Written(Some(found(first))));
            assert_eq!(run.offered(), Some(id(1)));
        }
    }
}

#[test]
fn a_namespace_that_never_answers_delays_a_first_key_only_for_a_while() {
    let (mut run, mut action) =
        Run::started(ReplicaRole::Leader, KeyRecord::default(), Found::Nothing);
    for _ in 0..MAX_SEARCHES {
        assert_eq!(action, Action::Survey(Depth::Receipts));
        run.step(surveyed(Depth::Receipts, KeyRecord::default(), false));
        action = run.after(2, Event::Read(Ok(Found::Nothing)));
    }
    assert_eq!(action, Action::MakeKey(Rsa));
}

#[test]
fn a_key_that_another_manager_beat_us_to_is_not_added() {
    let (mut run, _) = Run::started(ReplicaRole::Leader, KeyRecord::default(), Found::Nothing);
    run.step(surveyed(Depth::Receipts, KeyRecord::default(), true));
    run.step(Event::Read(Ok(Found::Nothing)));
    run.step(Event::KeyMade(Some(key(1))));
    assert_eq!(kind(&run.step(Event::Read(Ok(found(keyring(&[0], &[])))))), "wait");
}

#[test]
fn who_writes_lost_keys_back_and_when() {
    let whole = keyring(&[0, 1], &[]);
    let rolled_back = || Event::Read(Ok(found(keyring(&[0], &[]))));
    let mut leader = Run::healthy(ReplicaRole::Leader);
    assert_eq!(leader.step(rolled_back()), Action::Write(whole.clone()));
    assert_eq!(leader.offered(), Some(id(1)), "a loss that is mended at once is no alarm");
    leader.step(Event::Written(None));
    leader.step(rolled_back());
    assert_eq!((leader.offered(), leader.keeper.lost().len()), (None, 1));

    let mut follower = Run::healthy(ReplicaRole::Follower);
    assert_eq!(kind(&follower.step(rolled_back())), "wait");
    assert_eq!(follower.after(2, Event::Woke), Action::WriteBack(whole.clone()));

    let mut leaving = Run::healthy(ReplicaRole::Follower);
    assert_eq!(leaving.step(Event::RoleChanged(ReplicaRole::Leaving)), Action::Read);
    assert_eq!(leaving.step(rolled_back()), Action::WriteBack(whole.clone()));

    let mut reader = Run::new(KeyringAccess::Read, ReplicaRole::Leader);
    reader.step(surveyed(Depth::Records, KeyRecord::default(), true));
    reader.step(Event::Read(Ok(found(whole))));
    reader.step(rolled_back());
    assert_eq!((kind(&reader.after(5, Event::Woke)), reader.offered()), ("wait", None));
}

#[test]
fn a_key_in_a_record_is_lost_only_if_a_later_read_lacks_it() {
    let mut run = Run::healthy(ReplicaRole::Follower);
    let renewed = || Event::RecordSeen(namespace("home"), listing(&[2, 1, 0], &[]));
    assert_eq!(run.step(renewed()), Action::Read);
    assert!(run.keeper.lost().is_empty());
    run.step(Event::Read(Ok(found(keyring(&[0, 1, 2], &[])))));
    assert_eq!((kind(&run.step(renewed())), run.offered()), ("wait", Some(id(2))));
}

#[test]
fn a_keyring_that_cannot_be_read_is_not_offered_and_still_opens() {
    let failed = |failure| Event::Read(Err(failure));
    let retired = || Event::RecordSeen(namespace("dev"), listing(&[], &[1]));
    for (story, seconds, events, is_offered) in [
        ("a hiccup", 20, vec![failed(ReadFailure::Other)], true),
        ("an outage", 25, vec![failed(ReadFailure::Other)], false),
        ("no rights", 0, vec![failed(ReadFailure::Forbidden)], false),
        ("a hiccup after news", 0, vec![retired(), failed(ReadFailure::Other)], false),
        ("a later format", 0, vec![Event::Read(Ok(Found::Unreadable))], false),
    ] {
        let mut run = Run::healthy(ReplicaRole::Leader);
        events.into_iter().for_each(|event| drop(run.after(seconds, event)));
        assert_eq!(
            (run.offered().is_some(), run.keeper.can_read()),
            (is_offered, is_offered),
            "{story}"
        );
        assert_eq!(run.keeper.view().unwrap().opening.len(), 2, "{story}");
        run.step(Event::Read(Ok(found(keyring(&[0, 1, 2], &[])))));
        assert_eq!(run.offered(), Some(id(2)), "{story}");
    }
}

#[test]
fn an_idle_keeper_only_reads() {
    let mut run = Run::healthy(ReplicaRole::Leader);
    assert_eq!(run.after(9, Event::Woke), Action::Wait(run.now.instant + Duration::from_secs(1)));
    assert_eq!(run.after(1, Event::Woke), Action::Read);
}

#[test]
fn a_write_that_never_sticks_is_repeated_ever_more_slowly() {
    let undone = || found(keyring(&[0], &[]));
    for reply in [None, Some(undone()), Some(found(keyring(&[0, 1], &[])))] {
        let mut run = Run::healthy(ReplicaRole::Leader);
        let (end, mut writes) = (run.now.instant + Duration::from_secs(60), 0);
        while run.now.instant < end {
            match run.step(Event::Read(Ok(undone()))) {
                Action::Wait(time) => run.now.instant = time,
                _ => (writes, _) = (writes + 1, run.step(Event::Written(reply.clone()))),
            }
        }
        assert!((12..25).contains(&writes), "{writes}");
    }
}

#[test]
fn imported_keys_take_the_place_of_a_lost_keyring_only_if_none_is_missing() {
    for (lost, next) in [(&[0][..], "write"), (&[1, 0], "wait")] {
        let (mut run, _) = Run::started(ReplicaRole::Leader, listing(lost, &[]), Found::Nothing);
        let secrets =
            vec![KeySecret { name: "theirs".into(), key: key(0), usage: KeyUse::Enabled }];
        assert_eq!(kind(&run.step(Event::Import(ImportEvent { secrets, completes: None }))), next);
    }
}

#[test]
fn what_a_leader_makes_offers_and_opens_with_for_each_set_of_envelopes() {
    let lost_age_key = KeyRecord { lost: [id(AGE)].into(), ..KeyRecord::default() };
    let none = KeyRecord::default();
    for (envelopes, record, present, makes, used) in [
        (&[Rsa, Age][..], &none, &[0][..], Some(Age), &[0][..]),
        (&[Rsa, Age], &none, &[0, AGE], None, &[0, AGE]),
        (&[Rsa, Age], &lost_age_key, &[0], None, &[0]),
        (&[Rsa], &none, &[0, AGE], None, &[0]),
        (&[Age], &none, &[0, AGE], None, &[AGE]),
        (&[Age], &none, &[0], Some(Age), &[]),
        (&[Rsa], &none, &[AGE], Some(Rsa), &[]),
    ] {
        let mut run = Run::new(KeyringAccess::Manage, ReplicaRole::Leader);
        run.keeper.rules.envelopes = envelopes.to_vec();
        run.step(surveyed(Depth::Records, record.clone(), true));
        match (run.step(Event::Read(Ok(found(keyring(present, &[]))))), makes) {
            (action, Some(kind)) => assert_eq!(action, Action::MakeKey(kind)),
            (action, None) => assert_eq!(kind(&action), "wait"),
        }
        let (view, used) =
            (run.keeper.view().unwrap(), Vec::from_iter(used.iter().copied().map(id)));
        assert_eq!((view.record.offers(), &view.live), (used.clone(), &used.into_iter().collect()));
        assert!(view.is_ready && view.record.opening.len() == present.len());
    }
}

#[test]
fn a_first_keyring_gets_both_kinds_of_key_in_one_write() {
    let mut run = Run::new(KeyringAccess::Manage, ReplicaRole::Leader);
    run.keeper.rules.envelopes = vec![Rsa, Age];
    run.step(surveyed(Depth::Receipts, KeyRecord::default(), true));
    for (kind, number) in [(Rsa, 0), (Age, AGE)] {
        assert_eq!(run.step(Event::Read(Ok(Found::Nothing))), Action::MakeKey(kind));
        run.step(Event::KeyMade(Some(key(number))));
    }
    let Action::Write(first) = run.step(Event::Read(Ok(Found::Nothing))) else { panic!() };
    run.step(Event::Written(Some(found(first))));
    assert_eq!(run.keeper.view().unwrap().record.offers(), [id(0), id(AGE)]);
}
