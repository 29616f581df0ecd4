//! SealedSecrets as the API server returns them, which its schema lets be malformed in places.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{SealedSecret, shallow_metadata};

/// A SealedSecret from the API server. Reading one never fails on its spec or status, so a
/// malformed object cannot spoil the list that it is in.
#[derive(Clone, Debug)]
pub struct LiveObject {
    pub sealed: Arc<SealedSecret>,
    /// The spec does not have the fields' types, and `sealed` holds an empty one.
    pub malformed: bool,
}

impl<'de> Deserialize<'de> for LiveObject {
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
