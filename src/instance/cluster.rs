//! The cluster admin's one step: the CRD, and ClusterRoles that are bound to nobody.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use crate::api::{Spec, Status};

pub const CRD_NAME: &str = "sealedsecrets.bitnami.com";

pub fn cluster_manifests() -> Vec<Value> {
    std::iter::once(crd()).chain(cluster_roles()).collect()
}

pub(super) fn cluster_roles() -> [Value; 2] {
    let role = |name: &str, into: &[&str], rules: Value| {
        let label =
            |role| (format!("rbac.authorization.k8s.io/aggregate-to-{role}"), "true".into());
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": name, "labels": into.iter().map(label).collect::<Map<_, _>>()},
            "rules": rules,
        })
    };
    let rule = |resource: &str, verbs: &[&str]| json!({"apiGroups": ["bitnami.com"], "resources": [resource], "verbs": verbs});
    let write = ["create", "update", "patch", "delete", "deletecollection"];
    let edit = json!([
        rule("sealedsecrets", &write),
        // Only someone who holds a right can grant it to a controller.
        rule("sealedsecrets/status", &["get", "update", "patch"]),
    ]);
    let view = json!([rule("sealedsecrets", &["get", "list", "watch"])]);
    [
        role("tenantseal-edit", &["admin", "edit"], edit),
        role("tenantseal-view", &["admin", "edit", "view"], view),
    ]
}

pub(super) fn crd() -> Value {
    let synced = |name: &str, field: &str, priority: u8| {
        let path = format!(".status.conditions[0].{field}");
        json!({"name": name, "type": "string", "jsonPath": path, "priority": priority})
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": CRD_NAME},
        "spec": {
            "group": "bitnami.com",
            "scope": "Namespaced",
            "names": {
                "kind": "SealedSecret",
                "listKind": "SealedSecretList",
                "plural": "sealedsecrets",
                "singular": "sealedsecret",
            },
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    synced("Status", "message", 0),
                    synced("Synced", "status", 0),
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                    synced("Reason", "reason", 1),
                ],
                "schema": {"openAPIV3Schema": {
                    "description": "A Secret whose values only its controller can decrypt.",
                    "type": "object",
                    "required": ["spec"],
                    "properties": {"spec": schema_of::<Spec>(), "status": status_schema()},
                }},
            }],
        },
    })
}

/// In the structural form that Kubernetes demands, where null and absent are the same.
fn schema_of<T: JsonSchema>() -> Value {
    let structural = |schema: &mut Schema| {
        // The API server would write these into every object.
        schema.remove("default");
        schema.remove("title");
        if let Some(type_) = schema.get("type").and_then(|nullable| nullable.get(0)).cloned() {
            schema.insert("type".into(), type_);
        }
    };
    let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(structural));
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    settings.into_generator().into_root_schema_for::<T>().into()
}

fn status_schema() -> Value {
    let mut schema = schema_of::<Status>();
    // Without these defaults, `helm install --wait` returns before a controller has looked.
    schema["default"] = json!({});
    schema["properties"]["observedGeneration"]["default"] = json!(-1);
    schema
}
