//! `keys retire` erases no key on knowledge that is stale or incomplete.

use tenantseal_e2e::*;

use crate::team::*;

/// An instance that has rights in `extra`, but does not have it on its list.
fn with_unlisted_namespace(s: &Scenario) -> (Team, String) {
    let mut team = Team::of(s, s.tenant("red", &["dev", "extra"]));
    let extra = team.tenant.ns("extra").to_owned();
    let list = team.tenant.objects("ConfigMap").next().unwrap();
    team.lead.patch(list, &json!({"data": {"namespaces": team.dev}}));
    team.tenant.namespaces.retain(|namespace| *namespace != extra);
    (team, extra)
}

/// Adds a key, applies an object that needs it, and adds another. No controller need run.
fn older_key_used_in(s: &Scenario, team: &Team, namespace: &str) -> String {
    let key = team.add_key();
    let certificate = s.write("older.pem", &values_of(&team.tenant.keyring())["tls.crt"]);
    let seal = s.cli(&["seal", "--cert", &certificate, "--controller-id", &team.tenant.id]);
    let plain = secret(namespace, "db", &[("password", s.marked("db"))]);
    team.lead.apply(&seal.stdin(plain.to_string()).succeeds().document());
    team.add_key();
    key
}

#[test]
fn a_namespace_that_only_a_variable_names_keeps_its_key() {
    let s = Scenario::new();
    let (team, extra) = with_unlisted_namespace(&s);
    let key = older_key_used_in(&s, &team, &extra);

    for name in ["SEALED_SECRETS_WATCH_NAMESPACES", "SEALED_SECRETS_ADDITIONAL_NAMESPACES"] {
        team.set_container(&json!({"env": [{"name": name, "value": extra}]}));
        team.retire(&key).fails().says(&format!("{extra}/db uses it"));
    }
}

#[test]
fn a_namespace_that_only_the_controller_knows_of_keeps_its_key() {
    let s = Scenario::new();
    let (team, extra) = with_unlisted_namespace(&s);
    let _controller = team.tenant.start_with(&[&format!("--watch-namespaces={extra}")]);
    let key = team.first_key();
    Sealed::new(&s, &team.tenant, &extra, "db").deploy(&s);
    team.renew();

    team.retire(&key).fails().says(&format!("{extra}/db uses it"));
}

#[test]
fn no_key_is_retired_while_a_setting_cannot_be_known() {
    let s = Scenario::new();
    let (team, extra) = with_unlisted_namespace(&s);
    let key = older_key_used_in(&s, &team, &extra);
    let keyring = team.tenant.keyring();
    let from_map = json!({"configMapKeyRef": {"name": "settings", "key": "namespaces"}});
    let variable = |name| json!([{"name": name, "valueFrom": from_map}]);

    for unknowable in [
        json!({"env": variable("SEALED_SECRETS_WATCH_NAMESPACES")}),
        json!({"envFrom": [{"configMapRef": {"name": "settings"}}]}),
        json!({"env": variable("MORE"), "args": team.args_and(&["--watch-namespaces=$(MORE)"])}),
        json!({"command": ["/wrapper"]}),
        json!({"args": team.args_and(&["--flag-of-a-later-release=x"])}),
        json!({"args": team.args_and(&["--claim-unlabelled=perhaps"])}),
    ] {
        team.set_container(&unknowable);
        let output = team.retire(&key).run();
        assert!(team.tenant.keyring() == keyring, "the key was erased with {unknowable}");
        assert_eq!(output.says("was not retired").code, Some(1));
    }

    // Now it is certain that the instance does not serve that object.
    team.set_container(&json!({}));
    team.retire(&key).succeeds();
}

#[test]
fn a_receipt_counts_only_for_the_ciphertext_that_it_was_made_for() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let controller = team.tenant.start();
    let older = team.first_key();
    let under_older = team.seal(&s, "db");
    team.renew();
    team.seal(&s, "db").deploy(&s);
    let mut backup = team.lead.refresh(&team.seal(&s, "db").deploy(&s).object);
    controller.stop();
    team.lead.delete(&backup);
    eventually("the Secret to go", || s.find_secret(&backup).is_none());
    backup["metadata"]["resourceVersion"].take();
    s.admin().create(&backup);
    s.admin().patch_status(&backup, &backup["status"]);

    let applied = team.lead.apply(&under_older.object);

    assert_eq!(applied["metadata"]["generation"], applied["status"]["observedGeneration"]);
    team.retire(&older).fails().says("/db uses it");
    let file = s.write("db.json", under_older.object.to_string());
    team.lead.cli(&["wait", "-f", &file, "--timeout=1s"]).fails().says("NotObserved");
    team.lead.cli(&["status"]).fails().prints("Pending");

    let _controller = team.tenant.start();
    team.lead.cli(&["wait", "-f", &file]).succeeds();
    under_older.assert_opens(&s);
}

#[test]
fn a_key_that_is_retired_while_no_controller_runs_is_offered_nowhere() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let controller = team.tenant.start();
    let leaked = team.first_key();
    controller.stop();

    team.retire(&leaked).succeeds();

    for namespace in places(&team.tenant) {
        let record = team.record(namespace);
        assert!(record["cert.pem"].is_null(), "{namespace} still offers it");
        assert_contains(text(&record["retired"]), &leaked);
    }
    team.lead.cli(&["create", "generic", "db", "--generate", "password", "-n", &team.dev]).fails();

    let _controller = team.tenant.start();
    team.seal(&s, "db").deploy(&s);
}

#[test]
fn an_instance_that_has_lost_its_binding_to_the_keyring_still_counts_as_a_user() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let key = team.add_key();
    let keyring = format!("{}/{}", team.tenant.home, name_of(&team.tenant.keyring()));
    let reader =
        s.tenant_with("batch", &["jobs"], &["--keyring", &keyring, "--keyring-access=read"]);
    let _reader = reader.start();
    Sealed::new(&s, &reader, reader.ns("jobs"), "db").deploy(&s);
    team.add_key();

    reader.revoke(&team.tenant.home);

    let retire = s.admin().cli(&["keys", "retire", &key, "-n", &team.tenant.home]);
    retire.fails().says(&format!("{}/db uses it", reader.ns("jobs")));
}
