//! What the claims, the workers and the HTTP server share.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::watch;

use super::client::{ApiServer, Leadership};
use super::keys::KeyLink;
use super::metrics::Metrics;
use super::policy::Policy;
use super::pool::Pool;
use crate::api::Namespace;
use crate::instance::{Answers, Coverage, Settings};

pub struct Context {
    pub settings: Arc<Settings>,
    pub policy: Arc<Policy>,
    /// Refuses to start a write unless this replica leads.
    pub api: ApiServer,
    pub leadership: Leadership,
    pub keys: KeyLink,
    /// The namespaces that the leader serves; None while their list cannot be read.
    pub served: watch::Sender<Option<Coverage>>,
    /// None until the leader has read the requests to join.
    pub joins: watch::Sender<Option<Joins>>,
    pub pool: Pool,
    pub metrics: Metrics,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Joins {
    pub admitted: BTreeSet<Namespace>,
    pub answers: Answers,
}
