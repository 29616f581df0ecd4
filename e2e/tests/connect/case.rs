//! One row of the table: settings, and what must come of them.

use std::collections::BTreeMap;

use tenantseal_e2e::{Value, json};

use crate::mocks::{Quirk, SERVER};
use crate::pki::Identity;

/// Every credential in the table starts so, and no message may hold it.
pub const SECRET: &str = "hunter2";

#[derive(Clone)]
pub enum Want {
    /// It succeeds, and the mocks see each of these.
    Success(Vec<String>),
    /// It fails, and we say this.
    Refusal(&'static str),
}

#[derive(Clone)]
pub struct Case {
    pub name: String,
    /// Saved as `config`, which `KUBECONFIG` names, unless `files` has that name.
    pub kubeconfig: Value,
    pub files: BTreeMap<String, Vec<u8>>,
    /// `$PWD` in a value stands for the folder of the run.
    pub env: BTreeMap<String, String>,
    pub flags: Vec<String>,
    /// Runs before the program, in its own mount namespace.
    pub prelude: &'static str,
    pub is_on_terminal: bool,
    pub server: Option<Identity>,
    pub quirk: Quirk,
    /// Fetch this with `--cert`, with kubeseal as the judge.
    pub download: Option<String>,
    pub want: Want,
    pub unseen: Vec<&'static str>,
    /// The words with which docs/cli.md lists the disagreement.
    pub difference: Option<&'static str>,
}

/// Starts from a kubeconfig that works: a server, its authority in `ca.pem`, and a token.
pub fn case(name: impl ToString) -> Case {
    Case {
        name: name.to_string(),
        kubeconfig: json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a", "namespace": "team"}}],
            "clusters": [{"name": "a", "cluster": {"server": SERVER, "certificate-authority": "ca.pem"}}],
            "users": [{"name": "a", "user": {"token": SECRET}}],
        }),
        files: BTreeMap::new(),
        env: [("KUBECONFIG".into(), "config".into())].into(),
        flags: Vec::new(),
        prelude: "true",
        is_on_terminal: false,
        server: None,
        quirk: Quirk::None,
        download: None,
        want: Want::Success(Vec::new()),
        unseen: Vec::new(),
        difference: None,
    }
}

/// A null removes a field.
pub fn patch(target: &mut Value, fields: Value) {
    let target = target.as_object_mut().unwrap();
    for (name, value) in fields.as_object().unwrap() {
        match value {
            Value::Null => target.remove(name),
            _ => target.insert(name.clone(), value.clone()),
        };
    }
}

impl Case {
    pub fn edit(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn top(self, fields: Value) -> Self {
        self.edit(|case| patch(&mut case.kubeconfig, fields))
    }

    pub fn context(self, fields: Value) -> Self {
        self.edit(|case| patch(&mut case.kubeconfig["contexts"][0]["context"], fields))
    }

    pub fn cluster(self, fields: Value) -> Self {
        self.edit(|case| patch(&mut case.kubeconfig["clusters"][0]["cluster"], fields))
    }

    pub fn at(self, server: &str) -> Self {
        self.cluster(json!({"server": server}))
    }

    /// Replaces the whole user.
    pub fn user(self, user: Value) -> Self {
        self.edit(|case| case.kubeconfig["users"][0]["user"] = user)
    }

    /// Adds an entry to `clusters`, `users` or `contexts`.
    pub fn also(self, kind: &str, name: &str, fields: Value) -> Self {
        let entry = json!({"name": name, kind: fields});
        self.edit(|case| case.kubeconfig[format!("{kind}s")].as_array_mut().unwrap().push(entry))
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.edit(|case| drop(case.files.insert(name.into(), content.as_ref().into())))
    }

    /// Saves the kubeconfig as it stands under this name, and leaves `config` empty.
    pub fn moved_to(self, name: &str) -> Self {
        let text = self.kubeconfig.to_string();
        self.file(name, text).file("config", "")
    }

    pub fn env(self, name: &str, value: &str) -> Self {
        self.edit(|case| drop(case.env.insert(name.into(), value.into())))
    }

    pub fn flags(self, flags: &str) -> Self {
        self.edit(|case| case.flags.extend(flags.split(' ').map(String::from)))
    }

    pub fn after(self, prelude: &'static str) -> Self {
        Self { prelude, ..self }
    }

    pub fn on_terminal(self) -> Self {
        Self { is_on_terminal: true, ..self }
    }

    pub fn serving(self, server: &Identity) -> Self {
        Self { server: Some(server.clone()), ..self }
    }

    pub fn trusting(self, root: &Identity) -> Self {
        self.file("ca.pem", root.pem())
    }

    pub fn quirk(self, quirk: Quirk) -> Self {
        Self { quirk, ..self }
    }

    pub fn downloading(self, url: &str) -> Self {
        Self { download: Some(url.into()), ..self }.env("SSL_CERT_FILE", "ca.pem")
    }

    pub fn shows(mut self, seen: &str) -> Self {
        let Want::Success(all) = &mut self.want else { panic!("{} is refused", self.name) };
        all.push(seen.into());
        self
    }

    pub fn never(self, seen: &'static str) -> Self {
        self.edit(|case| case.unseen.push(seen))
    }

    pub fn refused(self, words: &'static str) -> Self {
        Self { want: Want::Refusal(words), ..self }
    }

    pub fn differs(self, listed_as: &'static str) -> Self {
        Self { difference: Some(listed_as), ..self }
    }
}
