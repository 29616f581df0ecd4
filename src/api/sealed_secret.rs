//! Bitnami's `SealedSecret`. The spec is theirs, field for field; our extensions are annotations.
//!
//! The comments on the fields of the spec and the status are the descriptions in the CRD.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::{Scope, ScopeError, Status, StringMap, annotation, label, null_as_empty, split_list};

/// Reading does not check `apiVersion` and `kind`; writing supplies them.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct SealedSecret {
    #[serde(default, deserialize_with = "super::shallow_metadata")]
    pub metadata: ObjectMeta,
    pub spec: Spec,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "programs", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "programs", schemars(extend("required" = ["encryptedData"])))]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// All of the Secret that is not sealed.
    #[serde(default, deserialize_with = "null_as_empty")]
    pub template: SecretTemplate,
    /// Deprecated: a whole Secret, sealed as one value.
    #[cfg_attr(feature = "programs", schemars(extend("format" = "byte")))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<String>,
    /// Each item's sealed value, in base64.
    #[serde(default, deserialize_with = "null_as_empty")]
    pub encrypted_data: StringMap,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "programs", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct SecretTemplate {
    #[cfg_attr(feature = "programs", schemars(extend("nullable" = true, "x-kubernetes-preserve-unknown-fields" = true)))]
    #[serde(deserialize_with = "null_as_empty")]
    pub metadata: TemplateMetadata,
    /// The Secret's type.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub type_: Option<String>,
    /// Whether the Secret is immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub immutable: Option<bool>,
    /// More items, each a Go template over the decrypted ones.
    #[cfg_attr(feature = "programs", schemars(extend("nullable" = true)))]
    #[serde(deserialize_with = "null_as_empty", skip_serializing_if = "StringMap::is_empty")]
    pub data: StringMap,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "programs", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct TemplateMetadata {
    /// The name at the time of sealing. The Secret takes the SealedSecret's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The namespace at the time of sealing. The Secret takes the SealedSecret's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The Secret's labels.
    #[serde(deserialize_with = "null_as_empty", skip_serializing_if = "StringMap::is_empty")]
    pub labels: StringMap,
    /// The Secret's annotations.
    #[serde(deserialize_with = "null_as_empty", skip_serializing_if = "StringMap::is_empty")]
    pub annotations: StringMap,
    #[serde(deserialize_with = "null_as_empty", skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<String>,
}

super::namespaced_resource!(
    SealedSecret,
    "bitnami.com",
    "v1alpha1",
    "bitnami.com/v1alpha1",
    "SealedSecret",
    "sealedsecrets"
);

impl Serialize for SealedSecret {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use k8s_openapi::Resource;
        use serde::ser::SerializeMap;

        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("apiVersion", Self::API_VERSION)?;
        object.serialize_entry("kind", Self::KIND)?;
        object.serialize_entry("metadata", &self.metadata)?;
        object.serialize_entry("spec", &self.spec)?;
        if self.status != Status::default() {
            object.serialize_entry("status", &self.status)?;
        }
        object.end()
    }
}

impl SealedSecret {
    pub fn scope(&self) -> Result<Scope, ScopeError> {
        Scope::of(self.annotations())
    }

    pub fn controller_id(&self) -> Option<&str> {
        self.labels().get(label::CONTROLLER_ID).map(String::as_str)
    }

    /// Fingerprints of the keys that the file says it was sealed with. A hint, never a proof.
    pub fn sealed_with(&self) -> impl Iterator<Item = &str> {
        self.listed(annotation::SEALED_WITH)
    }

    /// Items that feed templates and stay out of the Secret.
    pub fn omitted(&self) -> impl Iterator<Item = &str> {
        self.listed(annotation::OMIT)
    }

    /// Items that have both a ciphertext and a template. The ciphertext wins.
    pub fn shadowed_templates(&self) -> impl Iterator<Item = &str> {
        let templates = self.spec.template.data.keys().map(String::as_str);
        templates.filter(|item| self.spec.encrypted_data.contains_key(*item))
    }

    fn listed(&self, annotation: &str) -> impl Iterator<Item = &str> + use<'_> {
        split_list(self.annotations().get(annotation).map_or("", String::as_str))
    }
}

impl Spec {
    /// The deprecated whole-Secret envelope, if there is one.
    pub fn whole_secret(&self) -> Option<&str> {
        self.data.as_deref().filter(|data| !data.is_empty())
    }
}
