//! From the released programs to ours and back, on the CRD, Roles and data that they made.

use tenantseal_e2e::tools::released;
use tenantseal_e2e::*;

use crate::team::*;

/// So that `doctor` soon sees the Lease move.
const QUICK: [&str; 1] = ["--leader-elect-retry-period=300ms"];

fn released_cli(s: &Scenario, user: &User, args: &[&str]) -> Cmd {
    s.program(&released().cli, args).env("KUBECONFIG", &user.kubeconfig)
}

/// What a team has after some time with the release.
struct History {
    objects: Vec<Sealed>,
    retired: String,
    /// It opens object `old`, and no longer seals.
    older: String,
    /// It opens nothing.
    unused: String,
}

fn install_release(s: &Scenario) -> Team {
    released_cli(s, s.admin(), &["install", "--cluster-admin"]).succeeds();
    s.plane().wait_for_admin_role("sealedsecrets");
    let [home, dev] = ["red-system", "red-dev"].map(|name| s.namespace_named(name));
    let lead = s.user("admin", &[&home, &dev]);
    let install = || {
        released_cli(s, &lead, &["install", "--image", IMAGE, "--controller-id=red"]).args(&[
            "--watch-namespaces",
            &dev,
            "--claim-unlabelled",
        ])
    };
    install().succeeds();
    let mut tenant = s.installed("red", install().arg("--dry-run").succeeds().documents());
    tenant.program = released().controller.clone();
    Team { tenant, lead, dev }
}

/// Writes `backup.yaml`, `.tenantseal.yaml` and the files in `sealed/`.
fn use_release(s: &Scenario, team: &Team) -> History {
    let Team { tenant, lead, dev } = team;
    let run = |args: &[&str]| released_cli(s, lead, args).succeeds().stdout.trim().to_owned();
    let renew = || {
        let key = run(&["keys", "renew", "--key-size=2048"]);
        team.wait_listed("fingerprints", &key);
        key
    };
    let seal = |name: &str| {
        Sealed::by(s, dev, name, |plain| {
            let output =
                released_cli(s, lead, &["seal", "-n", dev]).stdin(plain.to_string()).succeeds();
            s.write(&format!("sealed/{name}.yaml"), &output.stdout);
            output.document()
        })
    };
    let retired = team.first_key();
    let older = renew();
    run(&["keys", "retire", &retired]);
    team.wait_listed("retired", &retired);
    let old = seal("old");
    let unused = renew();
    renew();
    let mut templated = seal("templated");
    templated.object["spec"]["template"]["data"] = json!({"url": "db://{{ .password }}@db"});
    let bare = Sealed::by(s, dev, "bare", |plain| tenant.kubeseal_unlabelled(plain, &[]));
    let objects = [old, templated, bare].map(|object| object.deploy(s)).into();
    run(&["keys", "export", "-f", "backup.yaml"]);
    run(&["cert", "--pin", "-n", dev]);
    History { objects, retired, older, unused }
}

/// Our CLI, with whichever controller runs.
fn assert_cli_works(s: &Scenario, team: &Team, history: &History) {
    let Team { lead, dev, .. } = team;
    lead.cli(&["doctor"]).succeeds();
    lead.cli(&["status"]).succeeds().prints("templated").prints("bare");
    lead.cli(&["wait", "-f", "sealed/old.yaml"]).succeeds();
    lead.cli(&["keys", "list"]).succeeds().prints(&history.retired);
    lead.cli(&["keys", "import", "--check", "-f", "backup.yaml"]).succeeds();
    let opened = s.cli(&["unseal", "--key", "backup.yaml", "-f", "sealed/old.yaml"]).succeeds();
    assert!(values_of(&opened.document())["password"] == history.objects[0].password.as_bytes());
    // With no cluster, only the pin says what to seal with.
    let seal = |plain: &Value| s.cli(&["seal"]).stdin(plain.to_string()).succeeds().document();
    Sealed::by(s, dev, "pinned", seal).deploy(s);

    team.retire(&history.older).fails().says("/old uses it");
}

#[track_caller]
fn settle(controller: &Controller, objects: usize) {
    wait_metric(controller, "sealed_secrets_controller_condition_info", &[], objects as f64);
    wait_metric(controller, "tenantseal_queue_depth", &[], 0.0);
}

#[test]
fn an_upgrade_of_the_binary_alone_costs_nothing_and_can_be_rolled_back() {
    let s = Scenario::private(Crd::Missing);
    let mut team = install_release(&s);
    let controller = team.tenant.start_with(&QUICK);
    let history = use_release(&s, &team);
    let count = history.objects.len() + 1;
    let keys_in_dev = |team: &Team| {
        let record = team.record(&team.dev);
        ["cert.pem", "fingerprints", "retired", "lost"].map(|entry| record[entry].clone())
    };

    // The CLI is upgraded first. The released controller does not say what its settings are.
    assert_cli_works(&s, &team, &history);
    team.set_container(&json!({"envFrom": [{"configMapRef": {"name": "settings"}}]}));
    team.retire(&history.unused).fails().says("was not retired");
    team.set_container(&json!({"envFrom": null}));
    team.retire(&history.unused).succeeds();
    team.wait_listed("retired", &history.unused);
    let (keyring, keys) = (team.tenant.keyring(), keys_in_dev(&team));
    settle(&controller, count);
    controller.stop();

    let audit = team.tenant.audit().since_now();
    team.tenant.program = controller_path().to_owned();
    let controller = team.tenant.start_with(&QUICK);
    settle(&controller, count);
    eventually("its record", || team.record(&team.tenant.home)["version"].is_string());
    assert_eq!(controller.metric("tenantseal_rsa_operations_total", &[]), Some(0.0));
    assert!(secret_writes(&audit).is_empty(), "{:#?}", secret_writes(&audit));
    let statuses = audit.matching(|request| request.resource == "sealedsecrets/status");
    assert!(statuses.len() <= count, "{statuses:#?}");
    assert_eq!(keys_in_dev(&team), keys);
    history.objects.iter().for_each(|object| object.assert_opens_afresh(&s));
    assert_cli_works(&s, &team, &history);
    for command in ["doctor", "status"] {
        released_cli(&s, &team.lead, &[command]).succeeds();
    }
    released_cli(&s, &team.lead, &["keys", "retire", &history.older]).fails().says("/old uses it");
    assert!(team.tenant.keyring() == keyring);

    // What ours stores, the release must read.
    team.renew();
    let newest = team.seal(&s, "newest").deploy(&s);
    let keys = keys_in_dev(&team);
    controller.stop();
    team.tenant.program = released().controller.clone();
    let controller = team.tenant.start_with(&QUICK);
    history.objects.iter().chain([&newest]).for_each(|object| object.assert_opens_afresh(&s));
    settle(&controller, count + 1);
    assert_eq!(keys_in_dev(&team), keys);
    released_cli(&s, &team.lead, &["doctor"]).succeeds();
    team.lead.cli(&["doctor"]).succeeds();
    assert!(audit.forbidden().is_empty(), "{:#?}", audit.forbidden());
}
