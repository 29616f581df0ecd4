//! The one place where an outcome becomes status, event, metric and log line.

use std::sync::Arc;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;
use tracing::{debug, info, warn};

use super::Tools;
use super::job::{Job, StatusWrite, Work};
use super::memo::Memo;
use super::outcome::{Effect, Failure, Outcome};
use crate::api::{Condition, Reason, SealedSecret, Status, condition};
use crate::controller::client::{ApiError, ApiServer, Cause, Kind};
use crate::controller::context::Context;
use crate::controller::metrics::ErrorStage;
use crate::controller::runtime::logging;

pub(super) async fn report(
    tools: &Tools,
    job: &Job,
    outcome: &Outcome,
    effect: Effect,
) -> StatusWrite {
    let (context, sealed, now) = (&*tools.context, &*job.sealed, Timestamp::now());
    match job.work {
        // The status is still true, and the new receipt can wait.
        Work::Check if outcome.is_synced() => return StatusWrite::Needless,
        Work::Check | Work::Unseal => count(context, job, outcome, effect),
        Work::Report => {}
    }
    let (written, is_news) = if context.settings.flags.update_status {
        let status = outcome.status(sealed, &job.stamp, job.copies.as_deref(), effect, now);
        let differs = verdict(&status) != verdict(&sealed.status);
        let written = write_status(&tools.api, job, status).await;
        let is_news = differs && written.is_ok();
        (written, is_news)
    } else {
        let repeats =
            job.earlier.as_ref().is_some_and(|memo| memo.outcome.message() == outcome.message());
        (Ok(None), !outcome.is_synced() && !repeats)
    };
    // After a race or a deletion, the watch is about to bring the news.
    if let Err(error) = &written
        && !error.is_race()
        && error.cause != Cause::NotFound
    {
        context.metrics.count_error(ErrorStage::Status, &job.namespace);
        warn!(namespace = %job.namespace, name = sealed.name(), "{}", logging::one_line(&error.to_string()));
    }
    if is_news || (effect == Effect::WroteSecret && outcome.is_synced()) {
        announce(&tools.api, job, outcome, &format!("{now:.0}")).await;
    }
    match written {
        Ok(None) => StatusWrite::Needless,
        Ok(Some(sealed)) => StatusWrite::Written(Arc::new(sealed)),
        Err(_) => StatusWrite::Failed,
    }
}

fn verdict(status: &Status) -> Option<[&String; 3]> {
    let Condition { status, reason, message, .. } = status.condition(condition::SYNCED)?;
    Some([status, reason, message])
}

fn count(context: &Context, job: &Job, outcome: &Outcome, effect: Effect) {
    if let Outcome::Failed(failure) = outcome {
        context.metrics.count_error(failure.stage(), &job.namespace);
    }
    let earlier = job.earlier.as_ref().map(|memo| memo.outcome.reason());
    let was_synced = matches!(earlier, Some(Reason::Unsealed | Reason::Contested))
        || Memo::from_receipt(&job.sealed, &job.inputs).is_some();
    if effect == Effect::WroteSecret && was_synced {
        context.metrics.drift_repairs.inc();
    }
}

/// Returns the object with its new status, if one had to be written.
async fn write_status(
    api: &ApiServer,
    Job { namespace, sealed, .. }: &Job,
    status: Status,
) -> Result<Option<SealedSecret>, ApiError> {
    #[derive(serde::Deserialize)]
    struct Reply {
        metadata: Version,
    }
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Version {
        resource_version: String,
    }
    if status == sealed.status {
        return Ok(None);
    }
    // The API server ignores the spec here, so it need not travel. The metadata must: whoever
    // applied a label that is left out would no longer own it, and could never remove it.
    let metadata = &sealed.metadata;
    let update = json!({
        "apiVersion": "bitnami.com/v1alpha1",
        "kind": "SealedSecret",
        "metadata": metadata,
        "status": status,
    });
    let reply: Reply =
        api.update(&Kind::Statuses.within(namespace), sealed.name(), &update).await?;
    let mut written =
        SealedSecret { metadata: metadata.clone(), spec: sealed.spec.clone(), status };
    written.metadata.resource_version = Some(reply.metadata.resource_version);
    Ok(Some(written))
}

async fn announce(api: &ApiServer, job: &Job, outcome: &Outcome, now: &str) {
    let sealed = &job.sealed;
    let (namespace, name, message) = (sealed.namespace(), sealed.name(), outcome.message());
    let Outcome::Failed(failure) = outcome else {
        info!(namespace, name, "unsealed");
        emit(api, job, ("Normal", "Unsealed"), &message, now).await;
        let shadowed = itertools::join(sealed.shadowed_templates(), ", ");
        if !shadowed.is_empty() {
            let warning = format!(
                "{shadowed}: in both encryptedData and template.data; the encrypted value wins, so remove one"
            );
            emit(api, job, ("Warning", "TemplateShadowed"), &logging::one_line(&warning), now)
                .await;
        }
        return;
    };
    if !matches!(failure, Failure::Api(ApiError { cause: Cause::NotLeader, .. })) {
        warn!(namespace, name, reason = %outcome.reason(), "{message}");
    }
    let reason =
        if failure.stage() == ErrorStage::Unseal { "ErrUnsealFailed" } else { "ErrUpdateFailed" };
    emit(api, job, ("Warning", reason), &message, now).await;
}

/// A core Event, since a namespace admin cannot grant `events.k8s.io`. Losing one fails nothing.
async fn emit(
    api: &ApiServer,
    Job { namespace, sealed, .. }: &Job,
    (type_, reason): (&str, &str),
    message: &str,
    now: &str,
) {
    let metadata = &sealed.metadata;
    let stem = format!("{:.200}", sealed.name());
    let unique =
        format!("{}.{:x}", stem.trim_end_matches(['.', '-']), Timestamp::now().as_nanosecond());
    let event = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": unique},
        "involvedObject": {
            "apiVersion": "bitnami.com/v1alpha1",
            "kind": "SealedSecret",
            "namespace": metadata.namespace,
            "name": metadata.name,
            "uid": metadata.uid,
            "resourceVersion": metadata.resource_version,
        },
        "type": type_,
        "reason": reason,
        "message": message,
        "source": {"component": "sealed-secrets"},
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    if let Err(error) = api.create::<IgnoredAny>(&Kind::Events.within(namespace), &event).await {
        debug!("{}", logging::one_line(&error.to_string()));
    }
}
