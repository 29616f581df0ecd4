//! `tenantseal status`

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::Serialize;

use crate::api::{ControllerId, SealedSecret, condition};
use crate::cli::cluster::claims;
use crate::cli::cluster::fleet::{self, FleetFlag, Summary};
use crate::cli::cluster::installed::Installed;
use crate::cli::cluster::key_usage;
use crate::cli::cluster::objects::is_forbidden;
use crate::cli::cluster::sealed::{Copies, sealed_secrets};
use crate::cli::cluster::site::{InstanceFlags, Site};
use crate::cli::terminal::{OutputFlag, short_key, table};
use crate::cli::terminal::{describe, note, warn};
use crate::instance::Coverage;
use crate::sealing::current_status;

/// Show each SealedSecret of an instance, in all of its namespaces
///
/// Exits with 1 if one is not synced, if it lacks a copy in a listed namespace, or if a namespace cannot be read.
/// What is in a joined namespace counts only if --namespace names that one.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal status -n red-system
  tenantseal status -A -o json")]
pub struct Status {
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    fleet: FleetFlag,
    #[command(flatten)]
    target: InstanceFlags,
}

#[derive(Serialize)]
struct Row {
    namespace: String,
    name: String,
    synced: bool,
    reason: String,
    message: String,
    keys: Vec<String>,
    /// Only for an object that asks for copies.
    #[serde(skip_serializing_if = "Option::is_none")]
    copies: Option<CopiesCell>,
}

#[derive(Serialize)]
struct CopiesCell {
    reason: String,
    message: String,
    failing: bool,
}

impl Status {
    pub async fn run(self) -> Result<()> {
        let site = self.target.connect().await?;
        if self.fleet.all_namespaces {
            return self.show_fleet(&site).await;
        }
        let (id, home) = site.locate().await?.with_context(|| site.nothing_here())?;
        let (mut objects, mut unread, mut others_previews) = (Vec::new(), 0, BTreeSet::new());
        match Installed::load(&site.client, &id, &home).await {
            Ok(installed)
                if installed.knows_its_namespaces() || installed.published.namespaces.is_some() =>
            {
                let (joined, mut closed) = (&installed.published.joined, 0);
                for scope in installed.coverage().union(Coverage::Listed(joined.clone())).scopes() {
                    match sealed_secrets(&site.client, scope).await {
                        Ok(found) => objects
                            .extend(found.into_iter().filter(|sealed| installed.serves(sealed))),
                        Err(error)
                            if is_forbidden(&error)
                                && scope.is_some_and(|it| joined.contains(it)) =>
                        {
                            closed += 1
                        }
                        Err(error) => {
                            warn(describe(&error));
                            unread += 1;
                        }
                    }
                }
                others_previews.extend(
                    joined.iter().filter(|it| **it != site.namespace).map(ToString::to_string),
                );
                if closed > 0 {
                    note(format_args!(
                        "Joined namespaces that are closed to you, and not shown: {closed}."
                    ));
                }
            }
            Err(error) if !is_forbidden(&error) => return Err(error),
            _ => {
                note(format_args!(
                    "Only {} is shown: no list of namespaces could be read in {home}.",
                    site.namespace
                ));
                objects = served_here(&site, &id).await?;
            }
        }
        let rows = objects.iter().map(Row::of).collect_vec();
        self.output.print(&rows, || {
            table(
                ["NAMESPACE", "NAME", "SYNCED", "REASON", "KEYS", "MESSAGE"],
                rows.iter().map(Row::cells),
            )
        })?;
        // No pull request may fail a pipeline that asks about anything but its own preview.
        let counted = || rows.iter().filter(|row| !others_previews.contains(&row.namespace));
        let failing = counted().filter(|row| !row.synced).count();
        ensure!(failing == 0, "not synced: {failing} of {}", rows.len());
        let uncopied = counted().flat_map(|row| &row.copies).filter(|it| it.failing).count();
        ensure!(uncopied == 0, "objects that lack copies: {uncopied} of {}", rows.len());
        ensure!(unread == 0, "namespaces that could not be read: {unread}");
        Ok(())
    }

    async fn show_fleet(&self, site: &Site) -> Result<()> {
        let members = fleet::members(&site.client, site.id.as_ref()).await?;
        let rows = members.into_iter().map(|member| member.summary).collect_vec();
        self.output.print(&rows, || {
            table(Summary::HEADING, rows.iter().map(|row| row.cells(row.troubles.join("; "))))
        })?;
        let unwell =
            rows.iter().filter(|row| row.failing_objects > 0 || !row.troubles.is_empty()).count();
        ensure!(
            unwell == 0,
            "instances with trouble or failing objects: {unwell} of {}",
            rows.len()
        );
        Ok(())
    }
}

async fn served_here(site: &Site, id: &ControllerId) -> Result<Vec<SealedSecret>> {
    let holder =
        claims::unlabelled_holder(&site.client, &site.namespace).await?.unwrap_or_default();
    let claimant = holder.id.as_ref().map(ControllerId::as_str);
    let mut objects = sealed_secrets(&site.client, Some(&site.namespace)).await?;
    objects.retain(|sealed| sealed.controller_id().or(claimant) == Some(id.as_str()));
    Ok(objects)
}

impl Row {
    fn of(sealed: &SealedSecret) -> Self {
        let synced = current_status(sealed).and_then(|status| status.condition(condition::SYNCED));
        let (reason, message) = match synced {
            Some(synced) => (synced.reason.as_str(), synced.message.as_str()),
            None => ("Pending", "no controller has reported on this generation"),
        };
        Self {
            namespace: sealed.namespace().to_owned(),
            name: sealed.name().to_owned(),
            synced: synced.is_some_and(|synced| synced.is_true()),
            reason: reason.to_owned(),
            message: message.to_owned(),
            keys: key_usage::reported_keys(sealed),
            copies: Copies::of(sealed).map(|copies| CopiesCell {
                failing: copies.are_failing(),
                reason: copies.reason.to_string(),
                message: copies.message,
            }),
        }
    }

    fn cells(&self) -> [String; 6] {
        let copies = self.copies.as_ref().map_or("", |copies| copies.message.as_str());
        let (synced, message) =
            if self.synced { ("True", copies) } else { ("False", self.message.as_str()) };
        let keys = self.keys.iter().map(|key| short_key(key)).join(",");
        [&self.namespace, &self.name, synced, &self.reason, &keys, message].map(str::to_owned)
    }
}
