//! A name is not an identity: a namespace can be deleted, and made again by somebody else, while
//! our watches there stay open. So where its UID is on record, each write needs a check of that UID
//! which began after all that led to the write was seen, and only moments ago.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use serde::Deserialize;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::error::Sent;
use super::{ApiError, ApiServer, Call, Cause, JSON, Kind, whole_body};
use crate::api::{Namespace, Uid};
use crate::controller::runtime::Backoff;

/// Kubernetes waits five seconds before it begins to empty a deleted namespace. So one that was not
/// being deleted this recently has not been replaced.
const CHECK_HOLDS_FOR: Duration = Duration::from_secs(4);

pub struct Identity {
    namespace: Namespace,
    uid: Uid,
    /// When the last check that passed began. Held during a check, so that writers share one.
    confirmed_at: tokio::sync::Mutex<Option<Instant>>,
    doubt: Notify,
}

/// When something was last seen in a namespace with an [`Identity`].
pub struct Sighting {
    identity: Arc<Identity>,
    at: Mutex<Instant>,
}

impl Identity {
    pub fn new(namespace: Namespace, uid: Uid) -> Arc<Self> {
        Arc::new(Self { namespace, uid, confirmed_at: None.into(), doubt: Notify::new() })
    }

    pub fn sighting(self: &Arc<Self>) -> Arc<Sighting> {
        Arc::new(Sighting { identity: self.clone(), at: Mutex::new(Instant::now()) })
    }

    /// Has [`ApiServer::follow_identity`] look again.
    pub fn doubt(&self) {
        self.doubt.notify_one();
    }
}

impl Sighting {
    pub(super) fn renew(&self) {
        *self.at() = Instant::now();
    }

    fn at(&self) -> MutexGuard<'_, Instant> {
        self.at.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn vouches(check_began: Instant, seen_at: Instant, now: Instant) -> bool {
    check_began >= seen_at && now < check_began + CHECK_HOLDS_FOR
}

impl ApiServer {
    /// A client for what follows from one sighting. With none, it checks nothing.
    pub fn after(&self, sighting: Option<Arc<Sighting>>) -> Self {
        Self { sighting, ..self.clone() }
    }

    /// Passes if what this client has seen was in the right namespace, and that still stands.
    pub async fn confirm_identity(&self) -> Result<(), ApiError> {
        let Some(sighting) = &self.sighting else { return Ok(()) };
        let identity = &sighting.identity;
        let mut confirmed_at = identity.confirmed_at.lock().await;
        let holds = |began| vouches(began, *sighting.at(), Instant::now());
        if confirmed_at.is_some_and(holds) {
            return Ok(());
        }
        let (began, namespace) = (Instant::now(), Kind::Namespace.within(&identity.namespace));
        let call = Call::read("get", &namespace, namespace.path(), JSON);
        let checked = Box::pin(self.check(&call, &identity.uid)).await;
        // The reply may have lain unread while this process was paused.
        let checked = checked.and_then(|()| holds(began).then_some(()).ok_or(Cause::TimedOut));
        *confirmed_at = checked.is_ok().then_some(began);
        checked.inspect_err(|_| identity.doubt()).map_err(|cause| call.failed(cause))
    }

    /// The outcome of a check now, after each doubt, and again and again while it fails.
    pub fn follow_identity(
        &self,
        identity: Arc<Identity>,
    ) -> BoxStream<'static, Result<(), ApiError>> {
        let state = Box::new((self.clone(), identity, Backoff::QUICK, None));
        let next = |mut state: Box<(Self, Arc<Identity>, Backoff, Option<bool>)>| async move {
            let (api, identity, backoff, has_passed) = &mut *state;
            match has_passed {
                None => {}
                Some(true) => {
                    backoff.reset();
                    identity.doubt.notified().await
                }
                Some(false) => sleep(backoff.next_delay()).await,
            }
            let outcome = api.after(Some(identity.sighting())).confirm_identity().await;
            *has_passed = Some(outcome.is_ok());
            Some((outcome, state))
        };
        stream::unfold(state, next).boxed()
    }

    async fn check(&self, call: &Call<'_>, uid: &Uid) -> Result<(), Cause> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata {
            uid: String,
            deletion_timestamp: Option<String>,
        }
        let reply = self.transmit(call).await?;
        let (status, body) = (reply.status(), whole_body(reply).await?);
        if !status.is_success() {
            return Err(Cause::from_reply(status.as_u16(), &body, Sent::NoValues));
        }
        let Object { metadata } = serde_json::from_slice(&body).map_err(|_| Cause::Unreadable)?;
        let is_same = metadata.uid == uid.as_str() && metadata.deletion_timestamp.is_none();
        is_same.then_some(()).ok_or(Cause::Replaced)
    }
}

#[test]
fn a_check_vouches_only_for_what_was_seen_before_it_and_not_for_long() {
    let start = Instant::now();
    let at = |milliseconds| start + Duration::from_millis(milliseconds);
    for (began, seen, now, expected) in
        [(10, 5, 20, true), (10, 11, 20, false), (10, 5, 4009, true), (10, 5, 4010, false)]
    {
        assert_eq!(vouches(at(began), at(seen), at(now)), expected, "{began} {seen} {now}");
    }
}
