//! An installed instance and its team, and the steps that these scenarios share.

use std::time::Duration;

use tenantseal_e2e::*;

/// How long a scenario looks on to see that nothing happens.
pub const A_WHILE: Duration = Duration::from_secs(2);
pub const REPLACE: &str = "tenantseal.dev/replace";

pub struct Team {
    pub tenant: Tenant,
    /// Holds `admin` in home, which is their context, and in the watched namespaces.
    pub lead: User,
    pub dev: String,
}

impl Team {
    pub fn new(s: &Scenario) -> Self {
        Self::of(s, s.tenant("red", &["dev"]))
    }

    /// The tenant has a namespace `dev`.
    pub fn of(s: &Scenario, tenant: Tenant) -> Self {
        let lead = s.user("admin", &places(&tenant));
        Self { dev: tenant.ns("dev").to_owned(), lead, tenant }
    }

    /// Seals a marked value as item `password` of a Secret in `dev`.
    pub fn seal(&self, s: &Scenario, name: &str) -> Sealed {
        Sealed::new(s, &self.tenant, &self.dev, name)
    }

    /// The data of the instance's ConfigMap in `namespace`, as it is now; null if there is none.
    pub fn record(&self, namespace: &str) -> Value {
        let found = self.lead.find(Kind::CONFIG_MAP, namespace, &self.tenant.name());
        found.unwrap_or_default()["data"].clone()
    }

    /// Waits until every namespace's record has `key` in `entry`.
    #[track_caller]
    pub fn wait_listed(&self, entry: &str, key: &str) {
        for namespace in places(&self.tenant) {
            eventually(&format!("{key} in `{entry}` in {namespace}"), || {
                text(&self.record(namespace)[entry]).contains(key)
            });
        }
    }

    /// Waits until `key` is the one that a developer seals with.
    #[track_caller]
    pub fn wait_offered(&self, key: &str) {
        eventually(&format!("{key} to be on offer"), || {
            self.lead.cli(&["cert", "-n", &self.dev]).run().stderr.contains(key)
        });
    }

    /// The fingerprint of a new instance's key, once every namespace has it.
    #[track_caller]
    pub fn first_key(&self) -> String {
        let published = self.tenant.published(&self.tenant.home);
        let key = text(&published["data"]["fingerprints"]).trim();
        self.wait_listed("fingerprints", key);
        key.to_owned()
    }

    /// Adds a key, with or without a controller, and returns its fingerprint.
    #[track_caller]
    pub fn add_key(&self) -> String {
        self.lead.cli(&["keys", "renew", "--key-size=2048"]).succeeds().stdout.trim().to_owned()
    }

    /// Adds a key, and waits until the controller has published it.
    #[track_caller]
    pub fn renew(&self) -> String {
        let key = self.add_key();
        self.wait_listed("fingerprints", &key);
        key
    }

    pub fn retire(&self, key: &str) -> Cmd {
        self.lead.cli(&["keys", "retire", "--key-size=2048", key])
    }

    /// Waits until neither a namespace nor the controller's port has a certificate to seal with.
    #[track_caller]
    pub fn wait_withdrawn(&self, controller: &Controller) {
        for path in ["/readyz", "/v1/cert.pem"] {
            eventually_eq(path, 503, || controller.get(path).status);
        }
        for namespace in places(&self.tenant) {
            eventually(&format!("no certificate in {namespace}"), || {
                self.record(namespace)["cert.pem"].is_null()
            });
        }
    }

    /// Makes the Deployment's container the installed one, with these fields in place of its own.
    pub fn set_container(&self, fields: &Value) {
        let installed = self.tenant.objects("Deployment").next().unwrap();
        let mut spec = installed["spec"].clone();
        let container = spec["template"]["spec"]["containers"][0].as_object_mut().unwrap();
        container.extend(fields.as_object().unwrap().clone());
        self.lead.patch(installed, &json!({"spec": spec}));
    }

    /// The installed Deployment's arguments, then `more`.
    pub fn args_and(&self, more: &[&str]) -> Value {
        let installed = self.tenant.objects("Deployment").next().unwrap();
        let args = installed["spec"]["template"]["spec"]["containers"][0]["args"].as_array();
        args.unwrap().iter().map(text).chain(more.iter().copied()).collect()
    }
}

/// Home, then the other watched namespaces.
pub fn places(tenant: &Tenant) -> Vec<&str> {
    let others = tenant.namespaces.iter().filter(|namespace| **namespace != tenant.home);
    [&tenant.home].into_iter().chain(others).map(String::as_str).collect()
}

/// Gives the live object the data that it had in `backup`.
pub fn put_back(s: &Scenario, backup: &Value) {
    let mut object = s.admin().refresh(backup);
    object["data"] = backup["data"].clone();
    s.admin().replace(&object);
}

/// Waits until the object has failed for `reason`, and returns the message.
#[track_caller]
pub fn wait_failure(s: &Scenario, sealed: &Value, reason: &str) -> String {
    let live = s.wait_reason(sealed, reason);
    for kind in ["Synced", "Ready"] {
        assert_eq!(condition(&live, kind)["status"], "False");
    }
    text(&condition(&live, "Synced")["message"]).to_owned()
}

/// Dry runs count too: they cost the API server and its webhooks as much.
pub fn secret_writes(audit: &Audit) -> Vec<Request> {
    audit.matching(|request| request.is_write() && request.resource == "secrets")
}
