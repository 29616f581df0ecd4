//! Where Kubernetes objects name a Secret. `checksum` and the Kustomize component share this table.

use serde_json::Value;

/// A kind that holds a pod, and the path to that pod or its template.
pub struct Workload {
    pub kind: &'static str,
    pub pod: &'static [&'static str],
    /// Whether its pod template can be changed once it exists.
    pub can_change: bool,
}

const TEMPLATE: &[&str] = &["spec", "template"];

const fn changing(kind: &'static str, pod: &'static [&'static str]) -> Workload {
    Workload { kind, pod, can_change: true }
}

pub const WORKLOADS: [Workload; 11] = [
    Workload { kind: "Pod", pod: &[], can_change: false },
    Workload { kind: "Job", pod: TEMPLATE, can_change: false },
    changing("CronJob", &["spec", "jobTemplate", "spec", "template"]),
    changing("DaemonSet", TEMPLATE),
    changing("Deployment", TEMPLATE),
    changing("PodTemplate", &["template"]),
    changing("ReplicaSet", TEMPLATE),
    changing("ReplicationController", TEMPLATE),
    changing("StatefulSet", TEMPLATE),
    // OpenShift's and Argo's.
    changing("DeploymentConfig", TEMPLATE),
    changing("Rollout", TEMPLATE),
];

/// The Secrets whose values a pod's containers see. As in Kustomize, a path passes through lists.
const SEEN_BY_CONTAINERS: [&str; 6] = [
    "spec/containers/env/valueFrom/secretKeyRef/name",
    "spec/containers/envFrom/secretRef/name",
    "spec/initContainers/env/valueFrom/secretKeyRef/name",
    "spec/initContainers/envFrom/secretRef/name",
    "spec/volumes/secret/secretName",
    "spec/volumes/projected/sources/secret/name",
];

pub fn secrets_seen_by(pod: &Value) -> Vec<&str> {
    let mut names = Vec::new();
    for path in SEEN_BY_CONTAINERS {
        collect(pod, &path.split('/').collect::<Vec<_>>(), &mut names);
    }
    names
}

fn collect<'a>(value: &'a Value, path: &[&str], names: &mut Vec<&'a str>) {
    match (value, path) {
        (Value::Array(list), _) => list.iter().for_each(|entry| collect(entry, path, names)),
        (_, [step, rest @ ..]) => collect(&value[step], rest, names),
        (_, []) => names.extend(value.as_str()),
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    const SEEN_BY_KUBELET: [&str; 3] = [
        "spec/imagePullSecrets/name",
        "spec/volumes/csi/nodePublishSecretRef/name",
        "spec/volumes/azureFile/secretName",
    ];
    const OUTSIDE_PODS: [(&str, &str); 8] = [
        ("Ingress", "spec/tls/secretName"),
        ("Ingress", r"metadata/annotations/nginx.ingress.kubernetes.io\/auth-secret"),
        ("Ingress", r"metadata/annotations/nginx.ingress.kubernetes.io\/auth-tls-secret"),
        ("ServiceAccount", "imagePullSecrets/name"),
        ("ServiceAccount", "secrets/name"),
        ("Route", "spec/tls/externalCertificate/name"),
        ("Gateway", "spec/listeners/tls/certificateRefs/name"),
        ("Role", "rules/resourceNames"),
    ];
    const HEAD: &str =
        "# Written by scripts/generate. The fields that follow a SealedSecret's name.
nameReference:
- group: bitnami.com
  kind: SealedSecret
  fieldSpecs:
";

    #[test]
    fn shipped_manifests_list_every_reference() {
        let in_pod = SEEN_BY_CONTAINERS.into_iter().chain(SEEN_BY_KUBELET);
        let in_pods = WORKLOADS.iter().cartesian_product(in_pod).map(|(workload, field)| {
            (workload.kind, workload.pod.iter().chain([&field]).join("/"))
        });
        let fields = in_pods.chain(OUTSIDE_PODS.map(|(kind, path)| (kind, path.to_owned())));
        let lines = fields.map(|(kind, path)| format!("  - {{kind: {kind}, path: {path}}}\n"));
        let expected = HEAD.to_owned() + &lines.collect::<String>();
        crate::generated::assert_current("deploy/kustomize/references.yaml", &expected);
    }
}
