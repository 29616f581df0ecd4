//! Joins, copies and pins for an instance that Helm manages.

use tenantseal_e2e::*;

use crate::chart;

#[test]
fn a_preview_joins_a_helm_release_with_no_upgrade_and_blocks_none_once_it_is_gone() {
    let s = Scenario::new();
    let id = s.unique("red");
    let [home, prod, ci, preview] =
        ["system", "prod", "ci", "pr-1"].map(|short| s.namespace_named(&format!("{id}-{short}")));
    let (lead, robot) = (s.user("admin", &[&home, &prod, &ci]), s.user("admin", &[&ci, &preview]));
    let (uid, pattern) =
        (&lead.get(Kind::NAMESPACE, "", &prod)["metadata"]["uid"], format!("{id}-pr-*"));
    let values = json!({
        "controllerId": id,
        "watchNamespaces": [prod],
        "pins": {&prod: uid},
        "copyFrom": [prod],
        "join": {"from": ci, "namespaces": [pattern]},
    });
    chart::install(&lead, &home, &values).succeeds();
    let tenant = chart::installed(&s, &id, &home, &values);
    let controller = tenant.start();
    let pull =
        Sealed::by(&s, &prod, "pull", |it| tenant.seal(it, &["--copy-to", &pattern])).deploy(&s);
    tenant.published(&ci);

    robot.cli(&["namespaces", "join", &preview]).succeeds();

    let copy = secret(&preview, "pull", &[("password", &pull.password)]);
    assert_eq!(s.values(&copy), values_of(&copy));
    lead.cli(&["doctor"]).succeeds().prints("has the UID that is pinned");
    assert!(tenant.audit().forbidden().iter().all(|request| request.namespace == preview));

    s.admin().delete(&s.admin().get(Kind::NAMESPACE, "", &preview));
    chart::install(&lead, &home, &values).succeeds();
    controller.stop();
    chart::uninstall(&lead, &home).succeeds();
    assert_eq!(lead.find(Kind::CONFIG_MAP, &ci, &tenant.name()), None);
}
