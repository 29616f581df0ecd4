//! What the claims, the workers and the HTTP server share.

use std::sync::Arc;

use tokio::sync::watch;

use super::client::{ApiServer, Leadership};
use super::keys::KeyLink;
use super::metrics::Metrics;
use super::policy::Policy;
use super::pool::Pool;
use crate::instance::{Coverage, Settings};

pub struct Context {
    pub settings: Arc<Settings>,
    pub policy: Arc<Policy>,
    /// Refuses to start a write unless this replica leads.
    pub api: ApiServer,
    pub leadership: Leadership,
    pub keys: KeyLink,
    /// The namespaces that the leader serves; None while their list cannot be read.
    pub served: watch::Sender<Option<Coverage>>,
    pub pool: Pool,
    pub metrics: Metrics,
}
