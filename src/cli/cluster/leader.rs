//! Whether a controller of an instance is running, as its Lease tells.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::{Api, Client};
use tokio::time::{Instant, sleep};

use super::objects::Explain;
use crate::instance::Instance;

const POLL: Duration = Duration::from_millis(200);
/// A standby reads the Lease every two seconds by default.
const HANDOVER: Duration = Duration::from_secs(5);

/// Right after a rollout the old leader has given the Lease up, and the new one is yet to see that.
pub async fn await_handover(client: &Client, instance: &Instance) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < HANDOVER
        && lease(client, instance).await?.is_some_and(|lease| !is_held(&lease))
    {
        sleep(POLL).await;
    }
    Ok(())
}

/// The holder of the Lease, if it renews it. This machine's clock may be wrong, so a renewal
/// has to be seen, which for a leader that died takes as long as the Lease lasts.
pub async fn live_leader(client: &Client, instance: &Instance) -> Result<Option<String>> {
    let Some(first) = held_lease(client, instance).await? else {
        return Ok(None);
    };
    let seconds = first.lease_duration_seconds.unwrap_or_default().clamp(0, 120).unsigned_abs();
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(seconds.into()) {
        sleep(POLL).await;
        match held_lease(client, instance).await? {
            Some(lease) if lease.renew_time == first.renew_time => {}
            changed => return Ok(changed.and_then(|lease| lease.holder_identity)),
        }
    }
    Ok(None)
}

async fn held_lease(client: &Client, instance: &Instance) -> Result<Option<LeaseSpec>> {
    Ok(lease(client, instance).await?.filter(is_held))
}

async fn lease(client: &Client, instance: &Instance) -> Result<Option<LeaseSpec>> {
    let (home, name) = (&instance.home, instance.name());
    let lease = Api::<Lease>::namespaced(client.clone(), home.as_str()).get_opt(&name).await;
    Ok(lease.explain(format_args!("read Lease {home}/{name}"))?.and_then(|lease| lease.spec))
}

fn is_held(lease: &LeaseSpec) -> bool {
    lease.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty())
}
