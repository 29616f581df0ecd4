//! Admission webhooks that change Secrets, refuse them, or never answer.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use tenantseal_e2e::*;

use crate::team::*;

#[test]
fn an_item_that_a_webhook_changes_or_drops_is_named_and_not_fought_over() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let _controller = team.tenant.start();
    let webhook =
        Webhook::start(s.plane(), &[&team.dev], |admission| match name_of(&admission.secret) {
            "changed" => Verdict::Change("password"),
            _ => Verdict::Remove("password"),
        });
    let objects = ["changed", "dropped"].map(|name| {
        Sealed::by(&s, &team.dev, name, |plain| {
            let mut plain = plain.clone();
            plain["data"]["untouched"] = "eA==".into();
            team.tenant.seal(&plain, &[])
        })
    });
    let audit = team.tenant.audit().since_now();

    for Sealed { object, .. } in &objects {
        let message = wait_failure(&s, &team.lead.apply(object), "SecretAltered");
        assert!(message.contains("password") && !message.contains("untouched"), "{message}");
        assert_eq!(condition(&team.lead.refresh(object), "Stalled")["status"], "True");
    }
    stays("few writes", A_WHILE, || secret_writes(&audit).len() <= 3 * objects.len());
    team.lead.cli(&["status"]).fails().prints("SecretAltered");

    drop(webhook);
    objects.iter().for_each(|object| object.assert_opens(&s));
}

fn change_unless_rehearsed(admission: &Admission) -> Verdict {
    if admission.is_dry_run { Verdict::Allow } else { Verdict::Change("password") }
}

/// How often the Secret is deleted, when its replacement meets this webhook.
fn deletions_under(judge: fn(&Admission) -> Verdict) -> usize {
    let s = Scenario::new();
    let team = Team::new(&s);
    let _controller = team.tenant.start();
    let immutable = || {
        let mut db = team.seal(&s, "db");
        db.object["metadata"]["annotations"][REPLACE] = "true".into();
        db.object["spec"]["template"]["immutable"] = true.into();
        db
    };
    immutable().deploy(&s);
    let _webhook = Webhook::start(s.plane(), &[&team.dev], judge);
    let audit = team.tenant.audit().since_now();

    let message = wait_failure(&s, &team.lead.apply(&immutable().object), "SecretAltered");

    assert_contains(&message, "password");
    let writes = secret_writes(&audit).len();
    stays("few more writes", A_WHILE, || secret_writes(&audit).len() <= writes + 3);
    audit.matching(|request| request.verb == "delete" && request.name == "db").len()
}

#[test]
fn a_secret_is_not_replaced_by_one_that_a_dry_run_shows_to_be_changed() {
    assert_eq!(deletions_under(|_| Verdict::Change("password")), 0);
}

#[test]
fn a_secret_is_replaced_only_once_if_the_dry_run_hides_the_change() {
    assert_eq!(deletions_under(change_unless_rehearsed), 1);
}

#[test]
fn a_denied_repair_is_reported_and_tried_again_with_backoff() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let _controller = team.tenant.start();
    let db = team.seal(&s, "db").deploy(&s);
    let webhook = Webhook::start(s.plane(), &[&team.dev], |_| Verdict::Deny(403));
    let audit = team.tenant.audit().since_now();

    s.admin().patch(&s.secret(&db.object), &json!({"stringData": {"password": "drift"}}));

    wait_failure(&s, &db.object, "ApiError");
    stays("few tries", A_WHILE, || secret_writes(&audit).len() <= 12);
    drop(webhook);
    db.assert_opens(&s);
}

#[test]
fn webhooks_that_hang_in_twelve_namespaces_do_not_hold_up_the_thirteenth() {
    const OBJECTS_IN_EACH: usize = 8;
    let s = Scenario::new();
    let shorts: Vec<String> = (0..12).map(|number| format!("stuck{number}")).collect();
    let shorts: Vec<&str> = shorts.iter().map(String::as_str).collect();
    let mut red = s.tenant("red", &[&shorts[..], &["healthy"]].concat());
    red.args.push("--log-level=debug".into());
    let stuck: Vec<&str> = shorts.iter().map(|short| red.ns(short)).collect();
    let controller = red.start();
    let healthy = Sealed::new(&s, &red, red.ns("healthy"), "db");
    let anywhere = red.seal(&secret("any", "db", &[("a", "b")]), &["--scope=cluster-wide"]);
    red.namespaces.iter().for_each(|namespace| wait_state(&controller, namespace, "serving"));
    let (gate, reached) = (Gate::default(), Arc::new(Mutex::new(BTreeSet::new())));
    let hanging = gate.close();
    let _webhook = Webhook::start(s.plane(), &stuck, {
        let reached = reached.clone();
        move |admission| {
            reached.lock().unwrap().insert(admission.namespace.clone());
            gate.pass();
            Verdict::Allow
        }
    });
    let create_in_each = |number: usize| {
        let copies = stuck.iter().map(|namespace| {
            let mut copy = anywhere.clone();
            copy["metadata"]["namespace"] = (*namespace).into();
            copy["metadata"]["name"] = format!("db-{number}").into();
            copy
        });
        s.admin().create_all(&copies.collect::<Vec<_>>())
    };
    let audit = red.audit().since_now();
    let mut waiting = create_in_each(0);
    eventually("a request to hang in each", || reached.lock().unwrap().len() == stuck.len());
    waiting.extend((1..OBJECTS_IN_EACH).flat_map(create_in_each));
    wait_metric(&controller, "tenantseal_queue_depth", &[], waiting.len() as f64);

    healthy.deploy(&s);

    // A request is logged when it ends.
    let mut ended = secret_writes(&audit);
    ended.retain(|write| stuck.contains(&write.namespace.as_str()));
    assert!(ended.is_empty(), "it waited until {} hanging requests had timed out", ended.len());
    drop(hanging);
    waiting.iter().for_each(|object| drop(s.wait_synced(object)));
}

#[test]
fn an_item_can_be_withdrawn_from_a_replacement_that_a_webhook_changed() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let _controller = team.tenant.start();
    let immutable = |items: &[&str]| {
        let items: Vec<_> = items.iter().map(|item| (*item, s.marked(item))).collect();
        let mut sealed = team.tenant.seal(&secret(&team.dev, "db", &items), &[]);
        sealed["metadata"]["annotations"][REPLACE] = "true".into();
        sealed["spec"]["template"]["immutable"] = true.into();
        team.lead.apply(&sealed)
    };
    s.wait_synced(&immutable(&["password"]));
    let webhook = Webhook::start(s.plane(), &[&team.dev], change_unless_rehearsed);
    wait_failure(&s, &immutable(&["password", "token"]), "SecretAltered");
    drop(webhook);

    let live = s.wait_synced(&immutable(&["password"]));

    assert_eq!(s.values(&live).into_keys().collect::<Vec<_>>(), ["password"]);
}

#[test]
fn an_object_is_not_called_synced_while_its_repair_hangs() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let _controller = team.tenant.start();
    let db = team.seal(&s, "db").deploy(&s);
    let gate = Gate::default();
    let hanging = gate.close();
    let _webhook = Webhook::start(s.plane(), &[&team.dev], move |_| {
        gate.pass();
        Verdict::Allow
    });

    s.admin().delete(&s.secret(&db.object));

    assert_contains(&wait_failure(&s, &db.object, "ApiError"), "has not yet taken its repair");
    drop(hanging);
    db.assert_opens(&s);
}
