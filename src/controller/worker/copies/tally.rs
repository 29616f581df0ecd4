//! From how a source's copies stand to what its status says, and when.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use tokio::time::Instant;

use crate::api::{CopyReason, Namespace, Reason};
use crate::controller::reconcile::{CopyReport, Source};
use crate::controller::runtime::{Backoff, Pace};
use crate::controller::worker::exchange::{Fate, Members, Standings};
use crate::controller::worker::gate::State;
use crate::instance::Membership;

/// A copy that takes longer is reported as pending.
const PATIENCE: Duration = Duration::from_secs(5);
/// A new leader needs this long, at most, to see every namespace and find the status still true.
const PATIENCE_AT_START: Duration = Duration::from_secs(60);
const REPORTS: Backoff = Backoff::new(&(Duration::from_millis(100)..=Duration::from_secs(2)));
const MAX_NAMED: usize = 15;
/// They fill the 32 KiB that a condition's message may have. Further copies are read at a restart.
const MAX_TAGS: usize = 3000;

#[derive(Default)]
pub struct Tally {
    tags: Vec<String>,
    overridden: Vec<String>,
    /// With the gravity of each, and a word for its cause.
    failed: BTreeMap<String, (CopyReason, String)>,
    /// Those of `failed` that may yet be quick. None stands for namespaces that are not known.
    undecided: BTreeSet<Option<Namespace>>,
    is_starting: bool,
}

impl Tally {
    pub fn of(source: &Source, members: &Members, standings: &Standings) -> Self {
        let mut tally = Self::default();
        let Some(Ok(list)) = source.sealed.copy_to() else { return tally };
        let is_target =
            |there: &Namespace| *there != source.namespace && list.matches(there.as_str());
        for (target, (membership, state)) in members.all.iter().filter(|(it, _)| is_target(it)) {
            let here = standings.get(target).and_then(|it| it.get(source.sealed.name()));
            let standing = here.into_iter().flatten().find(|it| it.inputs == source.inputs);
            let (reason, cause) = match (state, standing.map(|it| &it.fate)) {
                (State::Serving, Some(Fate::Copied(tag))) => {
                    tally.tags.push(tag.clone());
                    continue;
                }
                (State::Serving, Some(Fate::Overridden)) => {
                    tally.overridden.push(target.to_string());
                    continue;
                }
                (State::Serving, Some(Fate::Failed(reason)))
                    if Reason::TRANSIENT.contains(reason) =>
                {
                    (CopyReason::CopyPending, reason.to_string())
                }
                (State::Serving, Some(Fate::Failed(reason))) => {
                    (CopyReason::CopyFailed, reason.to_string())
                }
                (State::Serving, Some(Fate::OtherSource)) => {
                    (CopyReason::CopyFailed, "OtherSource".into())
                }
                (State::Serving | State::Starting, _) => {
                    tally.undecided.insert(Some(target.clone()));
                    tally.is_starting |= *state == State::Starting;
                    (CopyReason::CopyPending, "Pending".into())
                }
                _ => (CopyReason::CopyPending, "NotServed".into()),
            };
            let reason = match membership {
                Membership::Listed => reason,
                Membership::Joined => CopyReason::JoinedCopyFailed,
            };
            tally.failed.insert(target.to_string(), (reason, cause));
        }
        // Most likely a slip of the keyboard, which must not pass in silence.
        let reason =
            if members.is_complete { CopyReason::CopyFailed } else { CopyReason::CopyPending };
        let named = list.names().filter_map(|name| name.parse().ok());
        for absent in named.filter(|it| is_target(it) && !members.all.contains_key(it)) {
            tally.failed.insert(absent.to_string(), (reason, "NotServed".into()));
        }
        if !members.is_complete {
            tally.is_starting |= tally.undecided.insert(None);
            let unknown = (CopyReason::JoinedCopyFailed, "RequestsUnreadable".into());
            tally.failed.insert("any that asked to join".into(), unknown);
        }
        tally
    }

    /// By the `state` of the metric `tenantseal_copies`.
    pub fn counts(&self) -> [usize; 3] {
        [self.tags.len(), self.overridden.len(), self.failed.len()]
    }

    pub fn report(&self) -> CopyReport {
        let mut message = format!("copies: {}", self.tags.len());
        let gravest_first = self.failed.iter().sorted_by_key(|(_, (it, _))| std::cmp::Reverse(*it));
        let failed =
            gravest_first.map(|(target, (_, cause))| format!("{target} ({cause})")).collect();
        for (what, targets) in
            [("failed in", &failed), ("a SealedSecret wins in", &self.overridden)]
        {
            if !targets.is_empty() {
                message += &format!("; {what} {}", targets.iter().take(MAX_NAMED).join(", "));
            }
            if let Some(more @ 1..) = targets.len().checked_sub(MAX_NAMED) {
                message += &format!(" and {more} more");
            }
        }
        CopyReport {
            reason: self.failed.values().map(|(it, _)| *it).max().unwrap_or(CopyReason::Copied),
            message,
            tags: self.tags.iter().take(MAX_TAGS).cloned().collect(),
        }
    }
}

/// Keeps a status from being written for each of many copies that are about to be right.
pub struct Reporter {
    /// The status has a receipt from before, and nothing has been reported since.
    inherits: bool,
    shown: Option<Arc<CopyReport>>,
    /// The undecided targets that the last report already names.
    excused: BTreeSet<Option<Namespace>>,
    waiting_since: Option<Instant>,
    pace: Pace,
}

pub enum Step {
    Report(Arc<CopyReport>),
    /// Until this time, or the next tally.
    Wait(Option<Instant>),
}

impl Reporter {
    pub fn new(source: &Source) -> Self {
        let (inherits, pace) = (!source.tags.is_empty(), Pace::new(REPORTS));
        Self { inherits, shown: None, excused: BTreeSet::new(), waiting_since: None, pace }
    }

    pub fn step(&mut self, tally: &Tally, now: Instant) -> Step {
        let mut due = None;
        if !tally.undecided.is_subset(&self.excused) {
            if self.inherits && tally.is_starting {
                let end = *self.waiting_since.get_or_insert(now) + PATIENCE_AT_START;
                due = Some(end);
            } else {
                if std::mem::take(&mut self.inherits) {
                    self.waiting_since = None;
                }
                due = Some(*self.waiting_since.get_or_insert(now) + PATIENCE);
            }
        }
        if let Some(time) = due.filter(|time| *time > now) {
            return Step::Wait(Some(time));
        }
        let report = tally.report();
        let is_news = self.shown.as_deref() != Some(&report);
        if let Some(time) = self.pace.wait(now).filter(|_| is_news) {
            return Step::Wait(Some(time));
        }
        (self.inherits, self.waiting_since, self.excused) = (false, None, tally.undecided.clone());
        if !is_news {
            return Step::Wait(None);
        }
        self.pace.reset_if_calm(now);
        self.pace.slow_down(now);
        Step::Report(self.shown.insert(Arc::new(report)).clone())
    }
}
