//! Finds out, before anything is changed, whether all of a change would be allowed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use futures::future::try_join_all;
use itertools::Itertools;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, Client};
use serde_json::Value;

use super::objects::{Explain, Object, is_forbidden};
use crate::api::Namespace;
use crate::cli::terminal::note;
use crate::instance::{CRD_NAME, Instance, Place, Right};

pub const ADMIN_STEP: &str = "tenantseal install --cluster-admin";

pub async fn crd_is_served(client: &Client) -> Result<bool> {
    match client.list_api_group_resources("bitnami.com/v1alpha1").await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(false),
        listed => {
            let listed = listed.explain("ask the cluster which kinds it serves")?;
            Ok(listed.resources.iter().any(|resource| resource.name == "sealedsecrets"))
        }
    }
}

pub fn attributes(right: &Right, namespace: &Namespace) -> ResourceAttributes {
    let (resource, subresource) = right.resource.split_once('/').unzip();
    ResourceAttributes {
        namespace: Some(namespace.to_string()),
        verb: Some(right.verb.to_owned()),
        group: Some(right.group.to_owned()),
        resource: Some(resource.unwrap_or(right.resource).to_owned()),
        subresource: subresource.map(str::to_owned),
        name: right.name.clone(),
        ..ResourceAttributes::default()
    }
}

/// The rights that the caller needs for one change.
pub struct Preflight<'a> {
    client: &'a Client,
    needed: Vec<ResourceAttributes>,
    to_apply: Vec<Object<'a>>,
}

impl<'a> Preflight<'a> {
    pub fn new(client: &'a Client) -> Self {
        Self { client, needed: Vec::new(), to_apply: Vec::new() }
    }

    pub fn applying(mut self, manifests: &'a [Value]) -> Self {
        self.need(&["get", "create", "patch"], manifests);
        self.to_apply.extend(manifests.iter().map(|manifest| Object::new(self.client, manifest)));
        self
    }

    pub fn deleting(mut self, manifests: &[Value]) -> Self {
        self.need(&["delete"], manifests);
        self
    }

    /// Kubernetes lets nobody grant a right that they do not hold.
    pub fn granting<'n>(
        mut self,
        instance: &Instance,
        places: impl Iterator<Item = (Place, &'n Namespace)>,
    ) -> Self {
        for (place, namespace) in places {
            self.needed.extend(instance.rights(place).map(|right| attributes(&right, namespace)));
        }
        self
    }

    pub async fn check(self) -> Result<()> {
        let is_ours = |right: &ResourceAttributes| right.group.as_deref() == Some("bitnami.com");
        let admin_step =
            format!("Nothing was changed. Ask a cluster admin to run, once:\n\n  {ADMIN_STEP}");
        if self.needed.iter().any(is_ours) && !crd_is_served(self.client).await? {
            bail!("the cluster has no CRD {CRD_NAME}. {admin_step}");
        }
        let answers = try_join_all(self.needed.iter().map(|right| self.may(right))).await?;
        let denied = self.needed.iter().zip(answers).filter(|(_, may)| !may);
        let denied = denied.map(|(right, _)| right).collect_vec();
        if !denied.is_empty() && denied.iter().copied().all(is_ours) {
            bail!("your role has no rights to SealedSecrets:\n{}\n{admin_step}", describe(&denied));
        }
        if !denied.is_empty() {
            bail!(
                "you lack these rights, or the namespace does not exist:\n{}\n\
                 Nothing was changed. The `admin` role in a namespace has all that is needed there.",
                describe(&denied)
            );
        }
        // A binding is refused until its Role exists, so it cannot be rehearsed.
        for object in self.to_apply.iter().filter(|object| object.resource.kind != "RoleBinding") {
            object.rehearse().await.map_err(|error| error.context("nothing was changed"))?;
        }
        Ok(())
    }

    fn need(&mut self, verbs: &[&str], manifests: &[Value]) {
        for (manifest, verb) in manifests.iter().cartesian_product(verbs) {
            let object = Object::new(self.client, manifest);
            let right = ResourceAttributes {
                namespace: object.namespace.map(str::to_owned),
                verb: Some((*verb).to_owned()),
                group: Some(object.resource.group),
                resource: Some(object.resource.plural),
                ..ResourceAttributes::default()
            };
            if !self.needed.contains(&right) {
                self.needed.push(right);
            }
        }
    }

    async fn may(&self, right: &ResourceAttributes) -> Result<bool> {
        let spec = SelfSubjectAccessReviewSpec {
            resource_attributes: Some(right.clone()),
            non_resource_attributes: None,
        };
        let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
        let answer = Api::all(self.client.clone()).create(&PostParams::default(), &review).await;
        Ok(answer.explain("check your rights")?.status.is_some_and(|status| status.allowed))
    }
}

/// One line for each namespace.
fn describe(rights: &[&ResourceAttributes]) -> String {
    let mut verbs = BTreeMap::<&str, BTreeMap<String, BTreeSet<&str>>>::new();
    for right in rights {
        let resource = right.resource.iter().chain(&right.subresource).join("/");
        let namespace =
            verbs.entry(right.namespace.as_deref().unwrap_or("the cluster")).or_default();
        namespace.entry(resource).or_default().extend(right.verb.as_deref());
    }
    let lines = verbs.iter().map(|(namespace, resources)| {
        let mut each =
            resources.iter().map(|(name, verbs)| format!("{} {name}", verbs.iter().join(",")));
        format!("  in {namespace}: {}", each.join("; "))
    });
    lines.collect_vec().join("\n")
}

/// Whether the caller can clean up there. To a tenant, a deleted namespace is a forbidden one,
/// and it must still be possible to stop trusting its name.
pub async fn reachable(
    client: &Client,
    instance: &Instance,
    place: Place,
    namespace: &Namespace,
) -> Result<bool> {
    let [role, _] = instance.grant(place, namespace);
    let role = Object::new(client, &role);
    match role.live().await {
        Err(error) if is_forbidden(&error) => {
            note(format_args!(
                "warning: {namespace} is gone or closed to you. If it exists, its admin should \
                 delete {role}, its RoleBinding, and any ConfigMap {}.",
                instance.name()
            ));
            Ok(false)
        }
        other => other.map(|_| true),
    }
}
