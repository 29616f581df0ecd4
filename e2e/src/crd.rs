//! What the cluster's admin has installed.

use serde_json::Value;

use crate::binaries::repository;
use crate::objects::documents;
use crate::process::read_text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Crd {
    Ours,
    /// The schema of Bitnami's CRD, which defaults nothing.
    Bitnami,
    /// The admin has not acted: no CRD and no ClusterRoles.
    Missing,
}

impl Crd {
    pub(crate) fn manifests(self) -> Vec<Value> {
        let shipped = |file: &str| documents(&read_text(&repository().join(file)));
        let mut manifests = shipped("crds/sealedsecrets.yaml");
        match self {
            Self::Ours => {}
            Self::Bitnami => drop_defaults(&mut manifests[0]),
            Self::Missing => return Vec::new(),
        }
        manifests.extend(shipped("rbac/cluster-admin.yaml"));
        manifests
    }
}

fn drop_defaults(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            fields.remove("default");
            fields.values_mut().for_each(drop_defaults);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_defaults),
        _ => {}
    }
}
