//! An instance that lets `<id>-pr-*` join through `<id>-ci`, and copies from `<id>-prod`.

use serde_json::Value;

use crate::api::Kind;
use crate::command::Cmd;
use crate::objects::{condition, name_of, text, values_of};
use crate::scenario::Scenario;
use crate::sealed::Sealed;
use crate::tenant::Tenant;
use crate::user::User;
use crate::wait::{eventually, eventually_eq};

pub const COPY_TO: &str = "tenantseal.dev/copy-to";

pub struct Previews<'a> {
    s: &'a Scenario,
    pub tenant: Tenant,
    pub prod: String,
    pub dev: String,
    pub ci: String,
    /// Holds `admin` in home and in those three.
    pub lead: User,
    /// Holds `admin` in `ci` and in each preview, and nothing in home.
    pub robot: User,
}

impl<'a> Previews<'a> {
    /// `flags` are more flags for `tenantseal install`.
    pub fn install(s: &'a Scenario, flags: &[&str]) -> Self {
        let id = s.unique("red");
        let [home, prod, dev, ci] = ["system", "prod", "dev", "ci"]
            .map(|short| s.namespace_named(&format!("{id}-{short}")));
        let pattern = format!("{id}-p*");
        let own = ["--join-from", &ci, "--join-namespaces", &pattern, "--copy-from", &prod];
        let tenant = s.install(&id, &home, &[&prod, &dev], &[&own, flags].concat());
        let (lead, robot) = (s.user("admin", &[&home, &prod, &dev, &ci]), s.user("admin", &[&ci]));
        Self { s, tenant, prod, dev, ci, lead, robot }
    }

    pub fn name(&self, number: impl std::fmt::Display) -> String {
        format!("{}-pr-{number}", self.tenant.id)
    }

    /// Makes the namespace of a pull request.
    pub fn open(&self, number: usize) -> String {
        let name = self.s.namespace_named(&self.name(number));
        self.s.bind(&self.robot, "admin", &name);
        name
    }

    /// `tenantseal namespaces …`, as the robot, once a controller takes requests.
    pub fn namespaces(&self, words: &[&str]) -> Cmd {
        self.tenant.published(&self.ci);
        self.robot.cli(&["namespaces"]).args(words)
    }

    /// Makes the namespace, and has it served.
    #[track_caller]
    pub fn join(&self, number: usize) -> String {
        let name = self.open(number);
        self.namespaces(&["join", &name]).succeeds();
        name
    }

    pub fn request(&self, namespace: &str) -> Option<Value> {
        let name = format!("{}.join.{namespace}", self.tenant.name());
        self.s.admin().find(Kind::CONFIG_MAP, &self.ci, &name)
    }

    /// A fresh value in `prod`, for `dev` and every preview. It is not applied.
    pub fn source(&self, name: &str, flags: &[&str]) -> Sealed {
        let targets = format!("--copy-to={},{}", self.dev, self.name("*"));
        let flags = [&[targets.as_str()], flags].concat();
        Sealed::by(self.s, &self.prod, name, |plain| self.tenant.seal(plain, &flags))
    }

    pub fn copy(&self, source: &Sealed, namespace: &str) -> Option<Value> {
        self.s.admin().find(Kind::SECRET, namespace, name_of(&source.object))
    }

    #[track_caller]
    pub fn wait_copy(&self, source: &Sealed, namespace: &str) -> Value {
        eventually(&format!("the right copy in {namespace}"), || {
            let values = values_of(&self.copy(source, namespace).unwrap_or_default());
            values.get("password").is_some_and(|value| *value == source.password.as_bytes())
        });
        self.copy(source, namespace).unwrap()
    }

    /// Waits for condition `Copied` to read `REASON: MESSAGE`.
    #[track_caller]
    pub fn wait_copied(&self, source: &Sealed, expected: &str) {
        eventually_eq("the condition Copied", expected, || {
            let live = self.s.admin().refresh(&source.object);
            let copied = condition(&live, "Copied");
            format!("{}: {}", text(&copied["reason"]), text(&copied["message"]))
        });
    }
}
