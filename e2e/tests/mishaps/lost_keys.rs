//! Home forgets a key or a retirement, and a served namespace remembers.

use std::time::UNIX_EPOCH;

use tenantseal_e2e::*;

use crate::team::*;

/// What a team has after it has backed up its only key and then retired it.
struct Retirement {
    leaked: String,
    successor: String,
    /// Home as it was before.
    older: [Value; 2],
    /// Sealed with the successor.
    db: Sealed,
    /// Sealed with the leaked key, and not applied.
    stale: Sealed,
}

/// Exports `older.yaml` before the retirement, and `newer.yaml` after it.
fn retire_and_stop(s: &Scenario, team: &Team) -> Retirement {
    let Team { tenant, lead, .. } = team;
    let controller = tenant.start();
    let leaked = team.first_key();
    let (older, stale) =
        ([tenant.keyring(), tenant.published(&tenant.home)], team.seal(s, "stale"));
    lead.cli(&["keys", "export", "-f", "older.yaml"]).succeeds();
    // An export dates a key in whole seconds, and the successor must still be the newer one.
    let second = || UNIX_EPOCH.elapsed().unwrap().as_secs();
    let of_first_key = second();
    eventually("the next second", || second() > of_first_key);
    let successor = team.renew();
    team.retire(&leaked).succeeds();
    team.wait_listed("retired", &leaked);
    lead.cli(&["keys", "export", "-f", "newer.yaml"]).succeeds();
    let db = team.seal(s, "db").deploy(s);
    controller.stop();
    Retirement { leaked, successor, older, db, stale }
}

fn assert_loud_until_mended(s: &Scenario, team: &Team, retirement: Retirement) {
    let Retirement { leaked, successor, db, stale, .. } = retirement;
    let Team { tenant, lead, dev } = team;
    // The second start has only what the first one wrote.
    let first = tenant.spawn(&[]);
    wait_state(&first, dev, "serving");
    assert_eq!(first.get("/v1/cert.pem").status, 503, "the retired key is offered");
    assert_contains(&first.wait_for_log("lost keys"), dev);
    team.wait_listed("lost", &successor);
    first.stop();
    let controller = tenant.spawn(&[]);

    assert_contains(&controller.wait_for_log("retired keys are back"), &leaked);
    wait_metric(&controller, "tenantseal_keyring_lost_keys", &[], 1.0);
    stale.deploy(s);
    team.wait_withdrawn(&controller);
    team.wait_listed("lost", &successor);
    team.wait_listed("retired", &leaked);
    lead.cli(&["doctor"]).fails().prints(&successor).prints(&leaked);
    assert_eq!(s.value(&db.object, "password"), db.password);

    lead.cli(&["keys", "import", "-f", "newer.yaml"]).succeeds();
    controller.wait_ready();
    db.assert_opens_afresh(s);
    let hint = &team.seal(s, "next").object["metadata"]["annotations"];
    assert_eq!(hint["tenantseal.dev/sealed-with"], successor);
}

#[test]
fn a_retired_key_does_not_seal_after_the_keyring_and_homes_record_are_both_rolled_back() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let retirement = retire_and_stop(&s, &team);

    retirement.older.iter().for_each(|backup| put_back(&s, backup));

    assert_loud_until_mended(&s, &team, retirement);
}

#[test]
fn a_retired_key_does_not_seal_after_home_is_lost_and_an_older_export_is_imported() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let Team { tenant, lead, dev } = &team;
    let retirement = retire_and_stop(&s, &team);
    let made_by_install = ["Deployment", "ConfigMap"].map(|kind| tenant.objects(kind).next());
    retirement
        .older
        .iter()
        .chain(made_by_install.into_iter().flatten())
        .for_each(|it| lead.delete(it));

    lead.cli(&["keys", "import", "--controller-id", &tenant.id, "-f", "older.yaml"]).succeeds();
    let install = lead.cli(&["install", "--image", IMAGE, "--controller-id", &tenant.id]);
    install.args(&["--watch-namespaces", dev]).succeeds();

    assert_loud_until_mended(&s, &team, retirement);
}

#[test]
fn an_older_key_does_not_seal_while_only_a_served_namespace_knows_of_its_successor() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let tenant = &team.tenant;
    let controller = tenant.start();
    team.first_key();
    let older = [tenant.keyring(), tenant.published(&tenant.home)];
    let successor = team.renew();
    controller.stop();
    older.iter().for_each(|backup| put_back(&s, backup));

    let controller = tenant.spawn(&[]);

    team.wait_listed("lost", &successor);
    team.wait_withdrawn(&controller);
    team.renew();
    controller.wait_ready();
    team.seal(&s, "db").deploy(&s);
}

#[track_caller]
fn assert_starts_no_keyring(s: &Scenario, tenant: &Tenant) {
    let secrets = || s.admin().list(Kind::SECRET, &tenant.home).len();
    let before = secrets();
    let controller = tenant.spawn(&[]);
    eventually("a refusal", || {
        assert_eq!(secrets(), before, "it made a fresh keyring");
        !controller.log_lines_with("keys import").is_empty()
    });
    stays("no fresh keyring", A_WHILE, || secrets() == before);
    assert_eq!(controller.get("/readyz").status, 503);
    controller.stop();
}

#[test]
fn no_fresh_keyring_starts_while_a_served_namespace_lists_keys() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let Team { tenant, lead, .. } = &team;
    let controller = tenant.start();
    let key = team.first_key();
    controller.stop();

    lead.delete(&tenant.keyring());
    lead.delete(&tenant.published(&tenant.home));

    assert_starts_no_keyring(&s, tenant);
    assert_contains(&team.record(&team.dev).to_string(), &key);
}

#[test]
fn no_fresh_keyring_starts_while_an_object_has_a_receipt() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let Team { tenant, lead, .. } = &team;
    let controller = tenant.start();
    team.first_key();
    let db = team.seal(&s, "db").deploy(&s);
    lead.cli(&["keys", "export", "-f", "backup.yaml"]).succeeds();
    controller.stop();

    lead.delete(&tenant.keyring());
    places(tenant).into_iter().for_each(|namespace| lead.delete(&tenant.published(namespace)));

    // The first start must not wipe out what stops the second.
    (0..2).for_each(|_| assert_starts_no_keyring(&s, tenant));
    lead.cli(&["keys", "import", "-f", "backup.yaml"]).succeeds();
    let _controller = tenant.start();
    db.assert_opens_afresh(&s);
}

#[test]
fn no_fresh_keyring_starts_when_the_keyrings_name_changes() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let Tenant { id, home, .. } = &team.tenant;
    let controller = team.tenant.start();
    team.first_key();
    controller.stop();

    let renamed = s.install(id, home, &[&team.dev], &["--keyring", "renamed"]);

    assert_starts_no_keyring(&s, &renamed);
    s.admin().delete(&s.admin().get(Kind::CONFIG_MAP, home, &renamed.name()));
    assert_starts_no_keyring(&s, &renamed);
}

#[test]
fn a_forged_record_erases_no_key_and_stops_no_unsealing() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let Team { tenant, lead, dev } = &team;
    let controller = tenant.start();
    let key = team.first_key();
    let (db, keyring) = (team.seal(&s, "db"), tenant.keyring());
    let invented = format!("SHA256:{}", "A".repeat(43));
    controller.stop();
    let forged = json!({"fingerprints": format!("{invented}\nno fingerprint\n"), "retired": key});
    s.user("edit", &[dev]).patch(&tenant.published(dev), &json!({"data": forged}));

    let controller = tenant.spawn(&[]);

    assert_contains(&controller.wait_for_log("lost keys"), dev);
    let db = db.deploy(&s);
    team.wait_withdrawn(&controller);
    assert!(tenant.keyring() == keyring);

    team.renew();
    controller.wait_ready();
    team.retire(&invented).succeeds();
    wait_metric(&controller, "tenantseal_keyring_lost_keys", &[], 0.0);
    db.assert_opens_afresh(&s);
    lead.cli(&["keys", "list"]).succeeds().prints(&key);
}

#[test]
fn a_receipt_outlasts_the_loss_of_its_key_as_the_last_trace_of_it() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let Team { tenant, lead, .. } = &team;
    let controller = tenant.start();
    team.first_key();
    let db = team.seal(&s, "db").deploy(&s);
    controller.stop();
    lead.delete(&tenant.keyring());
    let controller = tenant.spawn(&[]);
    wait_failure(&s, &db.object, "NoMatchingKey");
    controller.stop();

    // As when Helm gives up on the unready pod, uninstalls, and tries again.
    for namespace in places(tenant) {
        lead.delete(&lead.get(Kind::CONFIG_MAP, namespace, &tenant.name()));
    }

    assert_starts_no_keyring(&s, tenant);
}

#[test]
fn neither_way_out_of_an_undone_renewal_lets_the_older_key_seal_or_waits_for_a_delay() {
    for gives_it_up in [true, false] {
        let s = Scenario::new();
        let team =
            Team::of(&s, s.tenant_with("red", &["dev"], &["--", "--key-activation-delay=1h"]));
        let leaked = team.add_key();
        let older = team.tenant.keyring();
        let renew = ["keys", "renew", "--key-size=2048", "--key-activation-delay=0"];
        let successor = team.lead.cli(&renew).succeeds().stdout.trim().to_owned();
        let controller = team.tenant.start();
        team.wait_listed("fingerprints", &successor);
        controller.stop();
        put_back(&s, &older);

        if gives_it_up {
            team.retire(&successor).succeeds().says("seals from now on");
        } else {
            team.add_key();
        }

        let _controller = team.tenant.start();
        let keys = team.lead.cli(&["keys", "list", "-o", "json"]).succeeds().document();
        let state = keys.as_array().unwrap().iter().find(|key| key["fingerprint"] == leaked);
        assert_eq!(state.unwrap()["state"], "opening");
    }
}
