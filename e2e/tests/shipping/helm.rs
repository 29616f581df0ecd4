//! The real helm, run by someone who holds only `admin` in their own namespaces.

use tenantseal_e2e::*;

use crate::chart::{everything, install, installed, uninstall};
use crate::shipped;

const NOTHING: [&str; 0] = [];

/// But for the Lease, which is no part of a release.
fn leftovers(s: &Scenario, namespaces: &[&str]) -> Vec<String> {
    let objects = s.instance_objects(namespaces).into_iter().filter(|it| it["kind"] != "Lease");
    objects.map(|object| format!("{} {}", object["kind"], name_of(&object))).collect()
}

#[test]
fn two_tenants_install_with_default_values_and_write_nothing_at_cluster_scope() {
    let s = Scenario::new();
    let [red, blue] = ["red", "blue"].map(|short| {
        let home = s.namespace(short);
        let lead = s.user("admin", &[&home]);
        install(&lead, &home, &json!({})).succeeds().prints("tenantseal keys export");
        let is_at_cluster_scope = |request: &Request| request.namespace.is_empty();
        assert!(!lead.audit().writes().iter().any(is_at_cluster_scope));
        installed(&s, &home, &home, &json!({}))
    });
    let _controllers = [red.start(), blue.start()];

    for tenant in [&red, &blue] {
        Sealed::new(&s, tenant, &tenant.home, "db").deploy(&s);
        assert!(tenant.audit().forbidden().is_empty());
    }
    assert_ne!(red.keyring()["data"]["tls.crt"], blue.keyring()["data"]["tls.crt"]);
}

#[test]
fn an_upgrade_moves_a_running_controller_between_namespaces_and_keeps_what_it_published() {
    let s = Scenario::new();
    let [home, dev, prod] = &["system", "dev", "prod"].map(|short| s.namespace(short));
    let lead = s.user("admin", &[home, dev, prod]);
    let watching = |namespace| json!({"watchNamespaces": [namespace], "claimUnlabelled": true});
    install(&lead, home, &watching(dev)).succeeds();
    let red = installed(&s, home, home, &watching(dev));
    let controller = red.start();
    let old = Sealed::new(&s, &red, dev, "db").deploy(&s);
    let (keyring, published) = (red.keyring(), red.published(home));

    install(&lead, home, &watching(prod)).succeeds();

    Sealed::new(&s, &red, prod, "db").deploy(&s);
    controller.wait_for_log("no longer serving");
    assert_eq!(leftovers(&s, &[dev]), NOTHING);
    old.assert_opens(&s);
    assert_eq!(red.keyring(), keyring);
    let mut expected = published["data"].clone();
    expected["namespaces"] = format!("{prod}\n").into();
    eventually_eq("home's record", expected, || red.published(home)["data"].clone());
    lead.cli(&["uninstall"]).fails().says("Helm manages instance");
}

#[test]
fn an_upgrade_that_forgets_the_id_or_keyring_is_refused_and_another_release_in_home_is_no_obstacle()
{
    let s = Scenario::new();
    let home = &s.namespace("system");
    let lead = s.user("admin", &[home]);
    let values = json!({"controllerId": "red"});
    install(&lead, home, &values).succeeds();
    let other =
        ["install", "other", &shipped("deploy/chart"), "--set", "image=x,controllerId=blue"];
    lead.tool(Tool::Helm, &other).succeeds();
    let before = leftovers(&s, &[home]);

    install(&lead, home, &json!({})).fails().says("this release has the id red");
    let moved = json!({"controllerId": "red", "keyring": {"name": "other"}});
    install(&lead, home, &moved).fails().says("this release has another keyring");

    install(&lead, home, &values).succeeds();
    assert_eq!(leftovers(&s, &[home]), before);
}

#[test]
fn uninstalling_under_a_running_controller_keeps_the_keyring_and_lets_a_successor_in() {
    let s = Scenario::new();
    let [home, next_home, dev] = &["system", "next", "dev"].map(|short| s.namespace(short));
    let lead = s.user("admin", &[home, next_home, dev]);
    let id = s.unique("red");
    let values = json!({
        "controllerId": id,
        "watchNamespaces": [dev],
        "claimUnlabelled": true,
        "keyring": {"namespace": home},
    });
    install(&lead, home, &values).succeeds();
    let red = installed(&s, &id, home, &values);
    let controller = red.start();
    let db = Sealed::new(&s, &red, dev, "db").deploy(&s);
    let kept = [red.keyring(), s.secret(&db.object)];
    install(&lead, next_home, &values).fails().says(&red.name()).says("ownership");

    uninstall(&lead, home).succeeds();
    controller.stop();

    assert_eq!(leftovers(&s, &[home, dev]), NOTHING);
    assert!(kept.iter().all(|secret| lead.refresh(secret) == *secret));

    install(&lead, next_home, &values).succeeds();
    let successor = installed(&s, &id, next_home, &values).start();
    db.assert_opens_afresh(&s);
    eventually_eq("both claims", Some(2.0), || {
        successor.metric("tenantseal_claim_held", &[("namespace", dev)])
    });
}

#[test]
fn a_claim_that_the_controller_put_back_still_goes_with_the_release() {
    let s = Scenario::new();
    let [home, dev] = &["system", "dev"].map(|short| s.namespace(short));
    let lead = s.user("admin", &[home, dev]);
    let values = json!({"watchNamespaces": [dev]});
    install(&lead, home, &values).succeeds();
    let red = installed(&s, home, home, &values);
    let controller = red.start();
    lead.delete(&red.published(dev));
    red.published(dev);

    uninstall(&lead, home).succeeds();
    controller.stop();

    assert_eq!(leftovers(&s, &[home, dev]), NOTHING);
}

#[test]
fn a_release_that_reads_anothers_keyring_opens_its_files() {
    let s = Scenario::new();
    let red = s.tenant("red", &["dev"]);
    let _manager = red.start();
    let home = &s.namespace("batch");
    let keyring = json!({"namespace": red.home, "name": name_of(&red.keyring()), "access": "read"});
    let values = json!({"keyring": keyring});
    install(&s.user("admin", &[home, &red.home]), home, &values).succeeds();
    let batch = installed(&s, home, home, &values);
    let _reader = batch.start();

    Sealed::new(&s, &batch, home, "db").deploy(&s);

    assert_eq!(
        batch.published(home)["data"]["cert.pem"],
        red.published(&red.home)["data"]["cert.pem"]
    );
    assert!(batch.audit().forbidden().is_empty());
}

#[test]
fn pod_security_restricted_admits_the_pod_with_no_fixed_user_or_group() {
    let s = Scenario::new();
    let home = &s.namespace("system");
    let level = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let namespace = s.admin().get(Kind("v1", "Namespace"), "", home);
    s.admin().patch(&namespace, &json!({"metadata": {"labels": level}}));
    let lead = s.user("admin", &[home]);
    // Without what needs the Prometheus operator's kinds, or a PriorityClass.
    let mut options = everything();
    let needs_more = ["serviceMonitor", "prometheusRule", "priorityClassName"];
    options.as_object_mut().unwrap().retain(|name, _| !needs_more.contains(&name.as_str()));

    for values in [json!({}), options] {
        install(&lead, home, &values).succeeds();
        let deployment = lead.get(Kind::DEPLOYMENT, home, &format!("tenantseal-{home}"));
        let spec = &deployment["spec"]["template"]["spec"];
        let submit = |spec: &Value| {
            let pod = json!({"metadata": {"name": "controller"}, "spec": spec});
            lead.request(
                "POST",
                &format!("{}?dryRun=All", Kind("v1", "Pod").collection(home)),
                &pod,
            )
        };
        let mut lax = spec.clone();
        lax["containers"][0]["securityContext"] = Value::Null;
        eventually("the level to be enforced", || {
            submit(&lax).body.contains("violates PodSecurity")
        });

        let admitted = submit(spec).success().body;
        for field in ["runAsUser", "runAsGroup", "fsGroup"] {
            assert!(!admitted.contains(field), "{admitted}");
        }
    }
}

#[test]
fn a_client_side_apply_over_the_first_releases_chart_keeps_the_records() {
    let s = Scenario::new();
    let home = &s.namespace("system");
    let (lead, values) = (s.user("admin", &[home]), json!({}));
    let apply = |objects: &[Value]| {
        lead.tool(Tool::Kubectl, &["apply", "-f", "-"]).stdin(yaml_stream(objects)).succeeds()
    };
    let rendered = crate::chart::template(&s, home, &values).succeeds().documents();
    let mut first_release = rendered.clone();
    for claim in first_release.iter_mut().filter(|object| object["data"] == json!({})) {
        claim["data"]["home"] = home.as_str().into();
    }
    apply(&first_release);
    let red = installed(&s, home, home, &values);
    let controller = red.start();
    let before = red.published(home);
    controller.stop();

    apply(&rendered);

    for entry in ["cert.pem", "fingerprints", "holder"] {
        assert_eq!(lead.refresh(&before)["data"][entry], before["data"][entry]);
    }
}
