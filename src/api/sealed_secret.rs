//! Bitnami's `SealedSecret`. The spec is theirs, field for field; our extensions are annotations.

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
#[serde(rename_all = "camelCase")]
pub struct Spec {
    #[serde(default, deserialize_with = "null_as_empty")]
    pub template: SecretTemplate,
    /// Deprecated: one envelope around a whole Secret as JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<String>,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub encrypted_data: StringMap,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SecretTemplate {
    #[serde(deserialize_with = "null_as_empty")]
    pub metadata: TemplateMetadata,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub type_: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub immutable: Option<bool>,
    /// Go templates, by item.
    #[serde(deserialize_with = "null_as_empty", skip_serializing_if = "StringMap::is_empty")]
    pub data: StringMap,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TemplateMetadata {
    /// The name at the time of sealing. It serves diagnosis only, as does the namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    #[serde(deserialize_with = "null_as_empty", skip_serializing_if = "StringMap::is_empty")]
    pub labels: StringMap,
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
