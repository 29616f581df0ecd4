//! `tenantseal namespaces list`

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Serialize;

use crate::api::{ControllerId, Namespace, Uid};
use crate::cli::cluster::installed::Installed;
use crate::cli::cluster::joins;
use crate::cli::cluster::site::{InstanceFlags, Site};
use crate::cli::terminal::{OutputFlag, table};
use crate::instance::{Answer, JoinRequest};

/// Show the namespaces on an instance's list, and those that asked to join
///
/// In the namespace of --join-from it shows only the second kind, and needs no right in home.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal namespaces list -n red-system
  tenantseal namespaces list -n red-ci -o json")]
pub struct List {
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    target: InstanceFlags,
}

/// All that one namespace leads to: in home everything, and elsewhere the requests that are there.
pub struct Overview {
    pub id: ControllerId,
    pub installed: Option<Installed>,
    pub requests_in: Option<Namespace>,
    pub requests: Vec<(JoinRequest, Option<Answer>)>,
}

impl Overview {
    pub async fn of(site: &Site) -> Result<Self> {
        let (id, home) = site.locate().await?.with_context(|| site.nothing_here())?;
        let (mut installed, mut requests_in) = (None, Some(site.namespace.clone()));
        if home == site.namespace {
            let found = installed
                .insert(Installed::load(&site.client, &id, &home).await?.or_as_published());
            found.ensure_list()?;
            requests_in = found.instance.joining.as_ref().map(|rules| rules.from.clone());
        }
        let requests = match &requests_in {
            Some(within) => joins::requests(&site.client, &id, within).await?,
            None => Vec::new(),
        };
        Ok(Self { id, installed, requests_in, requests })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    namespace: String,
    how: &'static str,
    trusted_by: &'static str,
    uid: Option<Uid>,
    /// This and the next are only for a request.
    answer: Option<String>,
    message: &'static str,
}

impl List {
    pub async fn run(self) -> Result<()> {
        let Overview { installed, requests, .. } =
            Overview::of(&self.target.connect().await?).await?;
        let mut rows = Vec::new();
        if let Some(installed) = installed {
            for scope in installed.coverage().scopes() {
                let uid = scope.and_then(|namespace| installed.instance.pins.get(namespace));
                rows.push(Row::new(scope.map_or("*", Namespace::as_str), "listed", uid));
            }
        }
        for (request, answer) in requests.iter().sorted_by_key(|(request, _)| request.key()) {
            let uid = request.subject.as_ref().and_then(|(_, uid)| uid.as_ref());
            rows.push(Row {
                answer: Some(answer.map_or("Pending".into(), |answer| answer.to_string())),
                message: match answer {
                    None => "no controller has answered",
                    Some(Answer::Served) => "",
                    Some(answer) => answer.meaning(),
                },
                ..Row::new(request.key(), "joined", uid)
            });
        }
        self.output.print(&rows, || {
            table(
                ["NAMESPACE", "HOW", "TRUSTED BY", "ANSWER", "MESSAGE"],
                rows.iter().map(Row::cells),
            )
        })
    }
}

impl Row {
    fn new(namespace: &str, how: &'static str, uid: Option<&Uid>) -> Self {
        let trusted_by = if uid.is_some() { "uid" } else { "name" };
        Self {
            namespace: namespace.into(),
            how,
            trusted_by,
            uid: uid.cloned(),
            answer: None,
            message: "",
        }
    }

    fn cells(&self) -> [String; 5] {
        let answer = self.answer.as_deref().unwrap_or("-");
        [&self.namespace, self.how, self.trusted_by, answer, self.message].map(str::to_owned)
    }
}
