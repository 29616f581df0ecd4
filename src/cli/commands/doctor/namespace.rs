//! The checks that are made in each of an instance's namespaces.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::try_join_all;
use itertools::Itertools;
use k8s_openapi::api::authorization::v1::{LocalSubjectAccessReview, SubjectAccessReviewSpec};
use kube::Api;
use kube::api::PostParams;

use super::{Check, Checkup, Finding};
use crate::api::{Namespace, Published, UNLABELLED_CLAIM, label};
use crate::cli::cluster::claims;
use crate::cli::cluster::installed::sealed_secrets;
use crate::cli::cluster::objects::{Explain, is_absent, is_forbidden};
use crate::cli::cluster::preflight::attributes;
use crate::instance::{Place, Right};

const RIGHTS: Check = Check("rights");
const CLAIMS: Check = Check("claims");
const UNSERVED: Check = Check("unserved");

impl Checkup<'_> {
    pub(super) async fn examine_namespaces(&self) -> Vec<Finding> {
        let instance = &self.installed.instance;
        let mut places = BTreeMap::<&Namespace, Vec<Place>>::new();
        for (place, namespace) in instance.places() {
            places.entry(namespace).or_default().push(place);
        }
        let mut findings = Vec::new();
        for (namespace, places) in places {
            match self.rights(namespace, &places).await {
                Err(error) if is_forbidden(&error) || is_absent(&error) => {
                    findings.push(self.silent(namespace, &places));
                    continue;
                }
                rights => findings.extend(RIGHTS.outcome(rights)),
            }
            if places != [Place::Keyring] {
                findings.extend(CLAIMS.outcome(self.claims(namespace).await));
                findings.extend(UNSERVED.outcome(self.unserved(namespace).await));
            }
        }
        findings
    }

    fn silent(&self, namespace: &Namespace, places: &[Place]) -> Finding {
        let message = format!("{namespace} does not answer: it is gone, or you are not its admin");
        let mut fix = "have its admin run this command".to_owned();
        if places.contains(&Place::Watched) {
            let remove = self.command(format_args!("namespaces remove {namespace}"));
            fix =
                format!("if it is gone, run {remove}: whoever takes the name would get its values");
        }
        Check("namespace").warning(message, fix)
    }

    async fn rights(&self, namespace: &Namespace, places: &[Place]) -> Result<Vec<Finding>> {
        let instance = &self.installed.instance;
        let rights = places.iter().flat_map(|place| instance.rights(*place)).collect_vec();
        let answers = try_join_all(rights.iter().map(|right| self.holds(right, namespace))).await?;
        let mut missing = rights
            .iter()
            .zip(answers)
            .filter(|(_, holds)| !holds)
            .map(|(right, _)| right)
            .peekable();
        if missing.peek().is_none() {
            return Ok(vec![
                RIGHTS.ok(format!("in {namespace}, the controller has all that it needs")),
            ]);
        }
        let by_reason = missing.chunk_by(|right| (right.resource, right.reason));
        let mut described = by_reason.into_iter().map(|((resource, reason), rights)| {
            format!("{} {resource} (to {reason})", rights.map(|right| right.verb).join(","))
        });
        let message = format!("in {namespace}, the controller may not {}", described.join("; "));
        let command = match places {
            [Place::Watched] => format!("namespaces add {namespace}"),
            _ => "install --image IMAGE".to_owned(),
        };
        Ok(vec![RIGHTS.problem(message, format!("run {}", self.command(command)))])
    }

    async fn holds(&self, right: &Right, namespace: &Namespace) -> Result<bool> {
        let instance = &self.installed.instance;
        let account = self.installed.pod().and_then(|pod| pod.service_account_name.clone());
        let (home, account) = (&instance.home, account.unwrap_or_else(|| instance.name()));
        let spec = SubjectAccessReviewSpec {
            user: Some(format!("system:serviceaccount:{home}:{account}")),
            groups: Some(vec![
                "system:serviceaccounts".into(),
                format!("system:serviceaccounts:{home}"),
            ]),
            resource_attributes: Some(attributes(right, namespace)),
            ..SubjectAccessReviewSpec::default()
        };
        let review = LocalSubjectAccessReview { spec, ..LocalSubjectAccessReview::default() };
        let api = Api::namespaced(self.client.clone(), namespace.as_str());
        let answer = api.create(&PostParams::default(), &review).await;
        let answer =
            answer.explain(format_args!("check the controller's rights in {namespace}"))?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }

    async fn claims(&self, namespace: &Namespace) -> Result<Vec<Finding>> {
        let instance = &self.installed.instance;
        let delete = |name: &str| format!("`kubectl -n {namespace} delete configmap {name}`");
        let map =
            claims::config_map(self.client, namespace, &instance.name()).await?.unwrap_or_default();
        let published = Published::read(&map.data.unwrap_or_default());
        let mut findings = vec![match &published.home {
            Some(home) if *home != instance.home => CLAIMS.problem(
                format!(
                    "in {namespace}, the id {} belongs to the instance at home in {home}",
                    instance.id
                ),
                format!(
                    "use another id or, if that instance is gone, run {}",
                    delete(&instance.name())
                ),
            ),
            _ if map.immutable == Some(true) => CLAIMS.problem(
                format!(
                    "in {namespace}, the ConfigMap is immutable, so no new certificate gets there"
                ),
                format!("run {} while the controller runs", delete(&instance.name())),
            ),
            _ if published.certificate.is_none() => CLAIMS.problem(
                format!("in {namespace}, no certificate is published"),
                self.look_at_pods(),
            ),
            _ if published.certificate != self.installed.published.certificate => CLAIMS.problem(
                format!("in {namespace}, the certificate is not the one published in home"),
                format!("seal nothing with it, and {}", self.look_at_pods()),
            ),
            _ => CLAIMS.ok(format!("in {namespace}, the certificate is published")),
        }];
        let wants_unlabelled = instance.claims_unlabelled && instance.watched.contains(namespace);
        let Some(claim) = claims::config_map(self.client, namespace, UNLABELLED_CLAIM).await?
        else {
            return Ok(findings);
        };
        match (wants_unlabelled, claims::is_held_by(&claim, instance)) {
            (true, false) => findings.push(CLAIMS.problem(
                format!("in {namespace}, instance {} holds the claim on unlabelled objects", claims::claimant(&claim).unwrap_or("?")),
                format!("turn --claim-unlabelled off in one; if it is the other, then run {}", delete(UNLABELLED_CLAIM)),
            )),
            (false, true) => findings.push(CLAIMS.warning(
                format!("in {namespace}, this instance holds the claim on unlabelled objects, but no longer serves them"),
                format!("run {}", delete(UNLABELLED_CLAIM)),
            )),
            _ => {}
        }
        Ok(findings)
    }

    async fn unserved(&self, namespace: &Namespace) -> Result<Vec<Finding>> {
        let id = &self.installed.instance.id;
        let relabel = format!("label them {}={id}", label::CONTROLLER_ID);
        let mut by_label = BTreeMap::<Option<String>, Vec<String>>::new();
        for sealed in sealed_secrets(self.client, Some(namespace)).await? {
            by_label
                .entry(sealed.controller_id().map(str::to_owned))
                .or_default()
                .push(sealed.name().to_owned());
        }
        let mut findings = Vec::new();
        for (label, names) in by_label {
            if self.is_served(namespace, label.as_deref()).await? {
                continue;
            }
            let subject = format!("in {namespace}, no instance serves {}", names.join(", "));
            findings.push(match label {
                None => UNSERVED.warning(
                    format!("{subject} (no label), unless Bitnami's controller does"),
                    format!("{relabel}, or install with --claim-unlabelled"),
                ),
                Some(label) if label == id.as_str() => UNSERVED.problem(
                    format!("{subject}: the namespace is not watched"),
                    format!("run {}", self.command(format_args!("namespaces add {namespace}"))),
                ),
                Some(label) => UNSERVED.problem(
                    format!("{subject} (labelled {label:?})"),
                    format!("{relabel}, or add the namespace to that instance"),
                ),
            });
        }
        Ok(findings)
    }

    async fn is_served(&self, namespace: &Namespace, label: Option<&str>) -> Result<bool> {
        let installed = self.installed;
        let is_watched =
            installed.instance.watched.contains(namespace) || installed.watches_all_namespaces();
        Ok(match label.map(str::parse) {
            None if installed.instance.claims_unlabelled && is_watched => true,
            None => claims::config_map(self.client, namespace, UNLABELLED_CLAIM).await?.is_some(),
            Some(Ok(id)) if installed.instance.id == id => {
                is_watched || !installed.knows_its_namespaces()
            }
            Some(Ok(id)) => claims::published(self.client, namespace, &id).await?.is_some(),
            Some(Err(_)) => false,
        })
    }
}
