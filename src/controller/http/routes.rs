//! The probes, the metrics and Bitnami's `/v1`.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use jiff::Timestamp;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout};

use crate::api::{SealedSecret, Spec, StringMap};
use crate::controller::context::Context;
use crate::controller::keys::KeyView;
use crate::controller::pool::Lane;
use crate::controller::runtime::logging;
use crate::crypto::EnvelopeKind;
use crate::sealing::{Opened, Opening, Rotation, RotationError, Sealer, envelope_kinds};

/// More than etcd stores in one object.
const MAX_BODY_BYTES: usize = 2 << 20;
/// Bounds the bodies, and the values opened from them, that are in memory at once.
const MAX_CALLS_AT_ONCE: usize = 8;

struct Service {
    context: Arc<Context>,
    /// One for all callers: behind the service proxy only a header could tell them apart.
    rate: DefaultDirectRateLimiter,
    calls: Semaphore,
    lane: Lane,
}

struct Refusal(StatusCode, String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let retry =
            (self.0 == StatusCode::TOO_MANY_REQUESTS).then_some([(header::RETRY_AFTER, "1")]);
        (self.0, retry, logging::one_line(&self.1) + "\n").into_response()
    }
}

fn refusal(status: StatusCode, cause: impl ToString) -> Refusal {
    Refusal(status, cause.to_string())
}

pub(super) fn main(context: Arc<Context>) -> Router {
    let flags = &context.settings.flags;
    let rate = RateLimiter::direct(
        Quota::per_second(flags.rate_limit).allow_burst(flags.rate_limit_burst),
    );
    let service = Service {
        context: context.clone(),
        rate,
        calls: Semaphore::new(MAX_CALLS_AT_ONCE),
        lane: Lane::with_width(1),
    };
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/v1/cert.pem", get(certificate))
        .route("/v1/recipient", get(recipient))
        .route("/v1/verify", post(verify))
        .route("/v1/rotate", post(rotate))
        .route_layer(middleware::from_fn_with_state(context, measure))
        .with_state(Arc::new(service))
}

pub(super) fn metrics(context: Arc<Context>) -> Router {
    const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let scrape = async |State(context): State<Arc<Context>>| {
        context.metrics.leader.set(context.leadership.is_leader().into());
        let text = context.metrics.to_text().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        text.map(|text| ([(header::CONTENT_TYPE, OPEN_METRICS)], text))
    };
    Router::new().route("/metrics", get(scrape)).with_state(context)
}

async fn measure(State(context): State<Arc<Context>>, request: Request, next: Next) -> Response {
    // A caller can invent methods, and each would be a series.
    let is_known = [Method::GET, Method::HEAD, Method::POST].contains(request.method());
    let method = (
        "method",
        if is_known { request.method().as_str().to_lowercase() } else { "unknown".into() },
    );
    // Only requests that match a route come here, so the paths are few.
    let path = ("path", request.uri().path().to_owned());
    let started = Instant::now();
    let response = next.run(request).await;
    let code = ("code", response.status().as_u16().to_string());
    context.metrics.http_requests.get_or_create(&[path.clone(), code, method.clone()]).inc();
    context
        .metrics
        .http_durations
        .get_or_create(&[path, method])
        .observe(started.elapsed().as_secs_f64());
    response
}

async fn ready(State(service): State<Arc<Service>>) -> Result<&'static str, Refusal> {
    service.keys()?.is_ready.then_some("ok\n").ok_or_else(no_key_yet)
}

async fn certificate(State(service): State<Arc<Service>>) -> Result<impl IntoResponse, Refusal> {
    Ok(([(header::CONTENT_TYPE, "application/x-pem-file")], service.offer(EnvelopeKind::Rsa)?))
}

async fn recipient(State(service): State<Arc<Service>>) -> Result<String, Refusal> {
    service.offer(EnvelopeKind::Age)
}

async fn verify(State(service): State<Arc<Service>>, body: Body) -> Result<&'static str, Refusal> {
    let _call = service.admit()?;
    let sealed = without_template(&service.read(body).await?)?;
    service.open(&sealed, StatusCode::CONFLICT).await.map(|_| "ok\n")
}

async fn rotate(
    State(service): State<Arc<Service>>,
    uri: Uri,
    body: Body,
) -> Result<impl IntoResponse, Refusal> {
    const FAILED: StatusCode = StatusCode::INTERNAL_SERVER_ERROR;
    let _call = service.admit()?;
    let body = service.read(body).await?;
    let sealed = without_template(&body)?;
    let opened = service.open(&sealed, FAILED).await?;
    let rotation = service.rotation(&sealed, &uri)?;
    let reencrypt = move || {
        let renewed = rotation.apply(&sealed, &opened).map_err(|cause| match cause {
            RotationError::WouldDrop { .. } => refusal(StatusCode::CONFLICT, cause),
            _ => refusal(FAILED, cause),
        })?;
        with_ciphertext_of(&body, &renewed).ok_or_else(|| refusal(FAILED, "cannot encrypt"))
    };
    let reply = service.context.pool.run(&service.lane, reencrypt).await?;
    Ok(([(header::CONTENT_TYPE, "application/json")], reply))
}

impl Service {
    fn keys(&self) -> Result<Arc<KeyView>, Refusal> {
        self.context.keys.view().filter(|view| view.has_been_read).ok_or_else(no_key_yet)
    }

    fn offer(&self, kind: EnvelopeKind) -> Result<String, Refusal> {
        self.check_envelope(kind, StatusCode::NOT_FOUND)?;
        Ok(self.keys()?.record.offer(kind).ok_or_else(no_key_yet)?.to_text())
    }

    fn check_envelope(&self, kind: EnvelopeKind, status: StatusCode) -> Result<(), Refusal> {
        let is_on = self.context.settings.envelopes().contains(&kind);
        let cause = || refusal(status, format_args!("this controller's --envelopes lacks {kind}"));
        is_on.then_some(()).ok_or_else(cause)
    }

    /// A caller may ask for `envelope=age`. It names no key, and nothing else is read.
    fn rotation(&self, sealed: &SealedSecret, uri: &Uri) -> Result<Rotation, Refusal> {
        let mut asked = uri.query().unwrap_or_default().split('&');
        let converts_to_age = match asked.find_map(|pair| pair.strip_prefix("envelope=")) {
            None => false,
            Some("age") => true,
            Some(_) => return Err(refusal(StatusCode::BAD_REQUEST, "envelope can only be age")),
        };
        let mut kinds =
            if converts_to_age { [EnvelopeKind::Age].into() } else { envelope_kinds(sealed) };
        if kinds.is_empty() {
            kinds.extend(self.context.settings.envelopes().first());
        }
        let keys = self.keys()?;
        let sealer = |kind| {
            self.check_envelope(kind, StatusCode::CONFLICT)?;
            Sealer::new(keys.record.offer(kind).ok_or_else(no_key_yet)?, Timestamp::now())
                .map_err(|cause| refusal(StatusCode::INTERNAL_SERVER_ERROR, cause))
        };
        let offered = kinds.into_iter().map(sealer).collect::<Result<_, _>>()?;
        Ok(Rotation { offered, own_keys: keys.live.clone(), converts_to_age })
    }

    fn admit(&self) -> Result<SemaphorePermit<'_>, Refusal> {
        let permit = self.calls.try_acquire().ok().filter(|_| self.rate.check().is_ok());
        permit
            .ok_or_else(|| refusal(StatusCode::TOO_MANY_REQUESTS, "over the rate limit; try again"))
    }

    async fn read(&self, body: Body) -> Result<axum::body::Bytes, Refusal> {
        let too_large = || {
            refusal(
                StatusCode::PAYLOAD_TOO_LARGE,
                "the body is cut off, or over the limit of 2 MiB",
            )
        };
        if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
            return Err(too_large());
        }
        let bytes = timeout(
            self.context.settings.flags.read_timeout,
            axum::body::to_bytes(body, MAX_BODY_BYTES),
        )
        .await;
        bytes
            .map_err(|_| refusal(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))?
            .map_err(|_| too_large())
    }

    async fn open(&self, sealed: &SealedSecret, on_failure: StatusCode) -> Result<Opened, Refusal> {
        let Context { policy, pool, metrics, .. } = &*self.context;
        policy.admit(sealed).map_err(|cause| refusal(on_failure, cause))?;
        let keys = pool.trial_order(sealed, &self.keys()?.opening);
        let open = async {
            pool.open(
                &self.lane,
                Opening::new(sealed, keys, None)?.without_diagnosis(),
                &metrics.key_operations,
            )
            .await
        };
        open.await.map_err(|cause| refusal(on_failure, cause))
    }
}

fn no_key_yet() -> Refusal {
    refusal(
        StatusCode::SERVICE_UNAVAILABLE,
        "there is no sealing key yet, or none that is safe to use; the controller's log says why",
    )
}

/// Whether a template runs, or even parses, could tell a caller the value bit by bit. So the
/// template is never read.
fn without_template(body: &[u8]) -> Result<SealedSecret, Refusal> {
    #[derive(serde::Deserialize)]
    struct Object {
        metadata: Metadata,
        spec: Ciphertext,
    }
    #[derive(serde::Deserialize)]
    struct Metadata {
        name: Option<String>,
        namespace: Option<String>,
        annotations: Option<StringMap>,
    }
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Ciphertext {
        data: Option<String>,
        encrypted_data: Option<StringMap>,
    }
    let Object { metadata, spec } = serde_json::from_slice(body).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        refusal(
            StatusCode::BAD_REQUEST,
            format!("line {line}, column {column}: the body is not one SealedSecret as JSON"),
        )
    })?;
    let spec = Spec {
        data: spec.data,
        encrypted_data: spec.encrypted_data.unwrap_or_default(),
        ..Spec::default()
    };
    let mut sealed = SealedSecret { spec, ..SealedSecret::default() };
    (sealed.metadata.name, sealed.metadata.namespace) = (metadata.name, metadata.namespace);
    sealed.metadata.annotations = metadata.annotations;
    Ok(sealed)
}

/// The caller's object with the new ciphertext and key hint. All else is passed through unread.
fn with_ciphertext_of(body: &[u8], renewed: &SealedSecret) -> Option<String> {
    type Fields = std::collections::BTreeMap<String, Box<RawValue>>;
    fn set(object: &mut Fields, section: &str, field: &str, value: &Value) -> Option<()> {
        let mut fields: Fields = serde_json::from_str(object.get(section)?.get()).ok()?;
        fields.insert(field.to_owned(), serde_json::value::to_raw_value(value).ok()?);
        object.insert(section.to_owned(), serde_json::value::to_raw_value(&fields).ok()?).map(drop)
    }
    let mut object: Fields = serde_json::from_slice(body).ok()?;
    set(&mut object, "metadata", "annotations", &json!(renewed.annotations()))?;
    match renewed.spec.whole_secret() {
        Some(whole) => set(&mut object, "spec", "data", &json!(whole))?,
        None => set(&mut object, "spec", "encryptedData", &json!(renewed.spec.encrypted_data))?,
    }
    serde_json::to_string(&object).ok()
}
