//! `doctor -A`: the checks of every instance, each in one row.

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use kube::Client;
use serde::Serialize;

use super::backups::BACKUP;
use super::{Check, Checkup, Finding, Level};
use crate::cli::cluster::fleet::{self, Member, Summary};
use crate::cli::cluster::site::Site;
use crate::cli::terminal::{OutputFlag, note, table};

const INSTANCES_AT_ONCE: usize = 8;

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    summary: Summary,
    findings: Vec<Finding>,
}

pub async fn examine(site: &Site, output: &OutputFlag) -> Result<()> {
    let members = fleet::members(&site.client, site.id.as_ref()).await?;
    let examined = stream::iter(members).map(|member| Row::of(&site.client, member));
    let rows: Vec<_> = examined.buffered(INSTANCES_AT_ONCE).collect().await;
    output.print(&rows, || table(Summary::HEADING, rows.iter().map(Row::cells)))?;
    let skipped: usize = rows.iter().map(|row| row.at(Level::Unchecked).count()).sum();
    if skipped > 0 {
        note(format_args!(
            "Checks that were skipped, mostly for want of rights: {skipped}. `-o json` lists them."
        ));
    }
    let unwell = rows.iter().filter(|row| row.at(Level::Problem).next().is_some()).count();
    ensure!(
        unwell == 0,
        "instances with problems: {unwell} of {}; `tenantseal doctor -n HOME` gives the fixes",
        rows.len()
    );
    Ok(())
}

impl Row {
    async fn of(client: &Client, Member { installed, summary, bad_list }: Member) -> Self {
        let checkup = Checkup { client, installed: &installed };
        let mut findings = checkup.examine_home().await;
        findings.extend(
            bad_list.map(|cause| Check("instance").problem(cause, "correct or remove that entry")),
        );
        // `view` may not read the Lease, so this is its only sign of a controller that is down.
        if summary.ready_replicas == Some(0) {
            findings.push(Check("replicas").problem("no replica is ready", checkup.look_at_pods()));
        }
        findings.extend(checkup.examine_namespaces().await);
        Self { summary, findings }
    }

    fn at(&self, level: Level) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| finding.level == level)
    }

    fn cells(&self) -> [String; 10] {
        // That an instance keeps no backup has a column of its own.
        let warnings = self.at(Level::Warning).filter(|finding| finding.check != BACKUP.0);
        let mut complaints = self.at(Level::Problem).chain(warnings);
        let first = complaints.next().map(|it| match it.level {
            Level::Problem => it.message.clone(),
            _ => format!("warning: {}", it.message),
        });
        self.summary.cells(match (first, complaints.count()) {
            (Some(first), more @ 1..) => format!("{first} (and {more} more)"),
            (first, _) => first.unwrap_or_default(),
        })
    }
}
