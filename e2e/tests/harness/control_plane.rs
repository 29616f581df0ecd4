use tenantseal_e2e::*;

#[test]
fn a_tenant_holds_only_its_roles_and_the_audit_log_shows_refusals() {
    let s = Scenario::new();
    let red = s.tenant("red", &["dev"]);
    let list =
        |namespace| red.account.request("GET", &Kind::SECRET.collection(namespace), &Value::Null);
    assert_eq!(list(red.ns("dev")).status, 200);
    eventually("the audit log", || red.audit().requests().len() == 1);

    let audit = red.audit().since_now();
    red.revoke(red.ns("dev"));
    assert_eq!(list(red.ns("dev")).status, 403);
    assert_eq!(list("").status, 403);

    eventually_eq("both refusals", [red.ns("dev"), ""], || {
        audit.forbidden().into_iter().map(|request| request.namespace).collect::<Vec<_>>()
    });
    assert_eq!(audit.requests().len(), 2);
    red.grant(red.ns("dev"));
    assert_eq!(list(red.ns("dev")).status, 200);
}

fn empty_sealed_secret(namespace: &str) -> Value {
    json!({
        "apiVersion": "bitnami.com/v1alpha1",
        "kind": "SealedSecret",
        "metadata": {"namespace": namespace, "name": "empty"},
        "spec": {"encryptedData": {}},
    })
}

#[test]
fn our_crd_says_that_no_controller_has_looked_yet() {
    let s = Scenario::new();
    let created = s.admin().create(&empty_sealed_secret(&s.namespace("dev")));
    assert_eq!(s.admin().refresh(&created)["status"], json!({"observedGeneration": -1}));
}

#[test]
fn a_private_plane_keeps_its_objects_but_not_their_history_over_a_restart() {
    let s = Scenario::private(Crd::Bitnami);
    let namespace = s.namespace("dev");
    let created = s.admin().create(&empty_sealed_secret(&namespace));

    s.plane().compact();
    s.plane().restart_api_server();

    let path = Kind::SEALED_SECRET.collection(&namespace);
    let get = |path: &str| s.admin().request("GET", path, &Value::Null);
    eventually("SealedSecrets to be served", || get(&path).status == 200);
    assert_eq!(s.admin().refresh(&created)["status"], Value::Null);
    let version = text(&created["metadata"]["resourceVersion"]);
    assert_eq!(
        get(&format!("{path}?resourceVersion={version}&resourceVersionMatch=Exact")).status,
        410
    );
}

#[test]
fn a_metric_is_found_by_its_whole_name_and_labels() {
    let page =
        Metrics("# HELP up x\nup 1\nup_total{a=\"1\",ba=\"2\"} 3\nup_total{a=\"2\"} 4\n".into());
    assert_eq!(page.get("up", &[]), Some(1.0));
    assert_eq!(page.get("up_total", &[]), Some(7.0));
    assert_eq!(page.get("up_total", &[("a", "2")]), Some(4.0));
    assert_eq!(page.get("up_total", &[("a", "3")]), None);
}
