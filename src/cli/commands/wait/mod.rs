//! `tenantseal wait`

mod unserved;

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures::StreamExt;
use serde::Serialize;

use crate::api::{
    CopyReason, Namespace, Reason, SealedSecret, annotation, condition, is_object_name,
};
use crate::cli::cluster::sealed::{Copies, sealed_secret};
use crate::cli::cluster::{ClusterFlags, block_on};
use crate::cli::files::streams::{InputFlags, placed};
use crate::cli::terminal::{OutputFlag, describe, one_line, table, warn};
use crate::duration;
use crate::sealing::{current_status, items_digest};
use unserved::Lookout;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const REQUESTS_AT_ONCE: usize = 8;

/// Wait until the cluster has unsealed each SealedSecret, as it is in these files
///
/// An older version in the cluster never counts, so this may start before the files are applied.
/// It fails at once, with the reason, when the controller reports something that a person must fix,
/// and when no instance serves the namespace. It waits for copies too, but for those in joined namespaces.
#[derive(clap::Args)]
#[command(after_help = "Example:
  kubectl apply -f secrets/ && tenantseal wait -f secrets/ --timeout 1m")]
pub struct Args {
    #[command(flatten)]
    input: InputFlags,
    /// How long to wait for all of them
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration::parse)]
    timeout: Duration,
    /// Go on waiting in a namespace that no instance seems to serve
    #[arg(long)]
    keep_waiting: bool,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Pending,
    Synced,
    Failed,
}

#[derive(Serialize)]
struct Progress {
    state: State,
    reason: String,
    message: String,
    /// Whether it is in the cluster, and no tenantseal controller has ever reported on it.
    #[serde(skip)]
    is_untouched: bool,
}

#[derive(Serialize)]
struct Row {
    namespace: Namespace,
    name: String,
    #[serde(flatten)]
    progress: Progress,
    #[serde(skip)]
    wanted: SealedSecret,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut rows = read(&args)?;
    block_on(async {
        let client = args.cluster.connect().await?.client;
        // Rows that are still pending tell of a timeout.
        let _ =
            tokio::time::timeout(args.timeout, follow(&client, &mut rows, args.keep_waiting)).await;
        Ok(())
    })?;
    args.output.print(&rows, || {
        table(["NAMESPACE", "NAME", "STATE", "REASON", "MESSAGE"], rows.iter().map(Row::cells))
    })?;
    let lacks_some = |row: &&Row| row.progress.reason == CopyReason::JoinedCopyFailed.to_string();
    rows.iter().filter(lacks_some).for_each(warn);
    let first = |state| rows.iter().find(|row| row.progress.state == state);
    match (first(State::Failed), first(State::Pending)) {
        (Some(row), _) => bail!("{row}"),
        (_, Some(row)) => {
            bail!("timed out after {}: {row}", humantime::format_duration(args.timeout))
        }
        _ => Ok(()),
    }
}

fn read(Args { input, cluster, .. }: &Args) -> anyhow::Result<Vec<Row>> {
    let mut rows = Vec::new();
    for stream in input.read_applied()? {
        for object in stream.objects().filter(|object| object.is_sealed_secret()) {
            let wanted = placed(&object, cluster)?;
            let namespace = wanted.metadata.namespace.clone();
            let namespace = namespace.map_or_else(|| cluster.default_namespace(), Ok)?;
            let namespace = namespace.parse().context(object.place(&["metadata", "namespace"]))?;
            let name = wanted.name().to_owned();
            ensure!(is_object_name(&name), object.error(&["metadata", "name"], "no valid name"));
            let progress = Progress::new(State::Pending, "NoAnswer", "the cluster did not answer");
            rows.push(Row { namespace, name, progress, wanted });
        }
    }
    ensure!(!rows.is_empty(), "the input is empty, or holds no SealedSecret");
    Ok(rows)
}

/// Polls, so that `get` is the only right that it must have. Returns when all are synced or one has failed.
async fn follow(client: &kube::Client, rows: &mut [Row], keep_waiting: bool) {
    let (mut pause, mut lookout) = (FIRST_PAUSE, Lookout::default());
    loop {
        let pending = rows.iter_mut().filter(|row| row.progress.state == State::Pending);
        let look = async |row: &mut Row| row.progress = row.look(client).await;
        futures::stream::iter(pending).for_each_concurrent(REQUESTS_AT_ONCE, look).await;
        if !keep_waiting {
            lookout.fail_unserved(client, rows).await;
        }
        let has = |state| rows.iter().any(|row| row.progress.state == state);
        if has(State::Failed) || !has(State::Pending) {
            return;
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(LONGEST_PAUSE);
    }
}

impl Row {
    async fn look(&self, client: &kube::Client) -> Progress {
        match sealed_secret(client, &self.namespace, &self.name).await {
            Ok(live) => Progress::of(&self.wanted, &live),
            Err(kube::Error::Api(status)) => match status.code {
                404 => Progress::new(State::Pending, "NotFound", "it is not in the cluster"),
                401 | 403 => Progress::new(State::Failed, &status.reason, &status.message),
                _ => Progress::new(State::Pending, "NoAnswer", &status.message),
            },
            Err(error) => Progress::new(State::Pending, "NoAnswer", &describe(&error.into())),
        }
    }

    fn cells(&self) -> [String; 5] {
        let Progress { state, reason, message, .. } = &self.progress;
        let (state, message) = match state {
            State::Pending => ("pending", message.as_str()),
            State::Synced if self.wanted.is_source() => ("synced", message.as_str()),
            State::Synced => ("synced", ""),
            State::Failed => ("failed", message.as_str()),
        };
        [self.namespace.as_str(), &self.name, state, reason, message].map(str::to_owned)
    }
}

impl std::fmt::Display for Row {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Progress { reason, message, .. } = &self.progress;
        f.write_str(&one_line(&format!("{}/{}: {reason}: {message}", self.namespace, self.name)))
    }
}

impl Progress {
    fn new(state: State, reason: &str, message: &str) -> Self {
        Self { state, reason: reason.into(), message: message.into(), is_untouched: false }
    }

    fn of(wanted: &SealedSecret, live: &SealedSecret) -> Self {
        if live.metadata.deletion_timestamp.is_some() {
            return Self::new(State::Pending, "Terminating", "it is being deleted");
        }
        if !is_applied(wanted, live) {
            return Self::new(State::Pending, "NotApplied", "the cluster has another version");
        }
        let status = current_status(live);
        let Some(synced) = status.and_then(|status| status.condition(condition::SYNCED)) else {
            let message = "no controller has reported on this generation";
            let is_untouched = live.status.condition(condition::READY).is_none();
            return Self { is_untouched, ..Self::new(State::Pending, "NotObserved", message) };
        };
        let needs_person = match live.controller_id() {
            // Bitnami's controller may write Synced=False on our objects, which ours then repairs.
            Some(_) => live.status.condition(condition::STALLED).is_some_and(|c| c.is_true()),
            None => Reason::TRANSIENT.iter().all(|reason| synced.reason != reason.to_string()),
        };
        let state = match (synced.is_true(), needs_person) {
            (true, _) => State::Synced,
            (false, true) => State::Failed,
            (false, false) => State::Pending,
        };
        let Some(Copies { reason, message }) = Copies::of(live).filter(|_| state == State::Synced)
        else {
            return Self::new(state, &synced.reason, &synced.message);
        };
        let state = match reason {
            CopyReason::Copied | CopyReason::JoinedCopyFailed => State::Synced,
            CopyReason::CopyPending => State::Pending,
            CopyReason::CopyFailed | CopyReason::CopyRefused => State::Failed,
        };
        Self::new(state, &reason.to_string(), &message)
    }
}

/// Whether `live` is the file's version. Whoever applied it may have added labels and annotations.
fn is_applied(wanted: &SealedSecret, live: &SealedSecret) -> bool {
    let (ours, theirs) = (&wanted.spec.template, &live.spec.template);
    let decisive = |(name, _): &(&String, &String)| annotation::bears_on_secret(name);
    let maps = [
        (&ours.metadata.labels, &theirs.metadata.labels),
        (&ours.metadata.annotations, &theirs.metadata.annotations),
    ];
    items_digest(wanted) == items_digest(live)
        && wanted.scope() == live.scope()
        && wanted
            .annotations()
            .iter()
            .filter(decisive)
            .all(|(k, v)| live.annotations().get(k) == Some(v))
        && (&ours.type_, ours.immutable) == (&theirs.type_, theirs.immutable)
        && maps.iter().all(|(ours, theirs)| ours.iter().all(|(k, v)| theirs.get(k) == Some(v)))
}
