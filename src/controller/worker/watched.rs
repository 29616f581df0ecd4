//! What a worker keeps of each watched object: as little as will do.

use std::sync::Arc;

use k8s_openapi::Resource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::api::{SealedSecret, SecretVersion, shallow_metadata};

/// Which of an instance's two watches an object came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Selection {
    Labelled,
    Unlabelled,
}

pub trait Located {
    fn namespace(&self) -> &str;
}

/// A SealedSecret from the API server. Reading one never fails on its spec or status, so a
/// malformed object cannot spoil the list that it is in.
pub struct Watched {
    pub sealed: Arc<SealedSecret>,
    /// The spec does not have the fields' types, and `sealed` holds an empty one.
    pub malformed: bool,
}

impl<'de> Deserialize<'de> for Watched {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Object<'a> {
            #[serde(deserialize_with = "shallow_metadata")]
            metadata: ObjectMeta,
            #[serde(borrow)]
            spec: Option<&'a RawValue>,
            #[serde(borrow)]
            status: Option<&'a RawValue>,
        }
        let Object { metadata, spec, status } = Object::deserialize(deserializer)?;
        let spec = spec.and_then(|json| serde_json::from_str(json.get()).ok());
        let status =
            status.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default();
        let malformed = spec.is_none();
        Ok(Self {
            sealed: Arc::new(SealedSecret { metadata, spec: spec.unwrap_or_default(), status }),
            malformed,
        })
    }
}

impl Located for Watched {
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
    annotations: StubAnnotations,
    #[serde(default)]
    owner_references: Vec<StubOwner>,
}

#[derive(Default, Deserialize)]
struct StubAnnotations {
    #[serde(rename = "sealedsecrets.bitnami.com/patch")]
    patch: Option<Box<str>>,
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
