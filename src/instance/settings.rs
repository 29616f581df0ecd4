//! A controller's settings: its flags, with the defaults that depend on where it runs worked out.

use std::collections::BTreeSet;
use std::fmt;

use super::backup::BackupRules;
use super::flags::Flags;
use super::joining::JoinRules;
use crate::api::{ControllerId, KeyringRef, Namespace, ObjectName};
use crate::crypto::{EnvelopeKind, FileRecipients};
use crate::keyring::{KeySettings, RenewalPolicy};

#[derive(Clone)]
pub struct Settings {
    pub id: ControllerId,
    pub home: Namespace,
    pub keyring: KeyringAddress,
    pub flags: Flags,
}

/// A [`KeyringRef`] with its namespace filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyringAddress {
    pub namespace: Namespace,
    pub name: ObjectName,
}

/// The namespaces that an instance serves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Coverage {
    Listed(BTreeSet<Namespace>),
    WholeCluster,
}

impl Settings {
    /// `runs_in` is the pod's namespace, or the context's.
    pub fn new(flags: Flags, runs_in: &Namespace) -> Self {
        let home = flags.namespace.as_ref().unwrap_or(runs_in).clone();
        let id = flags.controller_id.clone().unwrap_or_else(|| home.clone().into());
        let keyring = flags.keyring.clone().unwrap_or_else(|| KeyringRef::default_for(&id));
        Self { keyring: KeyringAddress::resolve(&keyring, &home), id, home, flags }
    }

    /// What the flags alone say. The ConfigMap of `--watch-namespaces-from` can add more.
    pub fn coverage(&self) -> Coverage {
        let flags = &self.flags;
        if flags.serves_whole_cluster() {
            return Coverage::WholeCluster;
        }
        let additional = flags.additional_namespaces.clone().unwrap_or_default();
        let mut namespaces = flags.watch_namespaces.clone().unwrap_or_default();
        let names_none = namespaces.is_empty() && flags.watch_namespaces_from.is_none();
        if names_none || !additional.is_empty() {
            namespaces.insert(self.home.clone());
        }
        namespaces.extend(additional);
        Coverage::Listed(namespaces)
    }

    pub fn join_rules(&self) -> Option<JoinRules> {
        Some(JoinRules {
            from: self.flags.join_from.clone()?,
            namespaces: self.flags.join_namespaces.clone()?,
            scopes: self.flags.join_scopes.clone().map(BTreeSet::from_iter),
        })
    }

    /// The namespaces whose SealedSecrets may be copied into others.
    pub fn copy_from(&self) -> BTreeSet<Namespace> {
        self.flags.copy_from.clone().unwrap_or_default()
    }

    /// Each once, and RSA first.
    pub fn envelopes(&self) -> Vec<EnvelopeKind> {
        EnvelopeKind::ALL.into_iter().filter(|kind| self.flags.envelopes.contains(kind)).collect()
    }

    pub fn backup_rules(&self) -> Option<BackupRules> {
        let to = FileRecipients::new(self.flags.backup_to.clone()).ok()?;
        Some(BackupRules { to, also_in: self.flags.backup_in.clone().unwrap_or_default() })
    }

    /// Whether the keyring is to be stored wrapped.
    pub fn wraps_keyring(&self) -> bool {
        self.flags.keyring_identity.is_some() && !self.flags.keyring_unwrap
    }

    pub fn key_settings(&self) -> KeySettings {
        KeySettings {
            size: self.flags.key_size,
            validity: self.flags.key_ttl,
            common_name: self.flags.my_cn.clone().unwrap_or_default(),
        }
    }

    pub fn renewal(&self) -> RenewalPolicy {
        RenewalPolicy {
            period: self.flags.rotate_period.unwrap_or(self.flags.key_renew_period),
            cutoff: self.flags.key_cutoff_time.and_then(|cutoff| cutoff.0),
        }
    }

    /// Charts pass an empty text for "not set".
    pub fn label_selector(&self) -> Option<&String> {
        self.flags.label_selector.as_ref().filter(|selector| !selector.trim().is_empty())
    }

    /// Bitnami's Role grants neither Leases nor ConfigMaps. `--leader-elect=false` says that this
    /// process is alone, so only then may it work without the ConfigMaps that keep rivals apart.
    pub fn may_work_without_config_maps(&self) -> bool {
        !self.flags.leader_elect
    }

    /// Arguments that give these settings wherever they are read, with no variable.
    pub fn as_arguments(&self) -> Vec<String> {
        let mut given = self.flags.given.clone();
        given.remove("--kubeconfig");
        given.insert("--namespace".into(), self.home.to_string());
        given.insert("--controller-id".into(), self.id.to_string());
        given.insert("--keyring".into(), self.keyring.to_string());
        given.iter().map(|(flag, value)| format!("{flag}={value}")).collect()
    }
}

impl Coverage {
    pub fn union(self, other: Self) -> Self {
        match (self, other) {
            (Self::Listed(ours), Self::Listed(theirs)) => Self::Listed(&ours | &theirs),
            _ => Self::WholeCluster,
        }
    }

    /// Where to list SealedSecrets; None stands for the whole cluster.
    pub fn scopes(&self) -> Vec<Option<&Namespace>> {
        match self {
            Self::Listed(namespaces) => namespaces.iter().map(Some).collect(),
            Self::WholeCluster => vec![None],
        }
    }

    /// The namespaces besides home in which the instance keeps a record. With `--all-namespaces`
    /// there are none.
    pub fn listed(&self) -> impl Iterator<Item = &Namespace> {
        self.scopes().into_iter().flatten()
    }
}

impl KeyringAddress {
    pub fn resolve(keyring: &KeyringRef, home: &Namespace) -> Self {
        Self { namespace: keyring.namespace_or(home).clone(), name: keyring.name.clone() }
    }
}

impl From<KeyringAddress> for KeyringRef {
    fn from(KeyringAddress { namespace, name }: KeyringAddress) -> Self {
        Self { namespace: Some(namespace), name }
    }
}

impl fmt::Display for KeyringAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
