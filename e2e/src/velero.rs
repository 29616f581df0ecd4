//! A restore from a backup, with the requests that Velero makes.

use serde_json::{Value, json};

use crate::api::{Api, Kind};
use crate::http::Reply;
use crate::objects::{name_of, namespace_of};

impl Api {
    /// Creates the object with no identity, owners or status, then puts its `managedFields` back.
    /// The reply is that of the last request, or of the first that failed.
    pub fn restore_as_velero(&self, backup: &Value) -> Reply {
        let (kind, namespace) = (Kind::of(backup), namespace_of(backup));
        let mut object = backup.clone();
        object.as_object_mut().unwrap().remove("status");
        let dropped =
            ["uid", "resourceVersion", "generation", "creationTimestamp", "ownerReferences"];
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.retain(|field, _| !dropped.contains(&field.as_str()));
        let collection = format!("{}?fieldManager=velero-server", kind.collection(namespace));
        let created = self.request("POST", &collection, &object);
        if created.status != 201 {
            return created;
        }
        let patch = json!({"metadata": {"managedFields": backup["metadata"]["managedFields"]}});
        self.request("PATCH", &kind.path(namespace, name_of(backup)), &patch)
    }
}
