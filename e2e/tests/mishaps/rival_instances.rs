//! A second instance that wants the same objects does not disturb the first.

use std::path::Path;

use tenantseal_e2e::*;

/// As Argo CD does it: no `lookup`, no check of ownership, and one field manager for all teams.
fn apply_chart(s: &Scenario, id: &str, home: &str, watched: &str) -> Tenant {
    let chart = repository().join("deploy/chart");
    let values = json!({
        "image": IMAGE,
        "controllerId": id,
        "watchNamespaces": [watched],
        "claimUnlabelled": true,
    });
    let helm = s.tool(Tool::Helm, &["template", "--namespace", home, "--values", "-", "release"]);
    let manifests = helm.arg(chart).stdin(values.to_string()).succeeds().documents();
    manifests.iter().for_each(|manifest| drop(s.admin().apply(manifest)));
    s.installed(id, manifests)
}

#[test]
fn a_rendered_chart_takes_no_claim_from_a_controller_that_is_restarting() {
    let s = Scenario::new();
    let [home, twins_home, others_home, dev] =
        &["system", "twin", "other", "dev"].map(|short| s.namespace(short));
    let id = s.unique("red");
    let first = apply_chart(&s, &id, home, dev);
    let controller = first.start();
    let db = Sealed::new(&s, &first, dev, "db").deploy(&s);
    let bare = Sealed::by(&s, dev, "bare", |it| first.kubeseal_unlabelled(it, &[])).deploy(&s);
    let certificate = || first.published(dev)["data"]["cert.pem"].clone();
    let before = certificate();
    controller.stop();

    let twin = apply_chart(&s, &id, twins_home, dev);
    let other = apply_chart(&s, &s.unique("blue"), others_home, dev);
    let latecomers = [twin.spawn(&[]), other.spawn(&[])];

    wait_state(&latecomers[0], dev, "taken");
    assert_contains(&latecomers[1].wait_for_log("holds the claim"), &id);
    assert_eq!(certificate(), before);
    let _controller = first.start();
    db.assert_opens_afresh(&s);
    bare.assert_opens_afresh(&s);
    assert!(twin.audit().writes().iter().all(|write| write.namespace != *dev));
}

/// With the example's rights, as the files in `source` have them.
fn cluster_wide(s: &Scenario, source: &Path, id: &str, home: &str) -> Tenant {
    s.namespace_named(home);
    let file = std::fs::read_to_string(source.join("rbac/example-all-namespaces.yaml")).unwrap();
    let mut manifests = documents(&file.replace("platform-system", home).replace("platform", id));
    manifests.iter().for_each(|manifest| drop(s.admin().apply(manifest)));
    let args = [&format!("--controller-id={id}"), "--all-namespaces", "--claim-unlabelled"];
    let account = format!("tenantseal-{id}");
    let pod = json!({"serviceAccountName": account, "containers": [{"args": args}]});
    let metadata = json!({"namespace": home});
    manifests.push(
        json!({"kind": "Deployment", "metadata": metadata, "spec": {"template": {"spec": pod}}}),
    );
    let tenant = s.installed(id, manifests);
    let right = json!({"verb": "list", "resource": "secrets"});
    eventually("the ClusterRole to take effect", || s.admin().allows(&tenant.account.name, &right));
    tenant
}

#[test]
fn two_instances_for_all_namespaces_are_kept_apart() {
    let s = Scenario::private(Crd::Ours);
    let dev = &s.namespace("dev");
    // The locks need no right that an upgraded instance lacks.
    let first = cluster_wide(&s, &tools::released().source, "red", "red-system");
    let holder = first.start();
    let bare =
        |tenant: &Tenant| Sealed::by(&s, dev, "bare", |it| tenant.kubeseal_unlabelled(it, &[]));
    let objects = [bare(&first), Sealed::new(&s, &first, dev, "db")].map(|it| it.deploy(&s));
    let other = cluster_wide(&s, repository(), "blue", "blue-system");
    let twin = cluster_wide(&s, repository(), "red", "twin-system");
    let writes_in_dev = |tenant: &Tenant| {
        tenant.audit().matching(|request| request.is_write() && request.namespace == *dev)
    };

    let latecomers = [other.start(), twin.spawn(&[])];

    for (latecomer, claim) in latecomers.iter().zip(["unlabelled", "id"]) {
        latecomer.wait_for_log("holds the claim");
        let labels = [("namespace", "*"), ("claim", claim)];
        wait_metric(latecomer, "tenantseal_claim_held", &labels, 0.0);
    }
    objects.iter().for_each(|object| object.assert_opens_afresh(&s));
    assert!(writes_in_dev(&other).is_empty() && writes_in_dev(&twin).is_empty());
    assert!(first.audit().forbidden().is_empty());
    Sealed::new(&s, &other, dev, "labelled").deploy(&s);

    holder.stop();
    latecomers[1].stop();
    s.admin().delete(&s.admin().get(Kind::SECRET, "kube-public", "tenantseal.unlabelled"));
    bare(&other).deploy(&s);
}
