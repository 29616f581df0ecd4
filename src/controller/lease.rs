//! Leader election on a Lease. No clock but this process's monotonic one is ever trusted.

use std::convert::Infallible;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tracing::{info, warn};

use super::client::{ApiError, ApiServer, Cause, Collection, Kind};
use super::config::{Config, Election};
use super::{logging, waiting};
use crate::api::label;

const TIME_TO_RESIGN: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Follower,
    LeaderUntil(Instant),
    /// There is no election.
    Alone,
}

#[derive(Clone)]
pub struct Leadership(watch::Receiver<Role>);

impl Leadership {
    /// Looks at the clock, so it is right even just after the process was paused.
    pub fn is_leader(&self) -> bool {
        match *self.0.borrow() {
            Role::Follower => false,
            Role::LeaderUntil(deadline) => Instant::now() < deadline,
            Role::Alone => true,
        }
    }

    /// Returns when leadership was won or lost. Renewals do not count.
    pub async fn changed(&mut self) {
        waiting::changed(&mut self.0).await;
    }

    /// A handle whose [`Self::changed`] waits for the next change from now.
    pub fn listener(&self) -> Self {
        let mut role = self.0.clone();
        role.mark_unchanged();
        Self(role)
    }
}

pub struct Elector {
    api: ApiServer,
    leases: Collection,
    blank: Lease,
    identity: String,
    election: Option<Election>,
    role: watch::Sender<Role>,
    /// The Lease as we last wrote it, while no write has failed since.
    written: Option<Lease>,
    /// Another holder's resourceVersion, and when we first saw it.
    observed: Option<(Option<String>, Instant)>,
}

impl Elector {
    pub fn new(config: &Config, api: ApiServer) -> anyhow::Result<(Self, Leadership)> {
        // A restarted container keeps its pod's name, and must not pass for its predecessor.
        let mut suffix = [0; 6];
        aws_lc_rs::rand::fill(&mut suffix)
            .map_err(|_| anyhow::anyhow!("the system has no random numbers"))?;
        let pod = std::env::var("POD_NAME").or_else(|_| std::env::var("HOSTNAME"));
        let identity = format!(
            "{}_{}",
            pod.as_deref().unwrap_or("tenantseal"),
            data_encoding::HEXLOWER.encode(&suffix)
        );
        let metadata = ObjectMeta {
            name: Some(config.id.object_name()),
            labels: Some([(label::CONTROLLER_ID.to_owned(), config.id.to_string())].into()),
            ..ObjectMeta::default()
        };
        let (role, leadership) =
            watch::channel(config.election.map_or(Role::Alone, |_| Role::Follower));
        let elector = Self {
            api,
            leases: Kind::Leases.within(&config.home),
            blank: Lease { metadata, spec: None },
            identity,
            election: config.election,
            role,
            written: None,
            observed: None,
        };
        Ok((elector, Leadership(leadership)))
    }

    pub async fn run(&mut self) -> Infallible {
        let Some(election) = self.election else {
            return std::future::pending().await;
        };
        let mut problem = logging::Once::default();
        let mut absent_since = None;
        loop {
            let started = Instant::now();
            if self.deadline().is_some_and(|deadline| deadline <= started) {
                self.set_role(Role::Follower);
            }
            // Counted from before the request, so it ends before any follower's wait does.
            let new_deadline = started + election.renew_deadline;
            let attempt = timeout_at(
                self.deadline().unwrap_or(new_deadline),
                self.attempt(election, &mut absent_since),
            );
            match attempt.await {
                Ok(Ok(won)) => {
                    self.set_role(if won {
                        Role::LeaderUntil(new_deadline)
                    } else {
                        Role::Follower
                    });
                    problem.report(None);
                }
                Ok(Err(error)) if error.cause == Cause::Conflict => {}
                Ok(Err(error)) => problem.report(Some(format!("leader election: {error}"))),
                Err(_) => problem.report(Some(format!("leader election: {}", Cause::TimedOut))),
            }
            let next = started + election.retry_period;
            sleep_until(self.deadline().map_or(next, |deadline| deadline.min(next))).await;
        }
    }

    /// Lets a follower take over at once. Call it only when all other work has stopped.
    pub async fn resign(&mut self) {
        let was_leader = self.deadline().is_some_and(|deadline| Instant::now() < deadline);
        self.role.send_replace(Role::Follower);
        let release = async {
            let lease = self.api.get::<Lease>(&self.leases, self.name()).await?;
            if let Some(mut lease) = lease.filter(|lease| holder(lease) == Some(&self.identity)) {
                lease.spec.get_or_insert_default().holder_identity = None;
                self.api.update::<Lease>(&self.leases, self.name(), &lease).await?;
            }
            Ok::<_, ApiError>(())
        };
        if was_leader && !matches!(timeout(TIME_TO_RESIGN, release).await, Ok(Ok(()))) {
            warn!("cannot release the Lease; another replica takes over when it expires");
        }
    }

    /// Whether we hold the Lease afterwards.
    async fn attempt(
        &mut self,
        election: Election,
        absent_since: &mut Option<Instant>,
    ) -> Result<bool, ApiError> {
        let current = match self.written.take() {
            Some(lease) => Some(lease),
            None => self.api.get(&self.leases, self.name()).await?,
        };
        let written = match current {
            Some(lease) => {
                *absent_since = None;
                if !self.is_free(&lease, election) {
                    return Ok(false);
                }
                self.api.update(&self.leases, self.name(), &self.held(lease, election)).await?
            }
            None => {
                // Deleting a Lease does not stop its holder, so the holder gets its time.
                let since = *absent_since.get_or_insert_with(Instant::now);
                if self.observed.is_some() && since.elapsed() < election.lease_duration {
                    return Ok(false);
                }
                self.api.create(&self.leases, &self.held(self.blank.clone(), election)).await?
            }
        };
        (self.written, self.observed) = (Some(written), None);
        Ok(true)
    }

    fn is_free(&mut self, lease: &Lease, election: Election) -> bool {
        if holder(lease).is_none_or(|holder| *holder == self.identity) {
            return true;
        }
        let version = &lease.metadata.resource_version;
        let unchanged = self.observed.take().filter(|(seen, _)| seen == version);
        let (_, since) =
            self.observed.insert(unchanged.unwrap_or_else(|| (version.clone(), Instant::now())));
        let promised =
            lease.spec.as_ref().and_then(|spec| u64::try_from(spec.lease_duration_seconds?).ok());
        since.elapsed() >= promised.map_or(election.lease_duration, Duration::from_secs)
    }

    fn held(&self, mut lease: Lease, election: Election) -> Lease {
        let now = Some(MicroTime(Timestamp::now()));
        let is_renewal = holder(&lease) == Some(&self.identity);
        let before = lease.spec.take().unwrap_or_default();
        let transitions =
            before.lease_transitions.map(|count| count.saturating_add(i32::from(!is_renewal)));
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(election.lease_duration.as_secs_f64().ceil() as i32),
            acquire_time: if is_renewal { before.acquire_time } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(transitions.unwrap_or(0)),
            ..LeaseSpec::default()
        });
        lease
    }

    fn name(&self) -> &str {
        self.blank.metadata.name.as_deref().unwrap_or_default()
    }

    fn deadline(&self) -> Option<Instant> {
        match *self.role.borrow() {
            Role::LeaderUntil(deadline) => Some(deadline),
            Role::Follower | Role::Alone => None,
        }
    }

    fn set_role(&mut self, new: Role) {
        let leads = new != Role::Follower;
        if !leads {
            self.written = None;
        }
        let changed = self
            .role
            .send_if_modified(|role| leads != (std::mem::replace(role, new) != Role::Follower));
        match (changed, leads) {
            (true, true) => info!(identity = self.identity, "leading"),
            (true, false) => warn!(identity = self.identity, "no longer leading"),
            (false, _) => {}
        }
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}
