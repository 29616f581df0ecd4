//! The released programs on a keyring with age keys, a loss of such keys, and the way back.

use tenantseal_e2e::tools::released;
use tenantseal_e2e::*;

use crate::support::*;

#[test]
fn the_release_destroys_nothing_and_runs_again_once_the_age_keys_are_retired() {
    let s = &Scenario::new();
    let mut tenant = s.tenant("red", &["dev"]);
    let (home, dev) = (tenant.home.clone(), tenant.ns("dev").to_owned());
    let lead = s.user("admin", &[&home, &dev]);
    let run = |args: &[&str]| lead.cli(args);
    let controller = tenant.start();
    let rsa = Sealed::new(s, &tenant, &dev, "rsa").deploy(s);
    let before_age = tenant.keyring();
    controller.stop();

    let controller = tenant.start_with(&[BOTH]);
    wait_recipient(s, &tenant, "");
    let seal = |plain: &Value| run(&["seal", "--envelope=age"]).stdin(plain.to_string()).succeeds();
    let age = Sealed::by(s, &dev, "age", |plain| seal(plain).document()).deploy(s);
    let (age_key, rsa_key) = (hint(&age.object), hint(&rsa.object));
    let listed = run(&["keys", "list", "-o", "json"]).succeeds().document();
    let row = listed.as_array().unwrap().iter().find(|row| row["fingerprint"] == age_key).unwrap();
    assert_eq!(
        json!([row["envelope"], row["state"], row["objects"]]),
        json!(["age", "sealing", 1])
    );

    // The backup says what Bitnami's tools lose, and they still read the rest of it.
    let export = run(&["keys", "export", "backup.yaml"]).succeeds().says("/age: password");
    assert!(!export.stderr.contains("/rsa"));
    let recover = ["--recovery-unseal", "--recovery-private-key", "backup.yaml"];
    s.tool(Tool::Kubeseal, &recover).stdin(rsa.object.to_string()).succeeds();
    run(&["keys", "import", "--check", "backup.yaml"]).succeeds().prints(age_key);
    controller.stop();

    let objects = [&rsa, &age];
    let stored = |tenant: &Tenant| (tenant.keyring(), objects.map(|it| s.secret(&it.object)));
    let before = stored(&tenant);
    tenant.program = released().controller.clone();
    let controller = tenant.spawn(&[]);
    controller.wait_for_log("left alone, because its format is not 1");
    for namespace in [&home, &dev] {
        eventually("both keys on record as lost", || {
            let record = record(s, &tenant, namespace);
            [age_key, rsa_key].iter().all(|key| text(&record["lost"]).contains(key))
        });
    }
    s.wait_reason(&rsa.object, "NoMatchingKey");
    s.wait_reason(&age.object, "InvalidSpec");
    assert_eq!(controller.get("/readyz").status, 503);
    controller.signal(Signal::USR1);
    controller.wait_for_log("SIGUSR1 is ignored");
    for args in [&["renew"][..], &["export", "-f", "-"], &["retire", "--force", rsa_key]] {
        let old = s.program(&released().cli, &["keys"]).args(args);
        old.env("KUBECONFIG", &lead.kubeconfig).fails().says("upgrade tenantseal");
    }
    controller.stop();
    assert!(stored(&tenant) == before);

    // What the release left of the records still shows that the age key is gone.
    let mut rolled_back = tenant.keyring();
    rolled_back["data"] = before_age["data"].clone();
    lead.replace(&rolled_back);
    tenant.program = controller_path().to_owned();
    let controller = tenant.start_with(&[BOTH]);
    controller.wait_for_log(&format!("lost keys {age_key}"));
    rsa.assert_opens_afresh(s);
    run(&["doctor"]).fails().prints(&format!("{age_key} was published, and is now lost"));
    assert_eq!(format_of(&tenant), "1", "no fresh age key hides the loss");
    wait_metric(&controller, "tenantseal_sealing_key_offered", &[("envelope", "age")], 0.0);
    run(&["keys", "import", "backup.yaml"]).succeeds().prints(&format!("{age_key} imported"));
    age.assert_opens_afresh(s);
    wait_recipient(s, &tenant, "");

    s.write("age.json", age.object.to_string());
    run(&["re-encrypt", "age.json", "--envelope=rsa", "--from-cluster"]).succeeds().says(age_key);
    let back =
        Sealed { object: read_object(s, "age.json"), password: age.password.clone() }.deploy(s);
    controller.stop();
    let controller = tenant.start();
    eventually("no recipient", || record(s, &tenant, &dev)["recipient"].is_null());
    run(&["keys", "retire", age_key]).succeeds();
    assert_eq!(format_of(&tenant), "1");
    controller.stop();

    tenant.program = released().controller.clone();
    let controller = tenant.start();
    [&rsa, &back].iter().for_each(|object| object.assert_opens_afresh(s));
    assert_eq!(controller.metric("tenantseal_keyring_lost_keys", &[]), Some(0.0));
}
