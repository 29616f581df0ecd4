use super::*;
use crate::controller::client::{Cause, Kind};
use crate::keyring::examples::{id, keyring};

fn namespace(name: &str) -> Namespace {
    name.parse().unwrap()
}

fn holder(home: &str) -> Holder {
    Holder::new(&"red".parse().unwrap(), &namespace(home))
}

fn stored(uid: &str, holder: Holder, keys: KeyRecord) -> Stored {
    let published = Published { holder, keys, ..Published::default() };
    Stored { uid: uid.into(), published, needs_rewrite: false, is_immutable: false }
}

fn seen(uid: &str, holder: Holder) -> Event {
    Event::Seen(Ok(Some(stored(uid, holder, KeyRecord::default()))))
}

fn error(cause: Cause) -> ApiError {
    ApiError { verb: "update", collection: Kind::ConfigMaps.within(&namespace("dev")), cause }
}

struct Run {
    claimant: Claimant,
    history: KeyHistory,
    keys: KeyRecord,
    now: Instant,
}

impl Run {
    fn new() -> Self {
        let (mut history, keyring) = (KeyHistory::new(&namespace("ours")), keyring(&[0], &[]));
        history.absorb_keyring(&keyring);
        let keys = history.record(&keyring, &keyring, keyring.sealing_keys());
        Self { claimant: Claimant::new(namespace("dev")), history, keys, now: Instant::now() }
    }

    fn step(&mut self, event: Event) -> Action {
        let published = self.ours("").published;
        self.claimant.step(event, Wanted { published, history: Some(&self.history) }, self.now)
    }

    fn ours(&self, uid: &str) -> Stored {
        stored(uid, holder("ours"), self.keys.clone())
    }
}

#[test]
fn whose_a_claim_is() {
    let (theirs, free) = (|uid| seen(uid, holder("theirs")), |uid| seen(uid, Holder::default()));
    let won = |uid| Event::Written(Ok(Run::new().ours(uid)));
    let (absent, failed) = (|| Event::Seen(Ok(None)), |cause| Event::Written(Err(error(cause))));
    let blind = || Event::Seen(Err(error(Cause::TimedOut)));
    let (taken, timed_out) =
        (ClaimState::Taken(holder("theirs")), ClaimState::Failed(error(Cause::TimedOut)));
    // The events, each five seconds after the last; then the state, and whether it writes.
    let cases = [
        ("nobody's", vec![absent()], ClaimState::Pending, true),
        ("the chart's", vec![free("1")], ClaimState::Pending, true),
        ("won", vec![absent(), won("1")], ClaimState::Held, false),
        (
            "a race is lost",
            vec![absent(), failed(Cause::Conflict), theirs("1")],
            taken.clone(),
            false,
        ),
        ("ours from before", vec![seen("1", holder("ours"))], ClaimState::Held, true),
        (
            "ours, and stale",
            vec![seen("1", holder("ours")), failed(Cause::TimedOut)],
            ClaimState::Held,
            false,
        ),
        ("edited while ours", vec![absent(), won("1"), theirs("1")], ClaimState::Held, true),
        ("made anew by a rival", vec![absent(), won("1"), theirs("2")], taken.clone(), false),
        ("edited while theirs", vec![theirs("1"), seen("1", holder("ours"))], taken.clone(), false),
        ("emptied while theirs", vec![theirs("1"), free("1")], taken.clone(), false),
        ("theirs, just deleted", vec![theirs("1"), absent()], taken.clone(), false),
        ("theirs, long deleted", vec![theirs("1"), absent(), Event::Woke], taken.clone(), true),
        ("theirs, out of sight", vec![theirs("1"), blind(), Event::Woke], taken, false),
        ("ours, out of sight", vec![absent(), won("1"), blind()], timed_out.clone(), false),
        ("cannot be made", vec![absent(), failed(Cause::TimedOut)], timed_out, false),
    ];
    for (story, events, state, writes) in cases {
        let mut run = Run::new();
        let last = events.into_iter().fold(None, |_, event| {
            run.now += Duration::from_secs(5);
            Some(run.step(event))
        });
        assert_eq!(
            (run.claimant.state, matches!(last, Some(Action::Write(_)))),
            (state, writes),
            "{story}"
        );
    }
}

#[test]
fn a_record_that_says_more_is_overwritten_only_once_the_keeper_knows_it() {
    let mut run = Run::new();
    let more = KeyRecord { retired: [id(1)].into(), ..run.keys.clone() };
    let found = Event::Seen(Ok(Some(stored("1", holder("ours"), more.clone()))));
    assert_eq!(run.step(found), Action::TellKeeper(more.clone()));
    assert_eq!(run.step(Event::Woke), Action::Wait(None));

    // A keeper that is blind withdraws its certificate, and takes nothing in.
    run.keys = run.keys.without_offers();
    assert!(matches!(run.step(Event::Woke), Action::Write(it) if it.keys == more.without_offers()));

    run.history.absorb(&namespace("dev"), &more);
    run.keys = run.history.record(
        &keyring(&[0, 2], &[]),
        &keyring(&[0, 2], &[]),
        keyring(&[0, 2], &[]).sealing_keys(),
    );
    assert!(matches!(run.step(Event::Woke), Action::Write(it) if it.keys == run.keys));
}

#[test]
fn an_immutable_claim_of_ours_is_held_and_not_written_to() {
    let mut run = Run::new();
    let frozen = Stored { is_immutable: true, ..stored("1", holder("ours"), KeyRecord::default()) };
    assert_eq!(run.step(Event::Seen(Ok(Some(frozen)))), Action::Wait(None));
    assert_eq!(
        (run.claimant.state, run.claimant.staleness),
        (ClaimState::Held, Some(Staleness::Immutable))
    );
}

#[test]
fn a_fight_slows_down_but_a_deleted_claim_is_back_before_a_loser_takes_it() {
    let mut run = Run::new();
    let (end, mut writes) = (run.now + Duration::from_secs(60), 0);
    while run.now < end {
        match run.step(Event::Seen(Ok(None))) {
            Action::Wait(time) => {
                assert!(time.unwrap() < run.now + HOLDERS_HEAD_START);
                run.now = time.unwrap();
            }
            _ => (writes, _) = (writes + 1, run.step(Event::Written(Ok(run.ours("1"))))),
        }
    }
    assert!((30..50).contains(&writes), "{writes}");
}
