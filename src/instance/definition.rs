//! The part of an instance's settings that its manifests follow from.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::{Value, json};

use super::backup::BackupRules;
use super::claim::Holder;
use super::joining::JoinRules;
use super::settings::{KeyringAddress, Settings};
use crate::api::{
    ControllerId, KeyringAccess, KeyringRef, Namespace, ObjectName, SealedSecret, Uid, label,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub id: ControllerId,
    pub home: Namespace,
    pub watched: BTreeSet<Namespace>,
    /// The UIDs of those watched namespaces that are not trusted by name.
    pub pins: BTreeMap<Namespace, Uid>,
    /// The ConfigMap in home that lists watched namespaces.
    pub list: Option<ObjectName>,
    pub keyring: KeyringAddress,
    pub access: KeyringAccess,
    pub claims_unlabelled: bool,
    pub imports_keys: bool,
    pub joining: Option<JoinRules>,
    pub copy_from: BTreeSet<Namespace>,
    pub backup: Option<BackupRules>,
}

impl Instance {
    /// As `tenantseal install` sets one up by default, watching nothing yet.
    pub fn new(id: &ControllerId, home: &Namespace) -> Self {
        Self {
            id: id.clone(),
            home: home.clone(),
            watched: BTreeSet::new(),
            pins: BTreeMap::new(),
            list: Some(id.list_name()),
            keyring: KeyringAddress::resolve(&KeyringRef::default_for(id), home),
            access: KeyringAccess::Manage,
            claims_unlabelled: false,
            imports_keys: false,
            joining: None,
            copy_from: BTreeSet::new(),
            backup: None,
        }
    }

    /// `watched` lacks what the list adds.
    pub fn of(settings: &Settings) -> Self {
        let Settings { id, home, keyring, flags } = settings;
        Self {
            id: id.clone(),
            home: home.clone(),
            watched: settings.coverage().listed().cloned().collect(),
            pins: BTreeMap::new(),
            list: flags.watch_namespaces_from.clone(),
            keyring: keyring.clone(),
            access: flags.keyring_access,
            claims_unlabelled: flags.claim_unlabelled,
            imports_keys: flags.import_keys,
            joining: settings.join_rules(),
            copy_from: settings.copy_from(),
            backup: settings.backup_rules(),
        }
    }

    /// Adds what [`super::listed_namespaces`] has read.
    pub fn watch(&mut self, listed: BTreeMap<Namespace, Option<Uid>>) {
        for (namespace, uid) in listed {
            self.pins.extend(uid.map(|uid| (namespace.clone(), uid)));
            self.watched.insert(namespace);
        }
    }

    pub fn holder(&self) -> Holder {
        Holder::new(&self.id, &self.home)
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
        args.extend(self.joining.iter().flat_map(JoinRules::args));
        if !self.copy_from.is_empty() {
            args.push(format!("--copy-from={}", self.copy_from.iter().join(",")));
        }
        args.extend(self.backup.iter().flat_map(BackupRules::args));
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
