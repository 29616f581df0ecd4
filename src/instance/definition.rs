//! One instance's settings, and the names and arguments that follow from them.

use std::collections::BTreeSet;
use std::fmt;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::api::{
    ControllerId, KeyringAccess, KeyringRef, NameError, Namespace, SealedSecret, label, split_list,
};

/// A [`KeyringRef`] with its namespace filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyringAddress {
    pub namespace: Namespace,
    pub name: String,
}

impl KeyringAddress {
    pub fn resolve(keyring: &KeyringRef, home: &Namespace) -> Self {
        Self { namespace: keyring.namespace_or(home).clone(), name: keyring.name.clone() }
    }
}

impl fmt::Display for KeyringAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub id: ControllerId,
    pub home: Namespace,
    pub watched: BTreeSet<Namespace>,
    /// The ConfigMap in home that lists watched namespaces.
    pub list: Option<String>,
    pub keyring: KeyringAddress,
    pub access: KeyringAccess,
    pub claims_unlabelled: bool,
    pub imports_keys: bool,
}

pub fn parse_namespace_list(text: &str) -> Result<BTreeSet<Namespace>, NameError> {
    split_list(text).map(str::parse).collect()
}

impl Instance {
    /// As `tenantseal install` sets one up by default, watching nothing yet.
    pub fn new(id: &ControllerId, home: &Namespace) -> Self {
        Self {
            id: id.clone(),
            home: home.clone(),
            watched: BTreeSet::new(),
            // An id has no dot, so this is no other instance's published ConfigMap.
            list: Some(format!("{}.namespaces", id.object_name())),
            keyring: KeyringAddress::resolve(&KeyringRef::default_for(id), home),
            access: KeyringAccess::Manage,
            claims_unlabelled: false,
            imports_keys: false,
        }
    }

    /// Reads a controller's arguments back. `watched` lacks what the list adds.
    pub fn from_args(
        id: &ControllerId,
        home: &Namespace,
        args: &[String],
    ) -> Result<Self, NameError> {
        let value = |flag| flag_value(args, flag);
        let mut instance = Self::new(id, home);
        instance.list = value("--watch-namespaces-from").map(str::to_owned);
        let by_default = if instance.list.is_some() { "" } else { home.as_str() };
        instance.watched = parse_namespace_list(value("--watch-namespaces").unwrap_or(by_default))?;
        if let Some(additional) = value("--additional-namespaces") {
            instance.watched.extend(parse_namespace_list(&format!("{home},{additional}"))?);
        }
        if let Some(keyring) = value("--keyring") {
            instance.keyring = KeyringAddress::resolve(&keyring.parse()?, home);
        }
        if value("--keyring-access") == Some("read") {
            instance.access = KeyringAccess::Read;
        }
        instance.claims_unlabelled = switch_value(args, "--claim-unlabelled") == Some(true);
        instance.imports_keys = switch_value(args, "--import-keys") == Some(true);
        Ok(instance)
    }

    pub fn args(&self) -> Vec<String> {
        let mut args = vec![
            format!("--controller-id={}", self.id),
            match &self.list {
                Some(list) => format!("--watch-namespaces-from={list}"),
                None => format!("--watch-namespaces={}", self.watched.iter().join(",")),
            },
            format!("--keyring={}", self.keyring),
        ];
        let optional = [
            (self.access == KeyringAccess::Read, "--keyring-access=read"),
            (self.claims_unlabelled, "--claim-unlabelled"),
            (self.imports_keys, "--import-keys"),
        ];
        args.extend(optional.iter().filter(|(is_on, _)| *is_on).map(|(_, arg)| (*arg).to_owned()));
        args
    }

    /// By its label alone.
    pub fn serves(&self, sealed: &SealedSecret) -> bool {
        sealed.controller_id().map_or(self.claims_unlabelled, |label| label == self.id.as_str())
    }

    /// Of its Deployment, ServiceAccount, Service, Lease and published ConfigMap.
    pub fn name(&self) -> String {
        self.id.object_name()
    }

    pub(super) fn selector(&self) -> Value {
        json!({"app.kubernetes.io/name": "tenantseal", label::CONTROLLER_ID: self.id})
    }

    pub(super) fn metadata(&self, namespace: &Namespace, name: &str) -> Value {
        json!({"name": name, "namespace": namespace, "labels": self.selector()})
    }
}

/// The last value of `--flag=value` or `--flag value`; "" for a bare switch.
pub fn flag_value<'a>(args: &'a [String], flag: &str) -> Option<&'a str> {
    args.iter().enumerate().rev().find_map(|(index, arg)| match arg.strip_prefix(flag)? {
        "" => {
            Some(args.get(index + 1).filter(|next| !next.starts_with('-')).map_or("", |next| next))
        }
        rest => rest.strip_prefix('='),
    })
}

pub fn switch_value(args: &[String], flag: &str) -> Option<bool> {
    flag_value(args, flag).map(|value| !value.starts_with(['f', 'F', '0']))
}
