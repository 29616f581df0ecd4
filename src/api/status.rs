//! A SealedSecret's status. It uses only the fields that Bitnami's CRD keeps.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{SecretVersion, null_as_empty, split_list};

/// Types and values of conditions.
pub mod condition {
    pub const SYNCED: &str = "Synced";
    pub const READY: &str = "Ready";
    pub const STALLED: &str = "Stalled";
    pub const RECEIPT: &str = "Receipt";
    pub const COPIED: &str = "Copied";
    pub const COPY_RECEIPT: &str = "CopyReceipt";
    pub const TRUE: &str = "True";
    pub const FALSE: &str = "False";
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "programs", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The generation that the conditions describe; -1 until a controller has looked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(deserialize_with = "null_as_empty")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "programs", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "programs", schemars(extend("required" = ["type", "status"])))]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    /// Synced, Ready, Stalled, Receipt, Copied or CopyReceipt.
    #[serde(rename = "type")]
    pub type_: String,
    /// True, False or Unknown.
    pub status: String,
    /// The cause, as one word for programs.
    pub reason: String,
    /// The cause and its fix, for people.
    pub message: String,
    #[cfg_attr(feature = "programs", schemars(extend("format" = "date-time")))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_update_time: Option<String>,
    #[cfg_attr(feature = "programs", schemars(extend("format" = "date-time")))]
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

    pub fn is_synced(&self) -> bool {
        self.condition(condition::SYNCED).is_some_and(Condition::is_true)
    }

    /// What a tenantseal controller noted of the object that it reported on. Bitnami's controller
    /// updates only `Synced` and the generation, so a stamp from before its report does not count.
    pub fn stamp(&self) -> Option<Stamp> {
        self.condition(condition::READY)?;
        let stamp = match self.condition(condition::STALLED) {
            Some(stalled) => Stamp::at_end_of(&stalled.message)?,
            None => self.receipt()?.stamp?,
        };
        (Some(stamp.generation) == self.observed_generation).then_some(stamp)
    }

    pub fn receipt(&self) -> Option<Receipt> {
        Receipt::parse(&self.condition(condition::RECEIPT)?.message)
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
    SecretAltered,
    Contested,
    Refused,
    ApiError,
}

impl Reason {
    /// The failures that can end with nothing changed. For the others, a person must act.
    pub const TRANSIENT: [Self; 2] = [Self::ApiError, Self::Contested];
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Names the state of an object that a status was made for. The generation alone cannot: it stays
/// when annotations change, and starts again when the object is restored from a backup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub generation: i64,
    pub digest: String,
}

impl Stamp {
    /// A failure has no receipt, so the stamp ends the message of `Stalled`.
    pub fn appended_to(&self, message: &str) -> String {
        format!("{message} [object {self}]")
    }

    fn at_end_of(message: &str) -> Option<Self> {
        Self::parse(message.strip_suffix(']')?.rsplit_once(" [object ")?.1)
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let (generation, digest) = text.split_once('-')?;
        Some(Self { generation: generation.parse().ok()?, digest: digest.to_owned() })
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.generation, self.digest)
    }
}

/// Proof of work already done, left for the next controller process. It holds no hash of a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// A digest of the ciphertext and of all else that decides the Secret.
    pub inputs: String,
    /// None in a receipt of the first release.
    pub stamp: Option<Stamp>,
    pub secret: SecretVersion,
    /// Fingerprints of the keys that opened the values.
    pub keys: Vec<String>,
}

impl Receipt {
    fn parse(text: &str) -> Option<Self> {
        let mut words = text.strip_prefix("v1 ")?.split(' ');
        let mut field = |name| words.next()?.strip_prefix(name);
        let mut inputs = field("inputs=")?.split('.');
        let (inputs, stamp) = (inputs.next()?.to_owned(), inputs.next().and_then(Stamp::parse));
        let (uid, resource_version) = field("secret=")?.split_once('@')?;
        let secret = SecretVersion { uid: uid.into(), resource_version: resource_version.into() };
        let keys = split_list(field("keys=")?).map(str::to_owned).collect();
        Some(Self { inputs, stamp, secret, keys })
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { inputs, stamp, secret: SecretVersion { uid, resource_version }, keys } = self;
        write!(f, "v1 inputs={inputs}")?;
        stamp.iter().try_for_each(|stamp| write!(f, ".{stamp}"))?;
        write!(f, " secret={uid}@{resource_version} keys={}", keys.join(","))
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

        let text = text.replace("=ab", "=ab.3-cd");
        let stamped = Receipt::parse(&text).unwrap();
        assert_eq!(stamped.stamp, Some(Stamp { generation: 3, digest: "cd".into() }));
        assert_eq!((stamped.inputs.as_str(), stamped.to_string()), ("ab", text));
    }
}
