//! Names that are checked once, and are then safe in a URL, a selector or a label.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
pub enum NameError {
    #[error(
        "{text:?} is not a valid {what}: use at most 63 lowercase letters, digits and '-', \
         with no '-' at either end"
    )]
    NotALabel { what: &'static str, text: String },
    #[error("{0:?} is not a valid name: use lowercase letters, digits, '-' and '.'")]
    NotAnObjectName(String),
}

fn is_dns_part(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('-')
        && !text.ends_with('-')
        && text.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
}

pub(super) fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_part(text)
}

/// Whether the API server takes this as the name of a Secret or ConfigMap.
pub fn is_object_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_part)
}

/// Whether the API server takes this as the name of an item in a Secret.
pub fn is_item_name(text: &str) -> bool {
    (1..=253).contains(&text.len())
        && text != "."
        && !text.starts_with("..")
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b))
}

macro_rules! checked_name {
    ($(#[$doc:meta])* $type:ident, $is_valid:expr, $error:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $type(String);

        impl $type {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $type {
            type Error = NameError;

            fn try_from(text: String) -> Result<Self, NameError> {
                if $is_valid(&text) { Ok(Self(text)) } else { Err($error(text)) }
            }
        }

        impl FromStr for $type {
            type Err = NameError;

            fn from_str(text: &str) -> Result<Self, NameError> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

checked_name!(
    /// Names one controller instance; it serves the SealedSecrets that carry this as a label.
    ControllerId,
    is_dns_label,
    |text| NameError::NotALabel { what: "controller id", text }
);
checked_name!(Namespace, is_dns_label, |text| NameError::NotALabel { what: "namespace", text });
checked_name!(
    /// Tells an object from any other that has had its name.
    Uid,
    is_dns_label,
    |text| NameError::NotALabel { what: "UID", text }
);
checked_name!(
    /// The name of a Secret, ConfigMap or the like.
    ObjectName,
    is_object_name,
    NameError::NotAnObjectName
);

impl Namespace {
    /// Every cluster has it, and only the cluster's admins write there.
    pub fn kube_public() -> Self {
        Self("kube-public".into())
    }
}

impl ControllerId {
    /// The name of the instance's ConfigMaps, Lease and Service.
    pub fn object_name(&self) -> String {
        format!("tenantseal-{self}")
    }

    /// The ConfigMap that holds the encrypted backup of its keyring.
    pub fn backup_name(&self) -> String {
        format!("{}.backup", self.object_name())
    }

    /// The ConfigMap in which `install` and the chart list the namespaces. An id has no dot, so
    /// this is no other instance's published ConfigMap.
    pub fn list_name(&self) -> ObjectName {
        ObjectName(format!("{}.namespaces", self.object_name()))
    }
}

/// An instance that is given no id takes its home's name.
impl From<Namespace> for ControllerId {
    fn from(home: Namespace) -> Self {
        Self(home.0)
    }
}

/// `[NAMESPACE/]NAME` of a keyring Secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyringRef {
    pub namespace: Option<Namespace>,
    pub name: ObjectName,
}

impl KeyringRef {
    pub const DEFAULT_PREFIX: &str = "tenantseal-keyring-";

    pub fn default_for(id: &ControllerId) -> Self {
        Self { namespace: None, name: ObjectName(format!("{}{id}", Self::DEFAULT_PREFIX)) }
    }

    pub fn namespace_or<'a>(&'a self, home: &'a Namespace) -> &'a Namespace {
        self.namespace.as_ref().unwrap_or(home)
    }
}

impl FromStr for KeyringRef {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let (namespace, name) = match text.split_once('/') {
            Some((namespace, name)) => (Some(namespace.parse()?), name),
            None => (None, text),
        };
        Ok(Self { namespace, name: name.parse()? })
    }
}

impl fmt::Display for KeyringRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => self.name.fmt(f),
        }
    }
}

/// What an instance may do with its keyring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "programs", derive(clap::ValueEnum))]
pub enum KeyringAccess {
    /// Create and renew keys
    Manage,
    /// Only use the keys that another instance manages
    Read,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_could_change_a_selector_or_a_url_is_no_name() {
        for text in ["", "a,b", "a=b", "a/b", "a?b", "A", "-a", "a-", "a b", "é", &"a".repeat(64)]
        {
            assert!(text.parse::<ControllerId>().is_err(), "{text}");
        }
        for text in ["a/b/c", "/a", "a/", "..", "a/b?c"] {
            assert!(text.parse::<KeyringRef>().is_err(), "{text}");
        }
        assert_eq!("red/keys.v1".parse::<KeyringRef>().unwrap().to_string(), "red/keys.v1");
    }

    #[test]
    fn item_names_follow_the_api_server() {
        assert!([".dockerconfigjson", "A_b-c.d", "0123"].into_iter().all(is_item_name));
        assert!(!["", ".", "..", "..a", "bad key/x", "é"].into_iter().any(is_item_name));
    }
}
