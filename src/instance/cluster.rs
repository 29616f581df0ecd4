//! The cluster admin's one step: the CRD, and ClusterRoles that are bound to nobody.

use serde_json::{Map, Value, json};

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
                    "properties": {"spec": spec_schema(), "status": status_schema()},
                }},
            }],
        },
    })
}

fn described(description: &str, mut schema: Value) -> Value {
    schema["description"] = description.into();
    schema
}

fn string(description: &str) -> Value {
    described(description, json!({"type": "string"}))
}

fn string_map(description: &str) -> Value {
    described(description, json!({"type": "object", "additionalProperties": {"type": "string"}}))
}

fn spec_schema() -> Value {
    let metadata = json!({
        "type": "object",
        "nullable": true,
        "x-kubernetes-preserve-unknown-fields": true,
        "properties": {
            "name": string("Ignored: the Secret takes the SealedSecret's name."),
            "namespace": string("Ignored: the Secret takes the SealedSecret's namespace."),
            "labels": string_map("The Secret's labels."),
            "annotations": string_map("The Secret's annotations."),
            "finalizers": {"type": "array", "items": {"type": "string"}},
        },
    });
    let mut data = string_map("More items, each a Go template over the decrypted ones.");
    data["nullable"] = true.into();
    let template = json!({
        "type": "object",
        "properties": {
            "metadata": metadata,
            "type": string("The Secret's type."),
            "immutable": described("Whether the Secret is immutable.", json!({"type": "boolean"})),
            "data": data,
        },
    });
    json!({
        "type": "object",
        "required": ["encryptedData"],
        "properties": {
            "encryptedData": string_map("Each item's sealed value, in base64."),
            "template": described("All of the Secret that is not sealed.", template),
            "data": described(
                "Deprecated: a whole Secret, sealed as one value.",
                json!({"type": "string", "format": "byte"}),
            ),
        },
    })
}

fn status_schema() -> Value {
    let time = json!({"type": "string", "format": "date-time"});
    let condition = json!({
        "type": "object",
        "required": ["type", "status"],
        "properties": {
            "type": string("Synced, Ready, Stalled or Receipt."),
            "status": string("True, False or Unknown."),
            "reason": string("The cause, as one word for programs."),
            "message": string("The cause and its fix, for people."),
            "lastUpdateTime": time,
            "lastTransitionTime": time,
        },
    });
    json!({
        "type": "object",
        // Without these defaults, `helm install --wait` returns before a controller has looked.
        "default": {},
        "properties": {
            "observedGeneration": described(
                "The generation that the conditions describe; -1 until a controller has looked.",
                json!({"type": "integer", "format": "int64", "default": -1}),
            ),
            "conditions": {"type": "array", "items": condition},
        },
    })
}
