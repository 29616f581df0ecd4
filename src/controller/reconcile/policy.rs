//! What this instance refuses to do, whatever a SealedSecret asks.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::outcome::Failure;
use crate::api::{KeyringRef, ScopeKind, SealedSecret, Secret, label};
use crate::keyring;
use crate::sealing::UnsealError;

#[derive(Debug)]
pub struct Policy {
    /// None allows all.
    pub allowed_scopes: Option<BTreeSet<ScopeKind>>,
    pub templates: bool,
    /// Whether the deprecated `spec.data` is accepted.
    pub whole_secrets: bool,
    /// Home and the keyring's namespace, where a Secret could become a key.
    pub key_namespaces: BTreeSet<String>,
    pub key_names: BTreeSet<String>,
}

impl Policy {
    /// Needs no key.
    pub fn admit(&self, sealed: &SealedSecret) -> Result<(), Failure> {
        let scope = sealed.scope().map_err(UnsealError::from)?.kind();
        if let Some(allowed) =
            self.allowed_scopes.as_ref().filter(|allowed| !allowed.contains(&scope))
        {
            return Err(Failure::ScopeRefused { scope, allowed: allowed.iter().join(", ") });
        }
        if !self.templates && !sealed.spec.template.data.is_empty() {
            return Err(Failure::TemplatesRefused);
        }
        if !self.whole_secrets && sealed.spec.whole_secret().is_some() {
            return Err(Failure::WholeSecretRefused);
        }
        Ok(())
    }

    /// Anybody can seal, so a SealedSecret that could write a key would let anybody plant one.
    /// It is asked of the Secret that would result and of the one that would be changed.
    pub fn guard_keys(&self, secret: &Secret) -> Result<(), Failure> {
        let is_key = secret.labels().contains_key(label::KEY)
            || self.key_names.contains(secret.name())
            || secret.name().starts_with(KeyringRef::DEFAULT_PREFIX)
            || keyring::is_keyring(secret);
        if is_key && self.key_namespaces.contains(secret.namespace()) {
            Err(Failure::KeyRefused)
        } else {
            Ok(())
        }
    }

    /// The part of the policy that bears on one namespace, for a receipt.
    pub(super) fn in_namespace(&self, namespace: &str) -> impl serde::Serialize {
        let scopes = self.allowed_scopes.as_ref().map(|allowed| allowed.iter().join(","));
        let guarded = self.key_namespaces.contains(namespace).then_some(&self.key_names);
        (scopes, self.templates, self.whole_secrets, guarded)
    }
}
