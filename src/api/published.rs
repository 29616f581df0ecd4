//! The ConfigMaps through which an instance claims a namespace and offers its certificate.

use super::{KeyringRef, Namespace, StringMap, split_list};

/// The ConfigMap that names the one instance that serves unlabelled objects in its namespace.
pub const UNLABELLED_CLAIM: &str = "tenantseal.unlabelled";

/// Names of the ConfigMaps' entries.
pub mod entry {
    pub const CERTIFICATE: &str = "cert.pem";
    pub const FINGERPRINTS: &str = "fingerprints";
    pub const LOST: &str = "lost";
    pub const RETIRED: &str = "retired";
    pub const HOME: &str = "home";
    pub const SERVICE: &str = "service";
    pub const KEYRING: &str = "keyring";
    /// In the claim on unlabelled objects.
    pub const CONTROLLER_ID: &str = "controller-id";
    /// In the ConfigMap that `--watch-namespaces-from` names.
    pub const NAMESPACES: &str = "namespaces";
}

/// What ConfigMap `tenantseal-<id>` says. An entry that is absent or malformed reads as none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Published {
    pub certificate: Option<String>,
    /// The keys that the instance can open with.
    pub fingerprints: Vec<String>,
    /// Keys that it once published, and that are now neither in the keyring nor retired.
    pub lost: Vec<String>,
    /// Keys that it has seen retired. This outlasts a rollback of the keyring, and erases nothing.
    pub retired: Vec<String>,
    pub home: Option<Namespace>,
    pub service: Option<String>,
    pub keyring: Option<KeyringRef>,
}

impl Published {
    pub fn read(data: &StringMap) -> Self {
        let text = |name: &str| data.get(name).map(|text| text.trim());
        let list = |name| split_list(text(name).unwrap_or("")).map(str::to_owned).collect();
        Self {
            certificate: data.get(entry::CERTIFICATE).cloned(),
            fingerprints: list(entry::FINGERPRINTS),
            lost: list(entry::LOST),
            retired: list(entry::RETIRED),
            home: text(entry::HOME).and_then(|text| text.parse().ok()),
            service: text(entry::SERVICE).filter(|n| super::is_object_name(n)).map(str::to_owned),
            keyring: text(entry::KEYRING).and_then(|text| text.parse().ok()),
        }
    }

    /// Every key that values may have been sealed with.
    pub fn listed_keys(&self) -> impl Iterator<Item = &String> {
        self.fingerprints.iter().chain(&self.lost)
    }

    pub fn entries(&self) -> StringMap {
        let lines = |list: &[String]| (!list.is_empty()).then(|| list.join("\n") + "\n");
        [
            (entry::CERTIFICATE, self.certificate.clone()),
            (entry::FINGERPRINTS, lines(&self.fingerprints)),
            (entry::LOST, lines(&self.lost)),
            (entry::RETIRED, lines(&self.retired)),
            (entry::HOME, self.home.as_ref().map(ToString::to_string)),
            (entry::SERVICE, self.service.clone()),
            (entry::KEYRING, self.keyring.as_ref().map(ToString::to_string)),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name.to_owned(), value?)))
        .collect()
    }
}
