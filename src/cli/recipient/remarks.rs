//! What is said while a Secret is sealed: where it will open, and what may not do what was meant.

use super::Finder;
use crate::api::{Plaintext, Scope, Secret};
use crate::crypto::{Envelope, ForeignCiphertext};
use crate::manifest::objects::shown;

/// Past this many Secrets, only a new namespace or scope gets a line.
const MAX_NAMED: usize = 20;

/// How the annotations start that tell a deployment tool what to do with the object that it applies.
const FOR_DEPLOYMENT_TOOLS: &[&str] = &[
    "argocd.argoproj.io/hook",
    "argocd.argoproj.io/sync-options",
    "helm.sh/hook",
    "helm.sh/resource-policy",
    "kapp.k14s.io/change-",
    "kapp.k14s.io/delete-strategy",
    "kapp.k14s.io/update-strategy",
    "kustomize.toolkit.fluxcd.io/",
    "pulumi.com/",
    "werf.io/",
];

impl Finder {
    pub fn remark_on_secret(&mut self, secret: &Secret, scope: &Scope) {
        self.say_where(secret.namespace(), secret.name(), scope);
        for (item, value) in &secret.data {
            self.remark_on_value(&format!("item {} of {:?}", shown(item), secret.name()), value);
        }
        let is_for_tool = |name: &&String| FOR_DEPLOYMENT_TOOLS.iter().any(|s| name.starts_with(s));
        for name in secret.annotations().keys().filter(is_for_tool) {
            self.say_once(format!(
                "warning: annotation {name:?} goes into spec.template, so it reaches only the \
                 Secret; for the tool that applies the SealedSecret, put it in that object's own \
                 metadata"
            ));
        }
    }

    pub fn say_where(&mut self, namespace: &str, name: &str, scope: &Scope) {
        self.sealed += 1;
        let part = |field, text: &str| match text {
            "" => format!("no {field}"),
            text => format!("{field} {}", text.escape_debug()),
        };
        let name = if self.sealed > MAX_NAMED { "more names".into() } else { part("name", name) };
        self.say_once(format!(
            "sealing for {}, {name}, scope {scope}",
            part("namespace", namespace)
        ));
    }

    /// An application may decrypt such a value by itself, so it is sealed all the same.
    pub fn remark_on_value(&mut self, what: &str, value: &Plaintext) {
        match ForeignCiphertext::within(value.expose()) {
            // Sealing refuses these.
            Some(found) if found.is_stranded() => {}
            Some(found) => self.say_once(format!(
                "warning: {what} is {found}, unless the application does that itself"
            )),
            None if is_sealed(value.expose()) => self.say_once(format!(
                "warning: {what} looks like a sealed value, and the Secret will hold it as it is"
            )),
            None => {}
        }
    }
}

fn is_sealed(value: &[u8]) -> bool {
    str::from_utf8(value)
        .is_ok_and(|text| Envelope::may_start(text) && text.parse::<Envelope>().is_ok())
}
