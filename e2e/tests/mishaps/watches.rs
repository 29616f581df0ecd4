//! The controller keeps making sure of what it sees, at no cost in writes or decryption.

use tenantseal_e2e::*;

use crate::team::*;

const RSA_OPERATIONS: &str = "tenantseal_rsa_operations_total";

#[test]
fn an_idle_instance_writes_nothing_but_its_lease_while_its_watches_cycle() {
    let s = Scenario::new();
    let team = Team::of(&s, s.tenant_with("red", &["dev"], &["--claim-unlabelled"]));
    let Team { tenant, lead, dev } = &team;
    let controller = tenant.start_with(&["--watch-timeout=1s"]);
    team.first_key();
    let mut failing = team.seal(&s, "elsewhere").object;
    failing["metadata"]["name"] = "failing".into();
    lead.apply(&failing);
    let objects = [team.seal(&s, "db").deploy(&s).object, failing];
    // An event is the last thing that a reconcile writes.
    eventually("both events", || objects.iter().all(|object| !s.events(object).is_empty()));
    let count = |audit: &Audit, verb: &str, resource: &str, namespace: &str| {
        let is_wanted =
            |it: &Request| it.verb == verb && it.resource == resource && it.namespace == namespace;
        audit.matching(is_wanted).len()
    };
    eventually("the events to be logged", || count(&tenant.audit(), "create", "events", dev) >= 2);

    let (audit, decryptions) = (tenant.audit().since_now(), controller.metric(RSA_OPERATIONS, &[]));
    eventually("the watches to cycle, and the keyring to be read again", || {
        count(&audit, "watch", "sealedsecrets", dev) > 3
            && count(&audit, "list", "secrets", &tenant.home) > 0
    });

    let costs =
        audit.matching(|it| it.is_about_an_object() || (it.is_write() && it.resource != "leases"));
    assert!(costs.is_empty(), "{costs:#?}");
    assert_eq!(controller.metric(RSA_OPERATIONS, &[]), decryptions);
}

#[test]
fn an_api_server_that_falls_silent_is_noticed_with_default_settings() {
    const VERDICTS: &str = "sealed_secrets_controller_condition_info";
    let s = Scenario::new();
    let team = Team::new(&s);
    let Team { tenant, dev, .. } = &team;
    let balancer = Balancer::start(s.plane());
    // Otherwise the Lease would give the silence away.
    let controller = tenant.start_with(&[&tenant.through(&balancer.url()), "--leader-elect=false"]);
    let db = team.seal(&s, "db").deploy(&s);
    wait_metric(&controller, VERDICTS, &[], 1.0);

    let held = balancer.hold();
    s.admin().delete(&s.secret(&db.object));

    eventually("the gauges to stop vouching for what it cannot see", || {
        let metrics = controller.metrics();
        metrics.get("tenantseal_namespace_state", &[("state", "serving")]).is_none()
            && metrics.get(VERDICTS, &[]).is_none()
            && metrics.get("tenantseal_keyring_readable", &[]) == Some(0.0)
    });
    assert_eq!(controller.get("/readyz").status, 503);

    drop(held);
    db.assert_opens(&s);
    controller.wait_ready();
    wait_state(&controller, dev, "serving");
    wait_metric(&controller, VERDICTS, &[], 1.0);
    tenant.published(dev);
}
