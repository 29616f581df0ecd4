//! Names of the annotations that mean something to tenantseal.

use super::StringMap;

/// Fingerprints of the keys to try first, separated by commas.
pub const SEALED_WITH: &str = "tenantseal.dev/sealed-with";
pub const NAMESPACES: &str = "tenantseal.dev/namespaces";
pub const OMIT: &str = "tenantseal.dev/omit";
pub const REPLACE: &str = "tenantseal.dev/replace";
/// The name before `--hashed-name` added a suffix. The Kustomize component reads it.
pub const PLAIN_NAME: &str = "tenantseal.dev/plain-name";
/// On a pod template: a digest of the SealedSecrets that it uses.
pub const CHECKSUM: &str = "tenantseal.dev/checksum";
/// The rules that `lint` passes over for this object.
pub const LINT_SKIP: &str = "tenantseal.dev/lint-skip";
/// The namespaces, by name or pattern, that get a copy of the Secret.
pub const COPY_TO: &str = "tenantseal.dev/copy-to";
/// On a copy: `NAMESPACE/NAME` of its source.
pub const COPY_OF: &str = "tenantseal.dev/copy-of";
/// On a request to join: the UID of the namespace. It outlasts the loss of the owner reference.
pub const NAMESPACE_UID: &str = "tenantseal.dev/namespace-uid";
/// On a request to join: makes each `join` a new version, which only a live controller answers.
pub const ASKED_AT: &str = "tenantseal.dev/asked-at";

pub const NAMESPACE_WIDE: &str = "sealedsecrets.bitnami.com/namespace-wide";
pub const CLUSTER_WIDE: &str = "sealedsecrets.bitnami.com/cluster-wide";
pub const MANAGED: &str = "sealedsecrets.bitnami.com/managed";
pub const PATCH: &str = "sealedsecrets.bitnami.com/patch";
pub const SKIP_OWNER: &str = "sealedsecrets.bitnami.com/skip-set-owner-references";

/// Annotations in which tools keep a copy of the whole object, values included.
pub const OBJECT_COPIES: [&str; 4] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "kubecfg.ksonnet.io/last-applied-configuration",
    "kapp.k14s.io/original",
    "objectset.rio.cattle.io/applied",
];

/// Whether a switch is on. As with Bitnami's controller, only the exact text `true` counts.
pub fn is_set(annotations: &StringMap, name: &str) -> bool {
    annotations.get(name).is_some_and(|value| value == "true")
}

/// Whether this annotation of a SealedSecret can change the Secret that results.
pub fn bears_on_secret(name: &str) -> bool {
    name != SEALED_WITH
        && (name.starts_with("tenantseal.dev/") || name.starts_with("sealedsecrets.bitnami.com/"))
}

/// Whether Kustomize keeps its own state in this annotation.
pub fn is_kustomize_annotation(name: &str) -> bool {
    const OWNERS: [&str; 4] = [
        "internal.config.kubernetes.io",
        "config.kubernetes.io",
        "config.k8s.io",
        "kustomize.config.k8s.io",
    ];
    name.split_once('/').is_some_and(|(owner, _)| OWNERS.contains(&owner))
}
