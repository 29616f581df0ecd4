use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::tally::{Reporter, Step, Tally};
use super::target::Verdict;
use super::*;
use crate::api::{CopyReason, Namespace, Reason, SealedSecret, SecretVersion, annotation};
use crate::controller::policy::Policy;
use crate::controller::reconcile::{
    CopyDone, CopyWork, Effect, Failure, Memo, Outcome, Seen, Source,
};
use crate::controller::worker::exchange::{Fate, Members, Sources, Standing, Standings};
use crate::controller::worker::gate::State;
use crate::instance::{Flags, Membership, Settings};
use crate::sealing::stamp_of;

fn ns(name: &str) -> Namespace {
    name.parse().unwrap()
}

/// Secret `pull` in namespace `from`, sealed for `scope` or, with none, for the tenant.
fn source(from: &str, copy_to: &str, scope: Option<&str>) -> Source {
    let mut annotations = json!({annotation::COPY_TO: copy_to});
    annotations[scope.map_or(annotation::CLUSTER_WIDE, |_| annotation::NAMESPACES)] =
        scope.unwrap_or("true").into();
    let metadata = json!({"namespace": from, "name": "pull", "annotations": annotations});
    let sealed: SealedSecret =
        serde_json::from_value(json!({"metadata": metadata, "spec": {}})).unwrap();
    Source {
        namespace: ns(from),
        inputs: from.to_owned(),
        stamp: stamp_of(&sealed),
        sealed: Arc::new(sealed),
        is_open: true,
        original: Default::default(),
        tags: BTreeSet::new(),
        sighting: None,
    }
}

fn for_all(from: &str) -> Source {
    source(from, "*", Some("*"))
}

fn version(number: u32) -> Seen {
    Seen::At(SecretVersion { uid: "s".into(), resource_version: number.to_string() })
}

/// The joined namespace `pr`, which sees these sources, and that `prod` has no other.
fn target(sources: Vec<Source>, marked: Option<&str>) -> Target {
    let flags = Flags::read(["--join-from=ci", "--join-namespaces=*"], |_| None).unwrap();
    let settings = Settings::new(flags, &ns("home"));
    let policy = Policy::of(&settings).for_joined(&settings.join_rules().unwrap());
    let mut target = Target::new(settings.id, ns("pr"), Arc::new(policy));
    let mut seen = Sources::from([(ns("prod"), BTreeMap::new())]);
    for source in sources {
        seen.entry(source.namespace.clone()).or_default().insert("pull".into(), Arc::new(source));
    }
    target.take_sources(Arc::new(seen));
    target.mark("pull", marked.map(ns));
    target
}

fn examine(target: &mut Target, secret: Seen, is_overridden: bool, now: Instant) -> Verdict {
    target.examine(
        "pull",
        &Surroundings { secret, is_overridden, live_keys: &BTreeSet::new() },
        now,
    )
}

fn told(verdict: &Verdict) -> String {
    let work = verdict.job.iter().map(|job| match &job.work {
        CopyWork::Write(source, _) => format!("write from {}", source.namespace),
        CopyWork::Remove(_) => "remove".to_owned(),
    });
    let standings = verdict.standings.iter().map(|it| format!("{}: {:?}", it.inputs, it.fate));
    work.chain(standings).collect::<Vec<_>>().join("; ")
}

#[test]
fn what_becomes_of_a_name_in_a_target() {
    let closed = |source| Source { is_open: false, ..source };
    let (narrow, prod) = (|| source("prod", "*", Some("prod")), Some("prod"));
    // The sources, whose copy is there, whether a SealedSecret is, and what follows.
    let cases = [
        (vec![for_all("prod")], None, false, "write from prod"),
        (vec![for_all("prod")], None, true, "prod: Overridden"),
        (vec![for_all("prod")], prod, true, ""),
        (vec![closed(for_all("prod"))], prod, false, ""),
        (vec![], prod, false, "remove"),
        (vec![], prod, true, "remove"),
        (vec![], Some("unseen"), false, ""),
        (vec![closed(source("prod", "dev", Some("*")))], prod, false, "remove"),
        (vec![source("prod", "a;b", Some("*"))], prod, false, ""),
        (vec![narrow()], prod, false, "remove; prod: Failed(ScopeMismatch)"),
        (vec![closed(narrow())], prod, false, ""),
        (vec![source("prod", "*", None)], None, false, "prod: Failed(Refused)"),
        (vec![for_all("dev"), for_all("prod")], None, false, "write from dev; prod: OtherSource"),
        (vec![for_all("dev"), for_all("prod")], prod, false, "write from prod; dev: OtherSource"),
        (vec![for_all("dev")], Some("unseen"), false, "dev: OtherSource"),
        (vec![for_all("dev")], prod, false, "remove"),
    ];
    for (index, (sources, marked, is_overridden, expected)) in cases.into_iter().enumerate() {
        let secret = marked.map_or(Seen::Absent, |_| version(1));
        let verdict = examine(&mut target(sources, marked), secret, is_overridden, Instant::now());
        assert_eq!(told(&verdict), expected, "case {index}");
    }
}

#[test]
fn a_receipt_spares_the_work_for_one_version_of_one_copy() {
    let (mut first, now) = (target(vec![for_all("prod")], None), Instant::now());
    let job = examine(&mut first, Seen::Absent, false, now).job.unwrap();
    let receipt = crate::api::Receipt {
        inputs: String::new(),
        stamp: None,
        secret: version(1).version().unwrap(),
        keys: Vec::new(),
    };
    let memo = Some(Memo {
        outcome: Outcome::Unsealed(receipt),
        keys: Vec::new(),
        secret: Some(version(1)),
    });
    first.finish(
        CopyDone { job, memo, is_retried: false, effect: Effect::WroteSecret, secret: None },
        now,
    );
    let Fate::Copied(tag) = examine(&mut first, version(1), false, now).standings.remove(0).fate
    else {
        panic!("it is not copied");
    };
    for (inputs, secret, needs_work) in
        [("prod", 1, false), ("prod", 2, true), ("resealed", 1, true)]
    {
        let receipted =
            Source { tags: [tag.clone()].into(), inputs: inputs.into(), ..for_all("prod") };
        let verdict =
            examine(&mut target(vec![receipted], Some("prod")), version(secret), false, now);
        assert_eq!(verdict.job.is_some(), needs_work, "{inputs} {secret}");
    }
}

#[test]
fn a_write_or_a_removal_that_keeps_failing_slows_down() {
    for sources in [vec![for_all("prod")], vec![]] {
        let (mut target, mut now, mut tries) = (target(sources, Some("prod")), Instant::now(), 0);
        let end = now + Duration::from_secs(60);
        while now < end {
            let verdict = examine(&mut target, version(1), false, now);
            now = verdict.wake_at.unwrap_or(now);
            if let Some(job) = verdict.job {
                tries += 1;
                let memo = Some(Memo {
                    outcome: Outcome::Failed(Failure::Contested),
                    keys: Vec::new(),
                    secret: None,
                });
                target.finish(
                    CopyDone { job, memo, is_retried: true, effect: Effect::None, secret: None },
                    now,
                );
            }
        }
        assert!((10..13).contains(&tries), "{tries}");
    }
}

fn tally(source: &Source, targets: &[(&str, Membership, State, Option<Fate>)]) -> Tally {
    let (mut members, mut standings) =
        (Members { is_complete: true, ..Members::default() }, Standings::new());
    for (name, membership, state, fate) in targets {
        members.all.insert(ns(name), (*membership, *state));
        let standing = fate.clone().map(|fate| Standing { inputs: source.inputs.clone(), fate });
        standings.insert(ns(name), [("pull".into(), Vec::from_iter(standing))].into());
    }
    Tally::of(source, &members, &standings)
}

#[test]
fn the_gravest_failure_gives_the_reason_and_a_preview_is_never_grave() {
    use {CopyReason::*, Membership::*, State::*};
    let (copied, failed) =
        (|| Some(Fate::Copied("tag".into())), |reason| Some(Fate::Failed(reason)));
    let cases = [
        (Listed, Serving, copied(), Copied, "copies: 1"),
        (Listed, Serving, Some(Fate::Overridden), Copied, "copies: 0; a SealedSecret wins in a"),
        (
            Listed,
            Serving,
            failed(Reason::NotManaged),
            CopyFailed,
            "copies: 0; failed in a (NotManaged)",
        ),
        (
            Joined,
            Serving,
            failed(Reason::NotManaged),
            JoinedCopyFailed,
            "copies: 0; failed in a (NotManaged)",
        ),
        (
            Listed,
            Serving,
            failed(Reason::ApiError),
            CopyPending,
            "copies: 0; failed in a (ApiError)",
        ),
        (Listed, Serving, None, CopyPending, "copies: 0; failed in a (Pending)"),
        (Listed, Unreachable, copied(), CopyPending, "copies: 0; failed in a (NotServed)"),
    ];
    for (membership, state, fate, reason, message) in cases {
        let report = tally(
            &for_all("prod"),
            &[("a", membership, state, fate), ("prod", Listed, Serving, None)],
        )
        .report();
        assert_eq!((report.reason, report.message.as_str()), (reason, message));
    }
}

#[test]
fn a_report_waits_a_little_for_copies_under_way_and_longer_after_a_restart() {
    let seconds_until_report = |source: &Source, state| {
        let (mut reporter, start) = (Reporter::new(source), Instant::now());
        let slow = tally(source, &[("a", Membership::Joined, state, None)]);
        let Step::Wait(Some(time)) = reporter.step(&slow, start) else { panic!("it did not wait") };
        assert!(matches!(reporter.step(&slow, time), Step::Report(_)));
        assert!(matches!(reporter.step(&slow, time), Step::Wait(None)));
        (time - start).as_secs()
    };
    let receipted = Source { tags: ["tag".into()].into(), ..for_all("prod") };
    assert_eq!(seconds_until_report(&for_all("prod"), State::Starting), 5);
    assert_eq!(seconds_until_report(&receipted, State::Serving), 5);
    assert_eq!(seconds_until_report(&receipted, State::Starting), 60);
}
