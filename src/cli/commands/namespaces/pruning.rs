//! `tenantseal namespaces prune`

use anyhow::Result;
use serde_json::json;

use super::listed;
use super::overview::Overview;
use crate::api::Uid;
use crate::cli::cluster::joins::{Existence, existence};
use crate::cli::cluster::objects::Object;
use crate::cli::cluster::site::InstanceFlags;
use crate::cli::terminal::{note, say};
use crate::instance::Answer;

/// Delete the requests of namespaces that are gone, and in home take such names off the list
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tenantseal namespaces prune -n red-ci")]
pub struct Prune {
    /// Only say what would go
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    target: InstanceFlags,
}

impl Prune {
    pub async fn run(self) -> Result<()> {
        let site = self.target.connect().await?;
        let (client, overview) = (&site.client, Overview::of(&site).await?);
        let mut count = 0;
        for (request, answer) in &overview.requests {
            let Some((namespace, uid)) = &request.subject else { continue };
            if !is_gone(&existence(client, namespace).await?, uid.as_ref(), *answer) {
                continue;
            }
            count += 1;
            // Only this version: somebody may just have asked again, for a new namespace.
            let metadata = json!({"namespace": overview.requests_in, "name": request.name, "resourceVersion": request.version});
            let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
            match self.dry_run {
                true => say(format_args!("{namespace} is gone, and its request would be deleted"))?,
                false => drop(Object::new(client, &manifest).delete().await?),
            }
        }
        if let Some(installed) = &overview.installed {
            let (instance, mut gone) = (&installed.instance, Vec::new());
            for name in &instance.watched {
                match existence(client, name).await? {
                    found if is_gone(&found, instance.pins.get(name), None) => gone.push(name),
                    Existence::GoneOrClosed => note(format_args!(
                        "{name} is gone or closed to you. If it is gone, run `tenantseal namespaces \
                         remove {name} -n {} --controller-id {}`.",
                        instance.home, overview.id
                    )),
                    _ => {}
                }
            }
            count += gone.len();
            for name in &gone {
                say(format_args!("{name} is gone, and is on the list"))?;
            }
            if !self.dry_run && !gone.is_empty() {
                listed::ensure_changeable(installed)?;
                listed::remove(client, installed, &gone).await?;
            }
        }
        say(format_args!("namespaces that are gone: {count}"))
    }
}

/// One that is closed to the caller counts only if the controller has lost it too.
fn is_gone(found: &Existence, recorded: Option<&Uid>, answer: Option<Answer>) -> bool {
    match found {
        Existence::Has(uid) => recorded.is_some_and(|recorded| recorded != uid),
        Existence::Gone => true,
        Existence::GoneOrClosed => matches!(answer, Some(Answer::Forbidden | Answer::Replaced)),
    }
}

#[test]
fn a_namespace_that_may_be_in_use_is_not_pruned() {
    let [first, second] = ["1", "2"].map(|uid| uid.parse::<Uid>().unwrap());
    let cases = [
        (Existence::Has(first.clone()), None, Some(Answer::Forbidden), false),
        (Existence::Has(first.clone()), Some(&first), None, false),
        (Existence::Has(second), Some(&first), Some(Answer::Served), true),
        (Existence::Gone, None, None, true),
        (Existence::GoneOrClosed, None, None, false),
        (Existence::GoneOrClosed, None, Some(Answer::Served), false),
        (Existence::GoneOrClosed, None, Some(Answer::Unreachable), false),
        (Existence::GoneOrClosed, None, Some(Answer::Forbidden), true),
    ];
    for (found, recorded, answer, expected) in cases {
        assert_eq!(is_gone(&found, recorded, answer), expected, "{found:?} {answer:?}");
    }
}
