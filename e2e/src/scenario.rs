//! One test's folder, namespaces and secrets, and the leak check that it ends with.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use serde_json::{Value, json};

use crate::age_key::AgeKey;
use crate::api::Kind;
use crate::binaries::cli_path;
use crate::command::Cmd;
use crate::crd::Crd;
use crate::keys::KeyPair;
use crate::leaks::LeakCheck;
use crate::objects::{condition, name_of, namespace_of, values_of};
use crate::plane::ControlPlane;
use crate::process::{isolated, last_lines, new_folder, read_text, unique};
use crate::tenant::{IMAGE, Tenant};
use crate::tools::Tool;
use crate::user::User;
use crate::wait::{PATIENCE, eventually, eventually_some, within};

/// What a scenario shares with its users, tenants and controllers.
pub(crate) struct Stage {
    pub folder: PathBuf,
    crd: Crd,
    plane: OnceLock<Arc<ControlPlane>>,
    namespaces: Mutex<Vec<String>>,
    leaks: Mutex<LeakCheck>,
    age_keys: Mutex<Vec<AgeKey>>,
}

impl Stage {
    pub fn plane(&self) -> &ControlPlane {
        self.plane.get_or_init(|| ControlPlane::shared(self.crd))
    }

    pub fn leaks(&self) -> MutexGuard<'_, LeakCheck> {
        self.leaks.lock().unwrap()
    }

    pub fn command(&self, program: &Path) -> Command {
        let mut command = isolated(program);
        command.current_dir(self.folder.join("work"));
        command.env("HOME", self.folder.join("home")).env("TMPDIR", self.folder.join("tmp"));
        command
    }

    pub fn mark_private_keys(&self) {
        for secret in self.all(Kind::SECRET) {
            let what = format!("a private key of {}", name_of(&secret));
            let opened = self.age_keys.lock().unwrap().iter().find_map(|key| key.unwrap(&secret));
            if opened.is_some() {
                let place = format!("the wrapped keyring {}", name_of(&secret));
                self.leaks().record(place, secret.to_string());
            }
            for value in values_of(&opened.unwrap_or(secret)).values() {
                self.leaks().mark_private_keys(&what, &String::from_utf8_lossy(value));
            }
        }
    }

    fn all(&self, kind: Kind) -> Vec<Value> {
        let namespaces = self.namespaces.lock().unwrap().clone();
        namespaces.iter().flat_map(|namespace| self.plane().admin().list(kind, namespace)).collect()
    }

    fn record_cluster(&self) {
        self.plane().start_api_server();
        self.mark_private_keys();
        for event in self.all(Kind::EVENT) {
            self.leaks().record(format!("Event {}", name_of(&event)), event.to_string());
        }
        for published in self.all(Kind::CONFIG_MAP) {
            self.leaks()
                .record(format!("ConfigMap {}", name_of(&published)), published.to_string());
        }
        if self.crd != Crd::Missing {
            for sealed in self.all(Kind::SEALED_SECRET) {
                let place = format!("the status of {}", name_of(&sealed));
                self.leaks().record(place, sealed["status"].to_string());
            }
        }
    }
}

/// Declare it first, so that it is dropped last.
pub struct Scenario {
    stage: Arc<Stage>,
    admin: OnceLock<User>,
}

/// Runs `story` under our CRD, then under Bitnami's.
pub fn under_both_crds(story: impl Fn(&Scenario)) {
    for crd in [Crd::Ours, Crd::Bitnami] {
        story(&Scenario::under(crd));
    }
}

impl Default for Scenario {
    fn default() -> Self {
        Self::new()
    }
}

impl Scenario {
    /// On the shared control plane with our CRD, which starts only if the scenario uses it.
    pub fn new() -> Self {
        Self::under(Crd::Ours)
    }

    pub fn under(crd: Crd) -> Self {
        let folder = new_folder("scenario");
        for part in ["work", "home", "tmp", "logs", "output"] {
            fs::create_dir(folder.join(part)).unwrap();
        }
        let (plane, namespaces, leaks, age_keys) = Default::default();
        let stage = Arc::new(Stage { folder, crd, plane, namespaces, leaks, age_keys });
        Self { stage, admin: OnceLock::new() }
    }

    /// On a control plane of its own, which it may stop, restart and change at cluster scope.
    pub fn private(crd: Crd) -> Self {
        Self::private_with(crd, &[])
    }

    pub fn private_with(crd: Crd, api_server_flags: &'static [&'static str]) -> Self {
        let scenario = Self::under(crd);
        scenario.stage.plane.get_or_init(|| Arc::new(ControlPlane::start(crd, api_server_flags)));
        scenario
    }

    /// Another scenario on the same control plane, with a leak check of its own.
    pub fn sibling(&self) -> Self {
        self.plane();
        let scenario = Self::under(self.stage.crd);
        scenario.stage.plane.get_or_init(|| self.stage.plane.wait().clone());
        scenario
    }

    pub fn plane(&self) -> &ControlPlane {
        self.stage.plane()
    }

    pub fn admin(&self) -> &User {
        self.admin.get_or_init(|| User::cluster_admin(&self.stage))
    }

    /// `tenantseal` with no kubeconfig; `User::cli` has one.
    pub fn cli(&self, args: &[&str]) -> Cmd {
        self.program(cli_path(), args)
    }

    /// A tool with no kubeconfig, for offline work; `User::tool` has one.
    pub fn tool(&self, tool: Tool, args: &[&str]) -> Cmd {
        self.program(tool.path(), args)
    }

    pub fn program(&self, program: impl AsRef<Path>, args: &[&str]) -> Cmd {
        Cmd::new(&self.stage, program.as_ref(), args)
    }

    /// A path in the folder where commands run.
    pub fn path(&self, file: &str) -> PathBuf {
        self.stage.folder.join("work").join(file)
    }

    /// Writes a file in the folder where commands run, and returns its full path.
    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    pub fn read(&self, file: &str) -> String {
        read_text(&self.path(file))
    }

    /// A fresh value that must not leak.
    pub fn marked(&self, what: &str) -> String {
        let value: String = std::iter::repeat_with(fastrand::alphabetic).take(24).collect();
        self.mark(what, &value);
        value
    }

    /// Says that `value` must not leak.
    pub fn mark(&self, what: &str, value: impl AsRef<[u8]>) {
        self.stage.leaks().mark(&format!("the value {what:?}"), value.as_ref());
    }

    /// Lets the leak check find the keys in a keyring that is wrapped to `key`.
    pub(crate) fn know(&self, key: AgeKey) {
        self.stage.age_keys.lock().unwrap().push(key);
    }

    /// Adds something that was seen to what the leak check searches.
    pub fn examine(&self, place: &str, seen: impl Into<Vec<u8>>) {
        self.stage.leaks().record(place, seen);
    }

    /// The cached key pair, whose private key must not leak.
    pub fn key(&self) -> &'static KeyPair {
        self.stage.leaks().mark_private_keys("the test key", &KeyPair::cached().key_pem);
        KeyPair::cached()
    }

    /// Another key pair, whose private key must not leak.
    pub fn new_key(&self) -> KeyPair {
        let pair = KeyPair::generate();
        self.stage.leaks().mark_private_keys("a test key", &pair.key_pem);
        pair
    }

    /// `stem` and a number that makes it unique on the control plane.
    pub fn unique(&self, stem: &str) -> String {
        unique(stem)
    }

    /// Creates a namespace with a unique name that ends in `-<short>`.
    pub fn namespace(&self, short: &str) -> String {
        self.namespace_named(&format!("{}-{short}", unique("ns")))
    }

    pub fn namespace_named(&self, name: &str) -> String {
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        self.admin().create(&namespace);
        self.stage.namespaces.lock().unwrap().push(name.to_owned());
        name.to_owned()
    }

    /// Someone who holds ClusterRole `role` in `namespaces` only. Their context is the first.
    pub fn user(&self, role: &str, namespaces: &[&str]) -> User {
        let name = unique("user");
        self.admin().create(&json!({
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": {"namespace": "kube-public", "name": name},
        }));
        let user = User::service_account(&self.stage, "kube-public", &name, namespaces[0]);
        namespaces.iter().for_each(|namespace| self.bind(&user, role, namespace));
        user
    }

    /// Gives `user` ClusterRole `role` in one more namespace.
    pub fn bind(&self, user: &User, role: &str, namespace: &str) {
        self.admin().create(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": {"namespace": namespace, "name": unique("binding")},
            "roleRef": {"kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "User", "name": user.name}],
        }));
        let right = json!({"namespace": namespace, "verb": "list", "resource": "configmaps"});
        eventually("the binding to take effect", || self.admin().allows(&user.name, &right));
    }

    /// Waits until they are gone, which takes Kubernetes at least five seconds.
    pub fn delete_namespaces(&self, names: &[&str]) {
        for name in names {
            self.admin().request("DELETE", &Kind::NAMESPACE.path("", name), &Value::Null);
        }
        let is_gone = |name: &&str| self.admin().find(Kind::NAMESPACE, "", name).is_none();
        eventually("the namespaces to be gone", || names.iter().all(is_gone));
    }

    /// Installs instance `<name>-N` with home `<name>-N-system`, watching `<name>-N-<short>`.
    pub fn tenant(&self, name: &str, shorts: &[&str]) -> Tenant {
        self.tenant_with(name, shorts, &[])
    }

    /// The same, with more flags for `tenantseal install`.
    pub fn tenant_with(&self, name: &str, shorts: &[&str], flags: &[&str]) -> Tenant {
        let id = unique(name);
        let create = |short: &&str| self.namespace_named(&format!("{id}-{short}"));
        let watched: Vec<String> = shorts.iter().map(create).collect();
        let watched: Vec<&str> = watched.iter().map(String::as_str).collect();
        self.install(&id, &create(&"system"), &watched, flags)
    }

    /// Applies what `tenantseal install --dry-run` prints. With no `watched`, home is watched.
    pub fn install(&self, id: &str, home: &str, watched: &[&str], flags: &[&str]) -> Tenant {
        let mut install = self.cli(&["install", "--dry-run", "--image", IMAGE]);
        install = install.args(&["--namespace", home, "--controller-id", id]);
        if !watched.is_empty() {
            install = install.args(&["--watch-namespaces", &watched.join(",")]);
        }
        let manifests = install.args(flags).succeeds().documents();
        for manifest in &manifests {
            self.admin().apply(manifest);
        }
        self.installed(id, manifests)
    }

    /// The instance whose `manifests` something else has applied.
    pub fn installed(&self, id: &str, manifests: Vec<Value>) -> Tenant {
        Tenant::new(&self.stage, id, manifests)
    }

    /// Waits for `Synced=True` at the current generation, and returns the live object.
    #[track_caller]
    pub fn wait_synced(&self, sealed: &Value) -> Value {
        self.wait_condition(sealed, "Synced", "status", "True")
    }

    /// Waits for `Synced` to have `reason` at the current generation, and returns the live object.
    #[track_caller]
    pub fn wait_reason(&self, sealed: &Value, reason: &str) -> Value {
        self.wait_condition(sealed, "Synced", "reason", reason)
    }

    #[track_caller]
    pub fn wait_condition(&self, sealed: &Value, kind: &str, field: &str, value: &str) -> Value {
        let what = format!("{kind} of {} to have {field} {value}", name_of(sealed));
        within(PATIENCE, &what, || {
            let live = self.admin().refresh(sealed);
            let (status, generation) = (&live["status"], &live["metadata"]["generation"]);
            self.examine(&format!("a status of {}", name_of(sealed)), status.to_string());
            if status["observedGeneration"] == *generation && condition(&live, kind)[field] == value
            {
                return Ok(live);
            }
            Err(format!("at generation {generation} its status is {status:#}"))
        })
    }

    /// The Secret with the namespace and name of `object`, if it exists now.
    pub fn find_secret(&self, object: &Value) -> Option<Value> {
        self.admin().find(Kind::SECRET, namespace_of(object), name_of(object))
    }

    /// The Secret with the namespace and name of `object`, once it exists.
    #[track_caller]
    pub fn secret(&self, object: &Value) -> Value {
        eventually_some(&format!("Secret {}", name_of(object)), || self.find_secret(object))
    }

    #[track_caller]
    pub fn values(&self, object: &Value) -> BTreeMap<String, Vec<u8>> {
        values_of(&self.secret(object))
    }

    /// One item of that Secret as text; "" if it has no such item.
    #[track_caller]
    pub fn value(&self, object: &Value, item: &str) -> String {
        String::from_utf8(self.values(object).remove(item).unwrap_or_default()).unwrap()
    }

    pub fn events(&self, object: &Value) -> Vec<Value> {
        let mut events = self.admin().list(Kind::EVENT, namespace_of(object));
        events.retain(|event| event["involvedObject"]["name"] == name_of(object));
        events
    }

    /// What installing and running instances made in these namespaces, but for Secrets.
    pub fn instance_objects(&self, namespaces: &[&str]) -> Vec<Value> {
        let kinds = [
            Kind::CONFIG_MAP,
            Kind::DEPLOYMENT,
            Kind::LEASE,
            Kind::ROLE,
            Kind::ROLE_BINDING,
            Kind::SERVICE,
            Kind::SERVICE_ACCOUNT,
        ];
        let lists = namespaces
            .iter()
            .flat_map(|namespace| kinds.map(|kind| self.admin().list(kind, namespace)));
        lists.flatten().filter(|object| name_of(object).starts_with("tenantseal")).collect()
    }

    fn print_logs(&self) {
        /// Marks the lines in which the HTTP libraries narrate each request.
        const CHATTER: [&str; 4] = ["TRACE", "otel.kind", "service.ready", "idle connection"];
        for log in fs::read_dir(self.stage.folder.join("logs")).into_iter().flatten().flatten() {
            let text = read_text(&log.path());
            let is_telling = |line: &&str| !CHATTER.iter().any(|mark| line.contains(mark));
            let lines: Vec<&str> = text.lines().filter(is_telling).collect();
            let tail = last_lines(&lines.join("\n"), 60);
            eprintln!("-- {}, CRD {:?}\n{tail}", log.file_name().display(), self.stage.crd);
        }
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return self.print_logs();
        }
        if self.stage.plane.get().is_some() {
            self.stage.record_cluster();
        }
        let mut leaks = std::mem::take(&mut *self.stage.leaks());
        // The CLI stages a file that it replaces beside that file.
        for (part, prefix) in [("logs", ""), ("tmp", ""), ("work", ".tenantseal-")] {
            leaks.record_folder(&self.stage.folder.join(part), prefix);
        }
        let findings = leaks.findings();
        assert!(findings.is_empty(), "{}", findings.join("\n"));
    }
}
