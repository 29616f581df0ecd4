//! One copy, once: write it from its source's values, or remove it.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::{Mutex, Notify};
use tracing::{info, warn};

use super::job::{Job, Work};
use super::memo::{Memo, Seen};
use super::outcome::{Effect, Failure, Outcome};
use super::plan::source_of;
use super::write::Writer;
use super::{Tools, attempt};
use crate::api::{
    ControllerId, LiveObject, Namespace, Reach, SealedSecret, Secret, SecretVersion, Stamp,
    annotation, label,
};
use crate::controller::client::{ApiError, Cause, Kind, Sighting};
use crate::controller::runtime::logging;
use crate::crypto::Fingerprint;

/// A source's Secret and the keys that opened it, once somebody has needed them.
pub type Original = Arc<Mutex<Option<(Secret, Vec<Fingerprint>)>>>;

/// A SealedSecret that asks for copies, in a namespace of `--copy-from`.
pub struct Source {
    pub namespace: Namespace,
    pub sealed: Arc<SealedSecret>,
    pub inputs: String,
    pub stamp: Stamp,
    /// Whether its values are known to open. Until then, its scope is only a claim.
    pub is_open: bool,
    pub original: Original,
    /// From the receipt in its status.
    pub tags: BTreeSet<String>,
    pub sighting: Option<Arc<Sighting>>,
}

pub struct CopyJob {
    /// The target.
    pub namespace: Namespace,
    pub name: String,
    pub secret: Seen,
    pub work: CopyWork,
}

pub enum CopyWork {
    /// With the last outcome for this source.
    Write(Arc<Source>, Option<Box<Memo>>),
    /// With the source's namespace.
    Remove(Namespace),
}

pub struct CopyDone {
    pub job: CopyJob,
    /// For a write.
    pub memo: Option<Memo>,
    /// Whether it is worth another try with nothing changed.
    pub is_retried: bool,
    pub effect: Effect,
    /// The Secret as the job last read or wrote it.
    pub secret: Option<SecretVersion>,
}

pub async fn run_copy(tools: Tools, job: CopyJob) -> CopyDone {
    let (namespace, name) = (&job.namespace, job.name.as_str());
    match &job.work {
        CopyWork::Write(source, earlier) => {
            let earlier = earlier.as_deref();
            let (memo, effect, secret) = Box::pin(write(&tools, &job, source, earlier)).await;
            let before = earlier.map(|earlier| earlier.outcome.message());
            let (from, message) = (&source.namespace, memo.outcome.message());
            if !memo.outcome.is_synced() && before.as_ref() != Some(&message) {
                warn!(%namespace, name, %from, reason = %memo.outcome.reason(), "not copied: {message}");
            } else if memo.outcome.is_synced() && effect == Effect::WroteSecret {
                info!(%namespace, name, %from, "copied");
                let is_repair = earlier.is_some_and(|earlier| earlier.outcome.is_synced());
                tools.context.metrics.drift_repairs.inc_by(is_repair.into());
            }
            CopyDone {
                is_retried: memo.outcome.is_retried(),
                memo: Some(memo),
                effect,
                secret,
                job,
            }
        }
        CopyWork::Remove(from) => {
            let removal = Box::pin(remove(&tools, &job, from)).await;
            match &removal {
                Ok(Removal::Done) => info!(%namespace, name, %from, "removed the copy"),
                Ok(Removal::Needless | Removal::StillWanted) => {}
                Err(error) => {
                    tools.context.metrics.count_error(error.stage(), namespace);
                    warn!(%namespace, name, %from, "the copy stays: {}", logging::one_line(&error.to_string()))
                }
            }
            let is_retried = matches!(removal, Ok(Removal::StillWanted) | Err(_));
            CopyDone { job, memo: None, is_retried, effect: Effect::None, secret: None }
        }
    }
}

async fn write(
    tools: &Tools,
    copy: &CopyJob,
    source: &Source,
    earlier: Option<&Memo>,
) -> (Memo, Effect, Option<SecretVersion>) {
    // Whoever took the name of the source's namespace must not plant Secrets in all others.
    if let Err(error) = tools.context.api.after(source.sighting.clone()).confirm_identity().await {
        let outcome = Outcome::Failed(error.into());
        return (Memo { outcome, keys: Vec::new(), secret: None }, Effect::None, None);
    }
    let job = Job {
        namespace: copy.namespace.clone(),
        sealed: source.sealed.clone(),
        malformed: false,
        inputs: source.inputs.clone(),
        stamp: source.stamp.clone(),
        secret: copy.secret.clone(),
        gap: None,
        work: Work::Unseal,
        earlier: earlier.cloned(),
        original: Some(source.original.clone()),
        copies: None,
    };
    let adapt = |original| {
        let secret = as_copy(original, &tools.context.settings.id, &job.namespace);
        tools.policy.guard_keys(&secret)?;
        Ok(secret)
    };
    let unheard = Notify::new();
    let mut writer = Writer::new(tools, &job, &unheard);
    let memo = attempt(tools, &job, &mut writer, adapt).await;
    (memo, writer.effect, writer.seen.and_then(Seen::version))
}

/// Without what would let others take the copy, or keep us from removing it.
pub fn as_copy(mut secret: Secret, by: &ControllerId, target: &Namespace) -> Secret {
    let source = format!("{}/{}", secret.namespace(), secret.name());
    let metadata = &mut secret.metadata;
    (metadata.namespace, metadata.finalizers) = (Some(target.to_string()), None);
    metadata.labels.get_or_insert_default().insert(label::COPIED_BY.into(), by.to_string());
    let annotations = metadata.annotations.get_or_insert_default();
    for permission in [annotation::MANAGED, annotation::PATCH, annotation::SKIP_OWNER] {
        annotations.remove(permission);
    }
    annotations.insert(annotation::COPY_OF.into(), source);
    secret
}

enum Removal {
    Done,
    /// It is gone, or it is not ours.
    Needless,
    StillWanted,
}

async fn remove(tools: &Tools, job: &CopyJob, from: &Namespace) -> Result<Removal, Failure> {
    let Tools { context, api, policy, .. } = tools;
    let (secrets, source) = (Kind::Secrets.within(&job.namespace), format!("{from}/{}", job.name));
    let is_ours = |live: &Secret| {
        source_of(live) == Some(&source)
            && live
                .labels()
                .get(label::COPIED_BY)
                .is_some_and(|by| by == context.settings.id.as_str())
            && policy.guard_keys(live).is_ok()
    };
    let Some(live) = api.get::<Secret>(&secrets, &job.name).await?.filter(is_ours) else {
        return Ok(Removal::Needless);
    };
    // The watch may be behind, and it shows an object that got another instance's label as deleted.
    let query = Kind::SealedSecrets.within(from).named(&job.name);
    let is_wanted = |source: LiveObject| match source.sealed.reach(job.namespace.as_str()) {
        Reach::Covered => !policy.bars_from_joined(&source.sealed),
        Reach::Unclear => true,
        Reach::NotAsked | Reach::OutOfScope => false,
    };
    if context.api.find(&query).await?.is_some_and(is_wanted) {
        return Ok(Removal::StillWanted);
    }
    match api.delete(&secrets, &job.name, &live.version()).await {
        Ok(()) => Ok(Removal::Done),
        Err(ApiError { cause: Cause::NotFound, .. }) => Ok(Removal::Needless),
        Err(error) => Err(error.into()),
    }
}
