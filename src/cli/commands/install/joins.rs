//! What `install` does about namespaces that join, and about copies.

use std::collections::BTreeSet;

use anyhow::Result;
use kube::Client;

use crate::api::{NameError, Namespace, NamespaceList, ScopeKind};
use crate::cli::cluster::claims;
use crate::cli::terminal::{Misuse, note};
use crate::instance::{Instance, JoinRules, parse_namespace_list, parse_patterns};

#[derive(clap::Args)]
pub struct JoinChoices {
    /// Let whoever can write ConfigMaps in this namespace ask that others be served; empty turns that off
    #[arg(long, value_name = "NAMESPACE", value_parser = parse_switch)]
    join_from: Option<Switch>,
    /// The namespaces that may join
    #[arg(long, value_name = "A,B-*", value_parser = parse_patterns)]
    join_namespaces: Option<NamespaceList>,
    /// The scopes that open in a joined namespace [default: all but tenant]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    join_scopes: Option<Vec<ScopeKind>>,
    /// Watched namespaces whose SealedSecrets may be copied into others; empty is none [default: none]
    #[arg(long, value_name = "A,B", value_parser = parse_namespace_list)]
    copy_from: Option<BTreeSet<Namespace>>,
}

#[derive(Clone)]
enum Switch {
    On(Namespace),
    Off,
}

fn parse_switch(text: &str) -> Result<Switch, NameError> {
    if text.is_empty() { Ok(Switch::Off) } else { text.parse().map(Switch::On) }
}

impl JoinChoices {
    /// What is left out stays as it is.
    pub fn apply_to(&self, instance: &mut Instance) -> Result<(), Misuse> {
        let before =
            instance.joining.take().filter(|_| !matches!(self.join_from, Some(Switch::Off)));
        let from = match &self.join_from {
            Some(Switch::On(from)) => Some(from.clone()),
            _ => before.as_ref().map(|rules| rules.from.clone()),
        };
        let namespaces =
            self.join_namespaces.clone().or(before.as_ref().map(|it| it.namespaces.clone()));
        let scopes =
            self.join_scopes.clone().map(BTreeSet::from_iter).or(before.and_then(|it| it.scopes));
        instance.joining = match (from, namespaces, scopes) {
            (Some(from), Some(namespaces), scopes) => Some(JoinRules { from, namespaces, scopes }),
            (None, None, None) => None,
            _ => return Err(Misuse("joining needs both --join-from and --join-namespaces".into())),
        };
        if let Some(sources) = &self.copy_from {
            if let Some(unwatched) = sources.difference(&instance.watched).next() {
                return Err(Misuse(format!(
                    "--copy-from names {unwatched}, which is not watched: add it to --watch-namespaces"
                )));
            }
            instance.copy_from.clone_from(sources);
        }
        Ok(())
    }
}

/// The namespace in which requests are no longer taken.
pub fn closed_by<'a>(before: &'a Instance, after: &Instance) -> Option<&'a Namespace> {
    let from = &before.joining.as_ref()?.from;
    after.joining.as_ref().is_none_or(|rules| rules.from != *from).then_some(from)
}

/// Once the Role there is gone, the record would go on offering a certificate and old answers.
pub async fn close(client: &Client, instance: &Instance, from: &Namespace) -> Result<()> {
    if *from != instance.home && !instance.watched.contains(from) {
        claims::release(client, instance, &[(from, instance.name())]).await?;
    }
    note(format_args!(
        "Namespaces that joined through {from} are no longer served. Their Roles, records and \
         Secrets stay until they are deleted."
    ));
    Ok(())
}
