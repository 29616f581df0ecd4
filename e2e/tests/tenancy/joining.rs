//! Namespaces that join by themselves.

use tenantseal_e2e::*;

use crate::team::{NOTHING, inventory};

fn listed(user: &User) -> Vec<String> {
    let rows = user.cli(&["namespaces", "list", "-o", "json"]).succeeds().document();
    let cells = |row: &Value| {
        ["namespace", "how", "trustedBy", "answer"].map(|it| text(&row[it]).to_owned())
    };
    rows.as_array().unwrap().iter().map(|row| cells(row).join(" ").trim().to_owned()).collect()
}

/// Applies what `join --dry-run` prints, as a GitOps tool would. It asks no cluster.
fn apply_manifests(s: &Scenario, red: &Previews, namespace: &str) {
    let Tenant { id, home, .. } = &red.tenant;
    let dry_run = ["namespaces", "join", "--dry-run", "--home", home, "--controller-id", id];
    let manifests = s.cli(&dry_run).args(&[namespace, "-n", &red.ci]).succeeds().documents();
    assert_eq!(manifests.len(), 3);
    manifests.iter().for_each(|manifest| drop(s.admin().apply(manifest)));
}

#[track_caller]
fn wait_answer(red: &Previews, key: &str, answer: &str) {
    within(std::time::Duration::from_secs(60), &format!("{answer} for {key}"), || {
        let answers = text(&red.tenant.published(&red.ci)["data"]["joins"]).to_owned();
        let is_it = |line: &str| line.starts_with(&format!("{key} ")) && line.contains(answer);
        answers.lines().any(is_it).then_some(()).ok_or(answers)
    });
}

#[test]
fn a_preview_joins_and_leaves_with_no_request_in_home_or_at_cluster_scope() {
    let s = Scenario::new();
    let red = Previews::install(&s, &["--claim-unlabelled"]);
    let Previews { tenant, robot, lead, .. } = &red;
    let controller = tenant.start();
    let pull = red.source("pull", &[]).deploy(&s);

    let preview = red.join(1);

    red.wait_copy(&pull, &preview);
    let seal = |plain: &Value| robot.cli(&["seal"]).stdin(plain.to_string()).succeeds().document();
    let db = Sealed::by(&s, &preview, "db", seal).deploy(&s);
    Sealed::by(&s, &preview, "old", |it| tenant.kubeseal_unlabelled(it, &[])).deploy(&s);
    let wide = Sealed::by(&s, &preview, "wide", |it| tenant.seal(it, &["--scope=tenant"]));
    robot.apply(&wide.object);
    let refused = s.wait_reason(&wide.object, "Refused");
    assert_contains(text(&condition(&refused, "Synced")["message"]), "--join-scopes");
    assert_eq!(s.find_secret(&wide.object), None);
    let joined = format!("{preview} joined uid Served");
    assert_eq!(listed(robot), [joined.as_str()]);
    assert_eq!(
        listed(lead),
        [format!("{} listed name", red.dev), format!("{} listed name", red.prod), joined]
    );
    lead.cli(&["doctor"]).succeeds().prints(&format!("joined through {}: 1", red.ci));
    lead.cli(&["status"]).succeeds().prints("copies: 2").says("closed to you");
    s.admin().cli(&["status", "-n", &tenant.home]).succeeds().prints("Refused");
    s.admin().cli(&["status", "-n", &preview]).fails();
    red.namespaces(&["join", &preview]).succeeds().prints("is served");

    red.namespaces(&["leave", &preview]).succeeds();

    assert_eq!((inventory(&s, &[&preview]), red.request(&preview)), (Vec::new(), None));
    assert_eq!(s.value(&db.object, "password"), db.password);
    eventually("its series to go", || !controller.metrics().0.contains(&preview));
    red.wait_copied(&pull, "Copied: copies: 1");
    let strays = |audit: Audit, closed: &str| {
        let strays = audit.matching(|it| it.namespace.is_empty() || it.namespace == closed);
        strays.into_iter().map(|it| it.uri).collect::<Vec<_>>()
    };
    assert_eq!(strays(robot.audit(), &tenant.home), NOTHING);
    assert_eq!(strays(tenant.audit(), ""), NOTHING);
}

#[test]
fn a_bad_request_is_refused_with_its_reason_and_disturbs_nothing() {
    let s = Scenario::new();
    let red = Previews::install(&s, &["--", "--join-limit=2"]);
    let Previews { tenant, robot, .. } = &red;
    let controller = tenant.start();
    let served = red.join(1);
    let [outside, taken, late] = [s.namespace("other"), red.open(2), red.open(3)];
    let rival = s.install(&tenant.id, &s.namespace("rival"), &[&taken], &[]);
    let _rival_controller = rival.start();
    rival.published(&taken);
    s.bind(robot, "admin", &red.prod);
    let before = inventory(&s, &[&tenant.home, &red.prod]);
    let is_lasting =
        |line: &&String| !line.starts_with("\"Lease") && !line.starts_with("\"ConfigMap");

    for (namespace, answer) in [
        (&outside, "OutsidePatterns"),
        (&tenant.home, "Reserved"),
        (&red.ci, "Reserved"),
        (&red.prod, "Listed"),
        (&taken, "Taken"),
    ] {
        red.namespaces(&["join", namespace]).fails().says(&format!("cannot join: {answer}"));
        assert_eq!(red.request(namespace), None);
    }
    red.namespaces(&["leave", &red.prod]).succeeds().says("has not joined");
    let after = inventory(&s, &[&tenant.home, &red.prod]);
    assert!(before.iter().filter(is_lasting).eq(after.iter().filter(is_lasting)));
    red.namespaces(&["join", &red.name(9)]).fails().says("does not exist");

    // The controller itself refuses, where the command was passed over.
    for (namespace, answer) in
        [(&outside, "OutsidePatterns"), (&tenant.home, "Reserved"), (&taken, "Taken")]
    {
        apply_manifests(&s, &red, namespace);
        wait_answer(&red, namespace, answer);
    }
    let metadata = json!({"namespace": red.ci, "name": "please", "labels": {"tenantseal.dev/join": tenant.id}});
    robot.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    wait_answer(&red, "please", "Malformed");
    red.namespaces(&["join", &late]).fails().says("OverLimit");
    assert_eq!(inventory(&s, &[&late]), NOTHING);
    wait_metric(&controller, "tenantseal_join_requests", &[("state", "refused")], 4.0);
    red.lead.cli(&["doctor"]).succeeds().prints("matches no pattern");

    Sealed::new(&s, tenant, &served, "db").deploy(&s);
    assert!(
        tenant.audit().matching(|it| it.namespace == outside || it.namespace == late).is_empty()
    );
    apply_manifests(&s, &red, &late);
    let unserved = Sealed::new(&s, tenant, &late, "db").object;
    robot.apply(&unserved);
    let wait =
        |flags: &[&str]| robot.cli(&["wait", "-n", &late]).args(flags).stdin(unserved.to_string());
    wait(&[]).fails().says("does not serve").prints("NotServed");
    wait(&["--keep-waiting", "--timeout=4s"]).fails().says("timed out");
}

#[test]
fn plain_manifests_join_by_name_and_what_is_gone_is_pruned_and_blocks_no_upgrade() {
    let s = Scenario::new();
    let red = Previews::install(&s, &["--join-scopes=tenant"]);
    let Previews { tenant, robot, lead, .. } = &red;
    let controller = tenant.start();
    let [by_uid, by_name, kept] = [red.join(1), red.open(2), red.join(3)];
    apply_manifests(&s, &red, &by_name);
    Sealed::by(&s, &by_name, "wide", |it| tenant.seal(it, &["--scope=tenant"])).deploy(&s);
    wait_answer(&red, &by_name, "Served");
    assert!(listed(robot).contains(&format!("{by_name} joined name Served")));

    s.bind(lead, "admin", &kept);
    lead.cli(&["namespaces", "remove", &kept]).fails().says("namespaces leave");

    s.delete_namespaces(&[&by_uid, &by_name, &red.dev]);

    eventually("the request to go with its namespace", || red.request(&by_uid).is_none());
    wait_answer(&red, &by_name, "Forbidden");
    lead.cli(&["install", "--image", IMAGE]).succeeds();
    red.namespaces(&["prune", "--dry-run"]).succeeds().prints(&format!("{by_name} is gone"));
    red.namespaces(&["prune"]).succeeds().prints("gone: 1");
    assert_eq!(listed(robot), [format!("{kept} joined uid Served")]);
    lead.cli(&["namespaces", "prune"]).succeeds().says(&format!("{} is gone or closed", red.dev));
    s.admin().cli(&["namespaces", "prune", "-n", &tenant.home]).succeeds().prints("gone: 1");
    eventually_eq("the name to leave the list", 2, || listed(lead).len());

    controller.stop();
    red.namespaces(&["join", &kept, "--timeout=1s"]).fails().says("no controller has answered");
    lead.cli(&["install", "--image", IMAGE, "--join-from="]).succeeds();
    assert!(inventory(&s, &[&red.ci]).iter().all(|left| left.contains(".join.")));
    robot.cli(&["namespaces", "join", &kept]).fails().says("takes requests");
}

#[test]
fn a_previews_word_on_keys_is_not_believed_but_its_objects_keep_a_key() {
    let s = Scenario::new();
    let red = Previews::install(&s, &[]);
    let Previews { tenant, robot, lead, .. } = &red;
    let controller = tenant.start();
    let preview = red.join(1);
    let db = Sealed::new(&s, tenant, &preview, "db").deploy(&s);
    let key = text(&tenant.published(&preview)["data"]["fingerprints"]).trim().to_owned();
    controller.stop();
    let forged = json!({"lost": format!("SHA256:{}", "A".repeat(43)), "retired": key});
    for namespace in [&preview, &red.ci] {
        robot.patch(&tenant.published(namespace), &json!({"data": forged}));
    }

    let controller = tenant.start();

    for namespace in [&preview, &red.ci] {
        eventually("the record to be put right", || {
            tenant.published(namespace)["data"]["lost"].is_null()
        });
    }
    assert_eq!(controller.metric("tenantseal_keyring_lost_keys", &[]), Some(0.0));
    db.assert_opens_afresh(&s);
    let retire = ["keys", "retire", &key, "--key-size=2048", "-n", &tenant.home];
    lead.cli(&retire).fails().says(&format!("SealedSecrets in {preview}: forbidden"));
    s.admin().cli(&retire).fails().says(&format!("{preview}/db uses it"));
    controller.stop();
    s.admin().cli(&retire).arg("--force").succeeds();
    for namespace in [&preview, &red.ci] {
        let record = robot.get(Kind::CONFIG_MAP, namespace, &tenant.name());
        assert_eq!(record["data"]["cert.pem"], Value::Null, "{namespace}");
    }
}
