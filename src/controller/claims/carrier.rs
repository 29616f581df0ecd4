//! The object that carries a claim: a ConfigMap, or for `--all-namespaces` a Secret, since that is
//! the only kind which such an instance may create outside its home.

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::claimant::Stored;
use crate::api::{ControllerId, Secret, StringMap, label};
use crate::controller::client::Kind;
use crate::instance::Published;

pub trait Carrier:
    k8s_openapi::Metadata<Ty = ObjectMeta>
    + Clone
    + Default
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    const COLLECTION: Kind;

    fn entries(&self) -> Option<&StringMap>;
    fn set_entries(&mut self, entries: StringMap);
    fn is_immutable(&self) -> bool;

    fn with(mut self, published: &Published, id: &ControllerId) -> Self {
        let labels = self.metadata_mut().labels.get_or_insert_default();
        labels.insert(label::CONTROLLER_ID.into(), id.to_string());
        self.set_entries(published.entries());
        self
    }

    fn read(&self, id: &ControllerId) -> Stored {
        let published = self.entries().map(Published::read).unwrap_or_default();
        let tidied = self.clone().with(&published, id);
        Stored {
            uid: self.metadata().uid.clone().unwrap_or_default(),
            needs_rewrite: tidied.entries() != self.entries()
                || tidied.metadata() != self.metadata(),
            is_immutable: self.is_immutable(),
            published,
        }
    }
}

impl Carrier for ConfigMap {
    const COLLECTION: Kind = Kind::ConfigMaps;

    fn entries(&self) -> Option<&StringMap> {
        self.data.as_ref()
    }

    fn set_entries(&mut self, entries: StringMap) {
        self.data = Some(entries);
    }

    fn is_immutable(&self) -> bool {
        self.immutable == Some(true)
    }
}

/// Its entries are annotations, which `kubectl describe` shows.
impl Carrier for Secret {
    const COLLECTION: Kind = Kind::Secrets;

    fn entries(&self) -> Option<&StringMap> {
        self.metadata.annotations.as_ref()
    }

    fn set_entries(&mut self, entries: StringMap) {
        self.metadata.annotations.get_or_insert_default().extend(entries);
    }

    fn is_immutable(&self) -> bool {
        false
    }
}
