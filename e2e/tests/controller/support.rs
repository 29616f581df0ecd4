//! Steps that many of these scenarios share.

use std::time::Duration;

use tenantseal_e2e::*;

pub const ID_LABEL: &str = "tenantseal.dev/controller-id";
pub const MANAGED: &str = "sealedsecrets.bitnami.com/managed";
pub const CLUSTER_WIDE: &str = "sealedsecrets.bitnami.com/cluster-wide";
pub const NAMESPACE_WIDE: &str = "sealedsecrets.bitnami.com/namespace-wide";

/// How long a scenario looks on to see that nothing happens.
pub const A_WHILE: Duration = Duration::from_secs(2);

/// Makes every watch end and start again within `A_WHILE`.
pub const SHORT_WATCHES: &str = "--watch-timeout=1s";

/// Tenant `red` with one namespace, its running controller, and that namespace.
pub fn red_in_dev(s: &Scenario, flags: &[&str]) -> (Tenant, Controller, String) {
    let red = s.tenant("red", &["dev"]);
    let (controller, dev) = (red.start_with(flags), red.ns("dev").to_owned());
    (red, controller, dev)
}

/// Applies the object, and returns its message once it has failed for `reason`.
#[track_caller]
pub fn refused(s: &Scenario, sealed: &Value, reason: &str) -> String {
    s.admin().apply(sealed);
    let live = s.wait_reason(sealed, reason);
    assert_eq!(condition(&live, "Synced")["status"], "False");
    text(&condition(&live, "Synced")["message"]).to_owned()
}

/// A copy of the object in another place, as `sed` would make it.
pub fn moved(sealed: &Value, namespace: &str, name: &str) -> Value {
    let mut copy = sealed.clone();
    copy["metadata"]["namespace"] = namespace.into();
    copy["metadata"]["name"] = name.into();
    copy
}

/// Sets one of the live object's annotations; null removes it.
pub fn annotate(s: &Scenario, object: &Value, name: &str, value: impl Into<Value>) {
    s.admin().patch(object, &json!({"metadata": {"annotations": {name: value.into()}}}));
}

/// Waits for the event, since it is the last thing that a reconcile writes.
#[track_caller]
pub fn wait_event(s: &Scenario, sealed: &Value, reason: &str) -> Value {
    eventually_some(&format!("event {reason}"), || {
        s.events(sealed).into_iter().find(|event| event["reason"] == reason)
    })
}

#[track_caller]
pub fn assert_no_writes(tenants: &[&Tenant]) {
    let audits: Vec<_> = tenants.iter().map(|tenant| tenant.audit().since_now()).collect();
    stays("no write", A_WHILE, || audits.iter().all(|audit| audit.writes().is_empty()));
}

#[track_caller]
pub fn assert_unserved(s: &Scenario, sealed: &Value) {
    stays("nobody serves it", A_WHILE, || {
        s.find_secret(sealed).is_none() && condition(&s.admin().refresh(sealed), "Synced").is_null()
    });
}

pub fn served_certificate(controller: &Controller) -> String {
    controller.get("/v1/cert.pem").success().body
}

/// Asks for a new key, and waits until it is published as the one that seals.
#[track_caller]
pub fn renew(tenant: &Tenant, controller: &Controller) {
    let certificate = || tenant.published(&tenant.home)["data"]["cert.pem"].clone();
    let before = certificate();
    controller.signal(Signal::USR1);
    eventually("a new certificate", || certificate() != before);
}

/// Grants the controller `rules` beyond, or in place of, the shipped ones; "" is the whole cluster.
pub fn grant(s: &Scenario, tenant: &Tenant, namespace: &str, rules: Value) {
    let kind = if namespace.is_empty() { "ClusterRole" } else { "Role" };
    let name = s.unique("granted");
    let metadata = json!({"namespace": namespace, "name": name});
    let version = "rbac.authorization.k8s.io/v1";
    s.admin().create(
        &json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}),
    );
    s.admin().create(&json!({
        "apiVersion": version,
        "kind": format!("{kind}Binding"),
        "metadata": metadata,
        "roleRef": {"kind": kind, "name": name},
        "subjects": [{"kind": "User", "name": tenant.account.name}],
    }));
    let right = json!({
        "namespace": namespace,
        "group": rules[0]["apiGroups"][0],
        "resource": rules[0]["resources"][0],
        "verb": rules[0]["verbs"][0],
    });
    eventually("the binding to take effect", || s.admin().allows(&tenant.account.name, &right));
}

/// Runs `kubeseal --recovery-unseal`, and returns the Secret.
#[track_caller]
pub fn recover_with_kubeseal(s: &Scenario, keys: &str, sealed: &Value) -> Value {
    s.tool(Tool::Kubeseal, &["--recovery-unseal", "--recovery-private-key", keys])
        .stdin(sealed.to_string())
        .succeeds()
        .document()
}

/// Seals in the deprecated form: one envelope around the whole Secret.
pub fn as_whole_secret(tenant: &Tenant, plain: &Value) -> Value {
    let (namespace, name) = (namespace_of(plain), name_of(plain));
    let mut sealed = tenant.kubeseal(&secret(namespace, name, &[("all", plain.to_string())]), &[]);
    sealed["spec"] = json!({"data": sealed["spec"]["encryptedData"]["all"], "encryptedData": {}});
    sealed
}
