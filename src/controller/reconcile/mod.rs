//! One object, once: unseal it, bring its Secret in line, and report the outcome.

mod fields;
mod job;
mod memo;
mod outcome;
mod plan;
#[cfg(test)]
mod plan_tests;
mod report;
mod stash;
mod write;

use std::sync::Arc;

use tokio::time::Instant;

pub use job::{Done, Gap, Job, StatusWrite, Work};
pub use memo::{Memo, Seen};
pub use outcome::{Effect, Outcome};
#[cfg(test)]
pub use outcome::{Evidence, Failure};
pub use stash::stash_name;

use super::context::Context;
use super::keys::KeyView;
use super::pool::Lane;
use crate::api::{Receipt, Secret};
use crate::crypto::Fingerprint;
use crate::sealing::{Opening, UnsealError};
use write::Writer;

pub async fn run(context: Arc<Context>, job: Job, keys: Arc<KeyView>, lane: Lane) -> Done {
    let started = Instant::now();
    let mut writer = Writer::new(&context, &job);
    let memo = match &job.earlier {
        Some(earlier) if job.work == Work::Report => earlier.clone(),
        _ => {
            context.metrics.unseal_requests.inc();
            let mut used = Vec::new();
            let synced = match desired(&context, &job, &keys, &lane, &mut used).await {
                Ok(desired) => writer.sync(&desired).await,
                Err(failure) => Err(failure),
            };
            let outcome = synced.map_or_else(Outcome::Failed, |secret| {
                let (inputs, keys) =
                    (job.inputs.clone(), used.iter().map(ToString::to_string).collect());
                Outcome::Unsealed(Receipt { inputs, stamp: None, secret, keys })
            });
            // More changes by the same writer do not make it less true.
            let is_contested = matches!(outcome, Outcome::Failed(outcome::Failure::Contested));
            Memo { outcome, keys: used, secret: writer.seen.clone().filter(|_| !is_contested) }
        }
    };
    let Writer { seen, effect, .. } = writer;
    let status = report::report(&context, &job, &memo.outcome, effect).await;
    context.metrics.reconcile_duration.observe(started.elapsed().as_secs_f64());
    let secret = match seen {
        Some(Seen::At(version)) => Some(version),
        _ => None,
    };
    Done { job, memo, effect, secret, status }
}

/// The Secret that the object stands for. `used` gets the keys that opened it.
async fn desired(
    context: &Context,
    job: &Job,
    keys: &KeyView,
    lane: &Lane,
    used: &mut Vec<Fingerprint>,
) -> Result<Secret, outcome::Failure> {
    let (Context { policy, pool, metrics, .. }, sealed) = (context, &job.sealed);
    if job.malformed {
        return Err(outcome::Failure::Malformed);
    }
    policy.admit(sealed)?;
    let earlier_miss = job.earlier.as_ref().and_then(Memo::miss).cloned();
    let opening = Opening::new(sealed, pool.trial_order(sealed, &keys.opening), earlier_miss)?;
    let mut opened = pool.open(lane, opening, &metrics.rsa_operations).await;
    if let Err(UnsealError::NoKey(miss)) = &mut opened {
        miss.explain_by(&keys.record.retired);
    }
    let opened = opened?;
    used.extend(opened.keys());
    let desired = pool.render(lane, sealed.clone(), opened).await?;
    policy.guard_keys(&desired)?;
    Ok(desired)
}
