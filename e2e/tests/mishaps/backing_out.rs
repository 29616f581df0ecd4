//! An instance leaves a namespace, or a namespace leaves it.

use tenantseal_e2e::*;

use crate::team::*;

/// Applies an object that opens and one that is stalled.
fn healthy_and_stalled(s: &Scenario, tenant: &Tenant, namespace: &str) -> [Value; 2] {
    let healthy = Sealed::new(s, tenant, namespace, &s.unique("healthy")).deploy(s).object;
    let mut stalled = healthy.clone();
    stalled["metadata"]["name"] = s.unique("stalled").into();
    s.wait_condition(&s.admin().apply(&stalled), "Stalled", "status", "True");
    [healthy, stalled]
}

/// Whether it has a condition that Bitnami's controller would leave, and that Helm would wait on.
fn has_our_conditions(s: &Scenario, object: &Value) -> bool {
    let live = s.admin().refresh(object);
    assert!(condition(&live, "Synced").is_object());
    ["Ready", "Stalled"].iter().any(|kind| !condition(&live, kind).is_null())
}

#[test]
fn leaving_clears_ready_and_stalled_from_the_objects_of_that_instance_only() {
    let s = Scenario::new();
    let team = Team::of(&s, s.tenant("red", &["dev", "prod"]));
    let Team { tenant, lead, dev } = &team;
    let blue = s.install(&s.unique("blue"), &s.namespace("system"), &[dev], &[]);
    let [controller, blues_controller] = [tenant.start(), blue.start()];
    let [in_dev, in_prod] =
        [dev, tenant.ns("prod")].map(|namespace| healthy_and_stalled(&s, tenant, namespace));
    let blues = healthy_and_stalled(&s, &blue, dev);
    // A running controller would hide a wrong removal by repairing it.
    blues_controller.stop();

    lead.cli(&["namespaces", "remove", tenant.ns("prod")]).succeeds();

    stays("no conditions in prod", A_WHILE, || {
        !in_prod.iter().any(|it| has_our_conditions(&s, it))
    });
    assert!(in_dev.iter().all(|object| has_our_conditions(&s, object)));

    controller.stop();
    lead.cli(&["uninstall"]).succeeds();

    assert!(!in_dev.iter().any(|object| has_our_conditions(&s, object)));
    assert!(blues.iter().all(|object| has_our_conditions(&s, object)));
}

#[test]
fn one_command_clears_them_after_another_tool_has_removed_the_instance() {
    let s = Scenario::new();
    let team = Team::new(&s);
    let Team { tenant, lead, dev } = &team;
    let blue = s.install(&s.unique("blue"), &s.namespace("system"), &[dev], &[]);
    let [controller, _blues_controller] = [tenant.start(), blue.start()];
    let [ours, blues] = [tenant, &blue].map(|tenant| healthy_and_stalled(&s, tenant, dev));
    let untouched = blues.each_ref().map(|object| lead.refresh(object));
    controller.stop();
    let release = s.instance_objects(&places(tenant)).into_iter();
    release
        .filter(|it| name_of(it).starts_with(&tenant.name()))
        .for_each(|it| s.admin().delete(&it));

    lead.cli(&["uninstall", "--conditions-only", "-n", dev]).succeeds();

    assert!(!ours.iter().any(|object| has_our_conditions(&s, object)));
    assert!(untouched.iter().all(|object| lead.refresh(object) == *object));
}

#[test]
fn install_upgrades_an_instance_that_lists_a_deleted_namespace() {
    const NEWER: &str = "registry.example/tenantseal:newer";
    let s = Scenario::new();
    let team = Team::of(&s, s.tenant("red", &["dev", "gone"]));
    let Team { tenant, lead, .. } = &team;
    let (namespaces, gone) = (Kind("v1", "Namespace"), tenant.ns("gone"));
    s.admin().delete(&s.admin().get(namespaces, "", gone));
    eventually("the namespace to go", || s.admin().find(namespaces, "", gone).is_none());

    lead.cli(&["install", "--image", NEWER]).succeeds().says(gone).says("namespaces remove");

    let deployment = lead.get(Kind::DEPLOYMENT, &tenant.home, &tenant.name());
    assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], NEWER);
    lead.cli(&["namespaces", "remove", gone]).succeeds();
    assert!(!lead.cli(&["install", "--image", NEWER]).succeeds().stderr.contains(gone));
}
