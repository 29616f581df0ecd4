//! The keyring is deleted, rolled back or late, and no value is lost.

use std::time::Duration;

use tenantseal_e2e::*;

use crate::team::{NOTHING, Team, inventory};

#[test]
fn an_object_applied_before_its_key_opens_once_the_key_is_imported() {
    let s = Scenario::new();
    let team = Team::install(&s, &[]);
    let _controller = team.tenant.start();
    let password = s.marked("password");
    let seal = s.cli(&["seal", "--cert", &s.key().cert_file, "--controller-id", &team.tenant.id]);
    let sealed = seal
        .stdin(secret(&team.dev, "db", &[("password", &password)]).to_string())
        .succeeds()
        .document();
    s.wait_reason(&team.lead.apply(&sealed), "NoMatchingKey");
    let certificate = team.tenant.published(&team.tenant.home)["data"]["cert.pem"].clone();
    let import = || team.lead.cli(&["keys", "import", "-f", &s.key().key_file]).succeeds();

    import().prints(" imported");

    s.wait_synced(&sealed);
    assert_eq!(s.value(&sealed, "password"), password);
    assert_eq!(team.tenant.published(&team.tenant.home)["data"]["cert.pem"], certificate);
    let keyring = team.tenant.keyring();
    import().prints(" unchanged");
    assert!(team.tenant.keyring() == keyring);
}

#[test]
fn every_value_opens_after_the_keyring_is_deleted_or_rolled_back() {
    let s = Scenario::new();
    let team = Team::install(&s, &[]);
    let mut controller = team.tenant.start();
    let old = team.deploy(&s, &team.dev, "old");
    let mut older_backup = team.tenant.keyring();
    older_backup["metadata"] =
        json!({"namespace": team.tenant.home, "name": name_of(&older_backup)});
    team.renew();
    let new = team.deploy(&s, &team.prod, "new");
    let whole = team.tenant.keyring()["data"].clone();

    let delete = || team.lead.delete(&older_backup);
    let roll_back = || drop(team.lead.replace(&older_backup));
    for mishap in [&delete as &dyn Fn(), &roll_back] {
        mishap();
        eventually("the keyring to be whole again", || team.tenant.keyring()["data"] == whole);
        // A new process knows only what was written back.
        controller.stop();
        controller = team.tenant.start();
        old.assert_opens_afresh(&s);
        new.assert_opens_afresh(&s);
    }
}

/// Deletes the keyring while nothing runs, and returns a controller that has noticed.
fn lose_keyring(team: &Team, controller: Controller) -> Controller {
    controller.stop();
    let keyring = team.tenant.keyring();
    team.lead.delete(&keyring);
    let controller = team.tenant.spawn(&[]);
    controller.wait_for_log("keys import");
    stays("no fresh keyring", Duration::from_secs(2), || {
        team.lead.find(Kind::SECRET, &team.tenant.home, name_of(&keyring)).is_none()
    });
    controller
}

#[test]
fn a_keyring_that_vanished_while_nothing_ran_waits_for_its_backup() {
    let s = Scenario::new();
    let team = Team::install(&s, &[]);
    let controller = team.tenant.start();
    let db = team.deploy(&s, &team.dev, "db");
    let key = team.published_keys();
    team.lead.cli(&["keys", "export", "--file", "backup.yaml"]).succeeds();

    let controller = lose_keyring(&team, controller);
    team.lead.cli(&["doctor"]).fails().prints(&format!("{key} was published, and is now lost"));
    assert_eq!(s.value(&db.object, "password"), db.password);

    team.lead.cli(&["keys", "import", "-f", "backup.yaml"]).succeeds();
    controller.wait_ready();
    db.assert_opens_afresh(&s);
    assert_eq!(team.keys(), json!([[key, "sealing", 1]]));
}

#[test]
fn with_no_backup_a_fresh_keyring_starts_when_asked_and_the_lost_key_is_given_up() {
    let s = Scenario::new();
    let team = Team::install(&s, &[]);
    let controller = team.tenant.start();
    let lost = team.published_keys();
    let _controller = lose_keyring(&team, controller);

    let fresh = team.renew();
    assert_eq!(team.keys(), json!([[fresh, "sealing", 0], [lost, "lost", 0]]));
    team.deploy(&s, &team.dev, "db");
    team.lead.cli(&["keys", "export", "-f", "backup.yaml"]).succeeds();
    let check = || team.lead.cli(&["keys", "import", "--check", "-f", "backup.yaml"]);
    check().fails().prints(&format!("{lost} missing")).prints(&format!("{fresh} covered"));

    team.lead.cli(&["keys", "retire", &lost]).succeeds();
    check().succeeds();
    assert_eq!(team.keys(), json!([[fresh, "sealing", 1], [lost, "retired", 0]]));
}

#[test]
fn a_retired_key_that_a_rollback_brings_back_is_kept_and_does_not_seal() {
    let s = Scenario::new();
    let team = Team::install(&s, &["--", "--key-size=2048"]);
    let Team { tenant, lead, dev, .. } = &team;
    let controller = tenant.start();
    let (leaked, older) = (team.published_keys(), tenant.keyring()["data"].clone());
    let retire = || lead.cli(&["keys", "retire", &leaked]).succeeds();
    retire();
    for namespace in [&tenant.home, dev] {
        eventually_eq("the retirement to be published", leaked.as_str(), || {
            text(&tenant.published(namespace)["data"]["retired"]).trim().to_owned()
        });
    }
    controller.stop();
    let mut keyring = tenant.keyring();
    keyring["data"] = older.clone();
    lead.replace(&keyring);

    let controller = tenant.spawn(&[]);

    assert!(controller.wait_for_log("retired keys are back").contains(&leaked));
    eventually("the certificate to be withdrawn", || {
        lead.get(Kind::CONFIG_MAP, dev, &tenant.name())["data"]["cert.pem"].is_null()
    });
    assert_eq!(controller.get("/v1/cert.pem").status, 503);
    lead.cli(&["doctor"]).fails().prints(&format!("{leaked} was retired, and is back"));
    assert!(tenant.keyring()["data"] == older);

    retire();
    controller.wait_ready();
    team.deploy(&s, dev, "db");
}

#[test]
fn imported_keys_do_not_start_a_keyring_in_place_of_a_lost_one() {
    let s = Scenario::new();
    let team = Team::install(&s, &["--import-keys"]);
    team.lead.create(&s.key().bitnami_secret(&team.tenant.home, "theirs"));
    let controller = team.tenant.start();
    team.published_keys();

    let _controller = lose_keyring(&team, controller);

    let fresh = team.renew();
    eventually("the import to go on", || team.published_keys().lines().count() > 1);
    assert_eq!(team.keys()[0], json!([fresh, "sealing", 0]));
}

#[test]
fn install_starts_no_keyring_where_one_was_lost_with_homes_record_of_it() {
    let s = Scenario::new();
    let team = Team::install(&s, &[]);
    let Team { tenant, lead, dev, prod, spare } = &team;
    let install = |watched: &str| {
        lead.cli(&["install", "--image", IMAGE, "--controller-id", &tenant.id])
            .args(&["--watch-namespaces", watched])
    };
    let controller = tenant.start();
    team.deploy(&s, dev, "db");
    lead.apply(&team.seal(&s, spare, "never-opened").object);
    tenant.published(prod);
    controller.stop();
    lead.cli(&["keys", "export", "-f", "backup.yaml"]).succeeds();
    let keyring = tenant.keyring();
    lead.delete(&keyring);
    lead.delete(&tenant.published(&tenant.home));
    install(prod).fails().says(&format!("{dev}/{} lists keys", tenant.name()));

    lead.cli(&["uninstall"]).succeeds();
    install(dev).fails().says(&format!("{dev}/db was unsealed")).says("keys import");
    assert_eq!(inventory(&s, &[&tenant.home, dev, prod]), NOTHING);
    install(spare).succeeds();

    lead.cli(&["keys", "import", "--keyring", name_of(&keyring), "-f", "backup.yaml"]).succeeds();
    install(dev).succeeds();
}
