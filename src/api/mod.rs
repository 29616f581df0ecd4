//! The objects that tenantseal reads and writes, and the names that it gives them.

pub mod annotation;
mod copies;
pub mod label;
mod live;
mod metadata;
mod names;
mod scope;
mod sealed_secret;
mod secret;
mod status;

pub use copies::{CopyReason, CopyReceipt, Reach};
pub use live::LiveObject;
pub use metadata::shallow_metadata;
pub use names::{
    ControllerId, KeyringAccess, KeyringRef, NameError, Namespace, ObjectName, Uid, is_item_name,
    is_object_name,
};
pub use scope::{NamespaceList, Scope, ScopeError, ScopeKind};
pub use sealed_secret::{SealedSecret, SecretTemplate, Spec, TemplateMetadata};
pub use secret::{Plaintext, Secret, SecretVersion};
pub use status::{Condition, Reason, Receipt, Stamp, Status, condition};

pub type StringMap = std::collections::BTreeMap<String, String>;

/// The entries of a list that is separated by commas or white space.
pub fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|entry| !entry.is_empty())
}

/// Old files carry `null` where they mean "none".
fn null_as_empty<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    Ok(<Option<T> as serde::Deserialize>::deserialize(deserializer)?.unwrap_or_default())
}

/// Lets `kube::Api` serve one of our own namespaced types.
macro_rules! namespaced_resource {
    ($type:ty, $group:literal, $version:literal, $api_version:literal, $kind:literal, $plural:literal) => {
        impl k8s_openapi::Resource for $type {
            const API_VERSION: &'static str = $api_version;
            const GROUP: &'static str = $group;
            const KIND: &'static str = $kind;
            const VERSION: &'static str = $version;
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = k8s_openapi::NamespaceResourceScope;
        }

        impl k8s_openapi::Metadata for $type {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }

        impl $type {
            pub(crate) fn name(&self) -> &str {
                self.metadata.name.as_deref().unwrap_or_default()
            }

            pub(crate) fn namespace(&self) -> &str {
                self.metadata.namespace.as_deref().unwrap_or_default()
            }

            pub(crate) fn labels(&self) -> &super::StringMap {
                self.metadata.labels.as_ref().unwrap_or(&super::NO_ENTRIES)
            }

            pub(crate) fn annotations(&self) -> &super::StringMap {
                self.metadata.annotations.as_ref().unwrap_or(&super::NO_ENTRIES)
            }
        }
    };
}
use namespaced_resource;

static NO_ENTRIES: StringMap = StringMap::new();
