//! What a worker keeps of each watched object: as little as will do.

use k8s_openapi::Resource;
use serde::Deserialize;

use crate::api::{ControllerId, LiveObject, Namespace, SealedSecret, SecretVersion};

/// Which of an instance's two watches an object came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Selection {
    Labelled,
    Unlabelled,
}

pub trait Located {
    fn namespace(&self) -> &str;
}

impl Located for LiveObject {
    fn namespace(&self) -> &str {
        self.sealed.namespace()
    }
}

/// Of anybody's Secret we keep its name and version. Annotations can hold values, and megabytes.
#[derive(Deserialize)]
pub struct SecretStub {
    metadata: StubMetadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StubMetadata {
    name: String,
    namespace: String,
    uid: String,
    resource_version: String,
    #[serde(default)]
    labels: StubLabels,
    #[serde(default)]
    annotations: StubAnnotations,
    #[serde(default)]
    owner_references: Vec<StubOwner>,
}

#[derive(Default, Deserialize)]
struct StubAnnotations {
    #[serde(rename = "sealedsecrets.bitnami.com/patch")]
    patch: Option<Box<str>>,
    #[serde(rename = "tenantseal.dev/copy-of")]
    copy_of: Option<Box<str>>,
}

#[derive(Default, Deserialize)]
struct StubLabels {
    #[serde(rename = "tenantseal.dev/copied-by")]
    copied_by: Option<Box<str>>,
}

#[derive(Deserialize)]
struct StubOwner {
    kind: Box<str>,
}

impl SecretStub {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }

    /// Whether it is somebody else's, who lets us add to it.
    pub fn is_only_patched(&self) -> bool {
        let StubMetadata { annotations, owner_references, .. } = &self.metadata;
        annotations.patch.as_deref() == Some("true")
            && !owner_references.iter().any(|owner| &*owner.kind == SealedSecret::KIND)
    }

    /// The namespace of its source, if it says that this instance made it as a copy.
    pub fn copied_from(&self, by: &ControllerId) -> Option<Namespace> {
        let StubMetadata { labels, annotations, name: own_name, .. } = &self.metadata;
        let (from, name) = annotations.copy_of.as_deref()?.split_once('/')?;
        from.parse()
            .ok()
            .filter(|_| name == own_name && labels.copied_by.as_deref() == Some(by.as_str()))
    }

    pub fn into_entry(self) -> (String, SecretVersion) {
        let StubMetadata { name, uid, resource_version, .. } = self.metadata;
        (name, SecretVersion { uid, resource_version })
    }
}

impl Located for SecretStub {
    fn namespace(&self) -> &str {
        &self.metadata.namespace
    }
}
