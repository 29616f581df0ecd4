//! The checks of pins, of requests to join, and of the namespaces that copies come from.

use anyhow::Result;
use futures::{StreamExt, stream};

use super::{Check, Checkup, Finding, Level};
use crate::api::Namespace;
use crate::cli::cluster::joins::{Existence, existence, requests};
use crate::cli::cluster::objects::is_forbidden;
use crate::instance::Answer;

const PIN: Check = Check("pin");
const JOINS: Check = Check("joins");
const NAMESPACES_AT_ONCE: usize = 8;

impl Checkup<'_> {
    pub(super) async fn examine_pin(&self, namespace: &Namespace) -> Vec<Finding> {
        let Some(pinned) = self.installed.instance.pins.get(namespace) else { return Vec::new() };
        let needs = format!("read namespace {namespace}");
        let finding = |found| {
            match found {
            Existence::Has(uid) if uid == *pinned => PIN.ok(format!("{namespace} has the UID that is pinned")),
            Existence::GoneOrClosed => PIN.forbidden(&needs),
            _ => PIN.problem(
                format!("the {namespace} that was pinned is deleted, so no namespace of that name is served"),
                format!("only if the new one is yours, run {}", self.command(format_args!("namespaces add {namespace} --pin"))),
            ),
        }
        };
        PIN.outcome(
            existence(self.client, namespace).await.map(|found| vec![finding(found)]),
            &needs,
        )
    }

    pub(super) async fn examine_joins(&self) -> Vec<Finding> {
        let instance = &self.installed.instance;
        let unwatched = instance.copy_from.difference(&instance.watched).map(|namespace| {
            Check("copies").problem(
                format!("--copy-from names {namespace}, which is not watched, so nothing is copied from it"),
                "watch it, or take it out of --copy-from",
            )
        });
        let mut findings: Vec<_> =
            unwatched.filter(|_| self.installed.knows_its_namespaces()).collect();
        if let Some(rules) = &instance.joining {
            let needs = format_args!("list ConfigMaps in {}", rules.from);
            findings.extend(JOINS.outcome(self.answers(&rules.from).await, needs));
            findings.extend(self.joined_objects().await);
        }
        findings
    }

    async fn answers(&self, from: &Namespace) -> Result<Vec<Finding>> {
        let id = &self.installed.instance.id;
        let (mut findings, mut served, mut by_name) = (Vec::new(), 0, 0);
        for (request, answer) in requests(self.client, id, from).await? {
            if answer == Some(Answer::Served) {
                served += 1;
                by_name += usize::from(matches!(request.subject, Some((_, None))));
                continue;
            }
            let why = answer.map_or("no controller has answered", Answer::meaning);
            findings.push(JOINS.warning(
                format!("{} asked to join, and is not served: {why}", request.key()),
                format!("mend that, or run `kubectl -n {from} delete configmap {}`", request.name),
            ));
        }
        findings
            .push(JOINS.ok(format!("joined through {from}: {served}; trusted by name: {by_name}")));
        Ok(findings)
    }

    /// Whoever opened a pull request may control these, so their trouble is only a warning.
    async fn joined_objects(&self) -> Vec<Finding> {
        let examine =
            async |namespace: &Namespace| self.objects(Some(namespace), namespace.as_str()).await;
        let examined = stream::iter(&self.installed.published.joined).map(examine);
        let (closed, open): (Vec<_>, Vec<_>) =
            (examined.buffered(NAMESPACES_AT_ONCE).collect::<Vec<_>>().await)
                .into_iter()
                .partition(|result| result.as_ref().is_err_and(is_forbidden));
        let found = open.into_iter().flat_map(|result| JOINS.outcome(result, ""));
        let troubles =
            found.filter(|finding| matches!(finding.level, Level::Warning | Level::Problem));
        let closed = (!closed.is_empty()).then(|| {
            JOINS.forbidden(format_args!(
                "list SealedSecrets in {} of the joined namespaces",
                closed.len()
            ))
        });
        troubles.map(|finding| Finding { level: Level::Warning, ..finding }).chain(closed).collect()
    }
}
