//! Each tenant's previews: namespaces that join, get a copy, are deleted and are squatted.
//!
//! An etcd restore undoes any of that, so what is expected is read from the cluster, not remembered.

use fastrand::Rng;
use tenantseal_e2e::*;

use crate::instance::Instance;
use crate::keys::Key;

const SQUATTED: &str = "squatted";
const MAX_PREVIEWS: usize = 3;

impl Instance {
    pub fn source_name(&self) -> String {
        format!("pull-{}", self.tenant.id)
    }

    /// Whether the namespace holds its requests, or is a preview of its own.
    pub fn hosts(&self, namespace: &str) -> bool {
        namespace == self.ci || namespace.starts_with(&self.preview(""))
    }

    /// Gives the source a new value, for every preview and for the shared namespace.
    pub fn rotate_source(&self, s: &Scenario, key: &Key) {
        let [_, dev, shared] = self.namespaces();
        let mut plain = secret(dev, &self.source_name(), &[("password", s.marked("source"))]);
        plain["metadata"]["annotations"][COPY_TO] =
            format!("{shared},{}", self.preview("*")).into();
        let file = s.write(&s.unique("public"), &key.public);
        let flag = if key.is_age() { "--recipient" } else { "--cert" };
        let seal = ["seal", flag, &file, "--controller-id", &self.tenant.id];
        s.admin().apply(&s.cli(&seal).stdin(plain.to_string()).succeeds().document());
    }

    pub fn open_preview(&self, s: &Scenario) -> Option<String> {
        (self.joined(s).len() < MAX_PREVIEWS).then_some(())?;
        let name = s.namespace_named(&self.preview(&s.unique("n")));
        // No controller may be there to answer, but the request stays.
        s.admin().cli(&["namespaces", "join", &name, "-n", &self.ci, "--timeout=0"]).run();
        // Then it outlasts its namespace, and only the UID in it keeps a squatter out.
        let request = Kind::CONFIG_MAP.path(&self.ci, &self.request_name(&name));
        let orphaned = json!({"metadata": {"ownerReferences": null}});
        (s.admin().request("PATCH", &request, &orphaned).status == 200).then_some(name)
    }

    pub fn delete_preview(&self, s: &Scenario, rng: &mut Rng) -> Option<String> {
        let name = rng.choice(self.joined(s))?;
        s.admin().request("DELETE", &Kind::NAMESPACE.path("", &name), &Value::Null);
        Some(name)
    }

    pub fn drift_copy(&self, s: &Scenario, rng: &mut Rng) -> Option<String> {
        let target = rng.choice(self.joined(s))?;
        let (path, drift) = (Kind::SECRET.path(&target, &self.source_name()), s.unique("drift"));
        let reply = match rng.bool() {
            true => s.admin().request("DELETE", &path, &Value::Null),
            false => s.admin().request("PATCH", &path, &json!({"stringData": {"password": drift}})),
        };
        (reply.status == 200).then_some(target)
    }

    /// Takes the name of a preview that is gone, and gives the controller its Role there.
    pub fn squat(&self, s: &Scenario) -> Option<String> {
        let name = self.requests(s).into_iter().find(|(_, namespace)| namespace.is_null())?.0;
        let metadata = json!({"name": name, "labels": {SQUATTED: "true"}});
        s.admin().create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        let Tenant { id, home, .. } = &self.tenant;
        let dry_run =
            ["namespaces", "join", &name, "--dry-run", "--home", home, "--controller-id", id];
        let manifests = s.cli(&dry_run).args(&["-n", &self.ci]).succeeds().documents();
        manifests
            .iter()
            .filter(|it| it["kind"] != "ConfigMap")
            .for_each(|it| drop(s.admin().apply(it)));
        Some(name)
    }

    /// The previews that are the very namespaces for which their requests were made.
    pub fn joined(&self, s: &Scenario) -> Vec<String> {
        let is_original = |namespace: &Value| {
            let metadata = &namespace["metadata"];
            !metadata.is_null()
                && metadata["deletionTimestamp"].is_null()
                && !is_squatted(namespace)
        };
        self.requests(s)
            .into_iter()
            .filter(|(_, it)| is_original(it))
            .map(|(name, _)| name)
            .collect()
    }

    pub fn is_deleting_a_preview(&self, s: &Scenario) -> bool {
        self.requests(s).iter().any(|(_, it)| !it["metadata"]["deletionTimestamp"].is_null())
    }

    pub fn squatters_have_nothing(&self, s: &Scenario) -> Option<String> {
        let mut squatted = self.requests(s).into_iter().filter(|(_, it)| is_squatted(it));
        let (name, _) =
            squatted.find(|(name, _)| !s.admin().list(Kind::SECRET, name).is_empty())?;
        Some(format!("squatter: {name} got a Secret"))
    }

    /// The source is synced, each target has its values, and its status counts just those.
    pub fn copies_are_latest(&self, s: &Scenario) -> Option<String> {
        let ([_, dev, shared], name) = (self.namespaces(), self.source_name());
        let source = s.admin().get(Kind::SEALED_SECRET, dev, &name);
        let values =
            |there: &str| s.admin().find(Kind::SECRET, there, &name).as_ref().map(values_of);
        let mut targets = self.joined(s);
        targets.push(shared.to_owned());
        let (status, counted) = (&source["status"], format!("copies: {}", targets.len()));
        let is_synced = condition(&source, "Synced")["status"] == "True"
            && status["observedGeneration"] == source["metadata"]["generation"];
        if let Some(target) = targets.iter().find(|target| values(target) != values(dev)) {
            Some(format!("copies: {target}/{name} is not its source's"))
        } else {
            let said = text(&condition(&source, "Copied")["message"]).split(';').next();
            (!is_synced || said != Some(&counted))
                .then(|| format!("copies: {counted}, but {status}"))
        }
    }

    fn preview(&self, suffix: &str) -> String {
        format!("{}-pr-{suffix}", self.tenant.id)
    }

    fn request_name(&self, preview: &str) -> String {
        format!("{}.join.{preview}", self.tenant.name())
    }

    /// Each name that has asked, with the namespace that has it now, or null.
    fn requests(&self, s: &Scenario) -> Vec<(String, Value)> {
        let (maps, prefix) = (s.admin().list(Kind::CONFIG_MAP, &self.ci), self.request_name(""));
        let names = maps.iter().filter_map(|map| name_of(map).strip_prefix(&prefix));
        let found = |name: &str| s.admin().find(Kind::NAMESPACE, "", name).unwrap_or_default();
        names.map(|name| (name.to_owned(), found(name))).collect()
    }
}

fn is_squatted(namespace: &Value) -> bool {
    !namespace["metadata"]["labels"][SQUATTED].is_null()
}
