//! Bitnami's metrics, and ours.

use tenantseal_e2e::*;

use crate::support::*;

#[test]
fn the_metrics_count_what_happened() {
    let s = Scenario::new();
    let (red, controller, dev) = red_in_dev(&s, &[]);
    let mut db = Sealed::new(&s, &red, &dev, "db");
    db.object["metadata"]["labels"]["app.kubernetes.io/instance"] = "shop".into();
    let db = db.deploy(&s);
    let renamed = moved(&db.object, &dev, "renamed");
    refused(&s, &renamed, "ScopeMismatch");
    controller.post("/v1/verify", renamed.to_string());

    let theirs = |name: &str, labels: &[(&str, &str)], value: f64| {
        wait_metric(&controller, &format!("sealed_secrets_controller_{name}"), labels, value);
    };
    theirs("build_info", &[], 1.0);
    theirs("unseal_requests_total", &[], 2.0);
    theirs("unseal_errors_total", &[("reason", "unseal"), ("namespace", &dev)], 1.0);
    let synced = [("condition", "Synced"), ("ss_app_kubernetes_io_instance", "shop")];
    theirs("condition_info", &[synced[0], synced[1], ("name", "db")], 1.0);
    theirs("condition_info", &[("namespace", &dev), ("name", "renamed")], -1.0);
    let verify = [("path", "/v1/verify"), ("method", "post")];
    theirs("http_requests_total", &[verify[0], verify[1], ("code", "409")], 1.0);
    theirs("http_request_duration_seconds_count", &verify, 1.0);

    wait_metric(&controller, "tenantseal_reconcile_duration_seconds_count", &[], 2.0);
    wait_metric(&controller, "tenantseal_queue_depth", &[("namespace", &dev)], 0.0);
    let time = |name: &str| {
        controller.metric(&format!("tenantseal_{name}_timestamp_seconds"), &[]).unwrap()
    };
    let days_after_creation = |name| ((time(name) - time("key_created")) / 86400.0).round();
    assert_eq!(days_after_creation("key_renewal_due"), 30.0);
    assert_eq!(days_after_creation("certificate_expiry"), 3650.0);

    s.admin().delete(&renamed);
    theirs("condition_info", &[("namespace", &dev)], 1.0);
}
