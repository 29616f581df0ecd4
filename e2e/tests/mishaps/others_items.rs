//! What another party put in a Secret survives all that we do to it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tenantseal_e2e::*;

use crate::team::*;

const PATCH: &str = "sealedsecrets.bitnami.com/patch";

/// Their Secret as they apply it, and our object that adds to it.
fn patched(s: &Scenario, team: &Team) -> (Value, Sealed) {
    let mut theirs = secret(&team.dev, "db", &[("theirs", "x")]);
    theirs["metadata"]["annotations"] = json!({PATCH: "true"});
    team.lead.apply(&theirs);
    (theirs, team.seal(s, "db").deploy(s))
}

fn assert_stays_theirs(s: &Scenario, team: &Team, db: &Sealed) {
    eventually("both items and no owner", || {
        let secret = s.secret(&db.object);
        values_of(&secret).len() == 2 && secret["metadata"]["ownerReferences"].is_null()
    });
    db.assert_opens(s);
    let witness = team.seal(s, "witness").deploy(s);

    team.lead.delete(&db.object);
    team.lead.delete(&witness.object);

    eventually("the garbage collector", || s.find_secret(&witness.object).is_none());
    assert_eq!(values_of(&s.find_secret(&db.object).expect("their Secret stays"))["theirs"], b"x");
}

#[test]
fn a_patched_secret_that_its_owner_deletes_and_applies_again_stays_theirs() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let _controller = team.tenant.start();
    let (theirs, db) = patched(&s, &team);

    team.lead.delete(&theirs);
    eventually("the controller to notice", || {
        condition(&team.lead.refresh(&db.object), "Synced")["reason"] == "Contested"
            || s.find_secret(&theirs).is_some()
    });
    team.lead.apply(&theirs);

    assert_stays_theirs(&s, &team, &db);
}

#[test]
fn a_patched_secret_that_we_had_to_make_again_has_no_owner() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let _controller = team.tenant.start();
    let (theirs, db) = patched(&s, &team);

    team.lead.delete(&theirs);

    let metadata = &s.secret(&theirs)["metadata"];
    assert_eq!(metadata["ownerReferences"], Value::Null);
    assert_eq!(metadata["annotations"][PATCH], "true");
    team.lead.apply(&theirs);
    assert_stays_theirs(&s, &team, &db);
}

#[test]
fn a_patched_secret_that_went_while_no_controller_ran_becomes_theirs_again() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let controller = team.tenant.start();
    let (theirs, db) = patched(&s, &team);
    controller.stop();
    team.lead.delete(&theirs);
    let _controller = team.tenant.start();
    db.assert_opens(&s);

    team.lead.apply(&theirs);

    assert_stays_theirs(&s, &team, &db);
}

/// Deploys a Secret to which others add. Returns the object that will replace it, and how many of
/// its creates the webhook has yet to fail.
fn replace_with_failures(
    s: &Scenario,
    team: &Team,
    failures: usize,
) -> (Sealed, Arc<AtomicUsize>, Webhook) {
    let old = team.seal(s, "db").deploy(s);
    let marks = json!({"labels": {"theirs": "x"}, "annotations": {"theirs": "x"}});
    let theirs =
        json!({"metadata": marks, "stringData": {"theirs": s.marked("theirs")}, "immutable": true});
    team.lead.patch(&s.secret(&old.object), &theirs);
    let failures_left = Arc::new(AtomicUsize::new(failures));
    let left = failures_left.clone();
    let webhook = Webhook::start(s.plane(), &[&team.dev], move |admission| {
        let is_the_create = name_of(&admission.secret) == "db"
            && admission.secret["metadata"]["uid"].is_null()
            && !admission.is_dry_run;
        let fails =
            is_the_create && left.fetch_update(SeqCst, SeqCst, |n| n.checked_sub(1)).is_ok();
        if fails { Verdict::Deny(500) } else { Verdict::Allow }
    });
    let mut new = team.seal(s, "db");
    new.object["metadata"]["annotations"][REPLACE] = "true".into();
    (new, failures_left, webhook)
}

fn assert_kept(s: &Scenario, team: &Team, before: &Value, new: &Sealed) {
    new.assert_opens(s);
    let after = s.secret(before);
    assert!(after["data"]["theirs"] == before["data"]["theirs"], "their item is gone");
    for marks in ["labels", "annotations"] {
        assert_eq!(after["metadata"][marks]["theirs"], "x");
    }
    eventually("the saved copy to go", || team.lead.list(Kind::SECRET, &team.dev).len() == 1);
}

#[test]
fn replacing_keeps_what_others_added_across_a_create_that_fails() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let _controller = team.tenant.start();
    let (new, failures_left, _webhook) = replace_with_failures(&s, &team, 1);
    let before = s.secret(&new.object);

    team.lead.apply(&new.object);

    assert_kept(&s, &team, &before, &new);
    assert_eq!(failures_left.load(SeqCst), 0);
}

#[test]
fn replacing_keeps_what_others_added_across_a_crash() {
    let s = Scenario::new();
    let team = Team::new(&s);
    // So that the successor need not wait for the Lease to run out.
    let start = || team.tenant.start_with(&["--leader-elect=false"]);
    let controller = start();
    let (new, failures_left, _webhook) = replace_with_failures(&s, &team, usize::MAX);
    let before = s.secret(&new.object);
    wait_failure(&s, &team.lead.apply(&new.object), "ApiError");
    assert!(s.find_secret(&before).is_none());

    drop(controller);
    failures_left.store(0, SeqCst);
    let _successor = start();

    assert_kept(&s, &team, &before, &new);
}
