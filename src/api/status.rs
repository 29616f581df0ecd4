//! A SealedSecret's status. It uses only the fields that Bitnami's CRD keeps.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{SealedSecret, SecretVersion, null_as_empty, split_list};

/// Types and values of conditions.
pub mod condition {
    pub const SYNCED: &str = "Synced";
    pub const READY: &str = "Ready";
    pub const STALLED: &str = "Stalled";
    pub const RECEIPT: &str = "Receipt";
    pub const TRUE: &str = "True";
    pub const FALSE: &str = "False";
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(deserialize_with = "null_as_empty")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub type_: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<String>,
}

impl Condition {
    pub fn is_true(&self) -> bool {
        self.status == condition::TRUE
    }
}

impl Status {
    pub fn condition(&self, type_: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }

    pub fn receipt(&self) -> Option<Receipt> {
        Receipt::parse(&self.condition(condition::RECEIPT)?.message)
    }
}

impl SealedSecret {
    /// The status, if it speaks of the present generation.
    pub fn current_status(&self) -> Option<&Status> {
        let observed = self.status.observed_generation?;
        (Some(observed) == self.metadata.generation).then_some(&self.status)
    }
}

/// The `reason` of the `Synced` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(test, feature = "programs"), derive(clap::ValueEnum))]
pub enum Reason {
    Unsealed,
    NoMatchingKey,
    ScopeMismatch,
    InvalidSpec,
    TemplateFailed,
    NotManaged,
    SecretImmutable,
    Refused,
    ApiError,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Proof of work already done, left for the next controller process. It holds no hash of a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// A digest of the ciphertext and of all else that decides the Secret.
    pub inputs: String,
    pub secret: SecretVersion,
    /// Fingerprints of the keys that opened the values.
    pub keys: Vec<String>,
}

impl Receipt {
    fn parse(text: &str) -> Option<Self> {
        let mut words = text.strip_prefix("v1 ")?.split(' ');
        let mut field = |name| words.next()?.strip_prefix(name);
        let inputs = field("inputs=")?.to_owned();
        let (uid, resource_version) = field("secret=")?.split_once('@')?;
        let secret = SecretVersion { uid: uid.into(), resource_version: resource_version.into() };
        let keys = split_list(field("keys=")?).map(str::to_owned).collect();
        Some(Self { inputs, secret, keys })
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { inputs, secret: SecretVersion { uid, resource_version }, keys } = self;
        write!(f, "v1 inputs={inputs} secret={uid}@{resource_version} keys={}", keys.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(feature = "programs")]
    #[test]
    fn the_troubleshooting_page_has_a_section_for_each_reason() {
        let page = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/troubleshooting.md");
        let page = std::fs::read_to_string(page).unwrap();
        for reason in <Reason as clap::ValueEnum>::value_variants() {
            assert!(page.contains(&format!("\n### {reason}\n")), "{reason}");
        }
    }

    #[test]
    fn a_receipt_reads_back_and_another_version_does_not() {
        let text = "v1 inputs=ab secret=u-1@42 keys=SHA256:a+/,SHA256:b";
        let receipt = Receipt::parse(text).unwrap();
        assert_eq!(receipt.keys, ["SHA256:a+/", "SHA256:b"]);
        assert_eq!(receipt.to_string(), text);
        assert_eq!(Receipt::parse(&text.replace("v1", "v2")), None);
    }
}
