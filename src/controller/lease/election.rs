//! The decisions of leader election. No clock but this process's monotonic one is ever trusted.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::Instant;

use crate::controller::client::Role;
use crate::controller::runtime::Backoff;

#[derive(Clone, Copy)]
pub struct Timing {
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

/// Each but `Woke` answers the last action.
pub enum Event {
    Woke,
    Read(Option<Lease>),
    Written(Lease),
    Failed,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Read,
    /// Create it if it has no resourceVersion, and else update it.
    Write(Box<Lease>),
    SleepUntil(Instant),
}

pub struct Election {
    timing: Timing,
    identity: String,
    pub role: Role,
    round_began: Instant,
    /// The Lease as we last wrote it, while no write has failed since.
    written: Option<Lease>,
    /// Another holder's resourceVersion, and when we first saw it.
    observed: Option<(Option<String>, Instant)>,
    absent_since: Option<Instant>,
    backoff: Backoff,
}

impl Election {
    pub fn new(timing: Timing, identity: String, now: Instant) -> Self {
        Self {
            timing,
            identity,
            role: Role::Follower,
            round_began: now,
            written: None,
            observed: None,
            absent_since: None,
            backoff: Backoff::QUICK,
        }
    }

    /// `date` goes into the Lease for people to read, and decides nothing.
    pub fn step(&mut self, event: Event, now: Instant, date: Timestamp) -> Action {
        match event {
            Event::Woke => {
                self.round_began = now;
                if matches!(self.role, Role::LeaderUntil(deadline) if deadline <= now) {
                    (self.role, self.written) = (Role::Follower, None);
                }
                self.written
                    .take()
                    .map_or(Action::Read, |lease| self.consider(Some(lease), now, date))
            }
            Event::Read(lease) => self.consider(lease, now, date),
            Event::Written(lease) => {
                // Counted from before the request, so it ends before any follower's wait does.
                self.role = Role::LeaderUntil(self.round_began + self.timing.renew_deadline);
                (self.written, self.observed) = (Some(lease), None);
                self.backoff.reset();
                self.sleep(now)
            }
            Event::Failed => {
                let not_before = now + self.backoff.next_delay();
                self.sleep(not_before)
            }
        }
    }

    /// A reply that comes later is of no use.
    pub fn request_deadline(&self) -> Instant {
        match self.role {
            Role::LeaderUntil(deadline) => deadline,
            Role::Follower | Role::Alone => self.round_began + self.timing.renew_deadline,
        }
    }

    fn sleep(&self, not_before: Instant) -> Action {
        let next_round = not_before.max(self.round_began + self.timing.retry_period);
        Action::SleepUntil(match self.role {
            Role::LeaderUntil(deadline) => next_round.min(deadline),
            Role::Follower | Role::Alone => next_round,
        })
    }

    fn consider(&mut self, lease: Option<Lease>, now: Instant, date: Timestamp) -> Action {
        let is_free = match &lease {
            Some(lease) => {
                self.absent_since = None;
                self.is_free(lease, now)
            }
            // Deleting a Lease does not stop its holder, so the holder gets its time.
            None => {
                let since = *self.absent_since.get_or_insert(now);
                self.observed.is_none() || now - since >= self.timing.lease_duration
            }
        };
        if is_free {
            return Action::Write(Box::new(self.held(lease.unwrap_or_default(), date)));
        }
        self.role = Role::Follower;
        self.backoff.reset();
        self.sleep(now)
    }

    fn is_free(&mut self, lease: &Lease, now: Instant) -> bool {
        if holder(lease).is_none_or(|holder| *holder == self.identity) {
            return true;
        }
        let version = &lease.metadata.resource_version;
        let unchanged = self.observed.take().filter(|(seen, _)| seen == version);
        let (_, since) = self.observed.insert(unchanged.unwrap_or_else(|| (version.clone(), now)));
        let promised =
            lease.spec.as_ref().and_then(|spec| u64::try_from(spec.lease_duration_seconds?).ok());
        now - *since >= promised.map_or(self.timing.lease_duration, Duration::from_secs)
    }

    fn held(&self, mut lease: Lease, date: Timestamp) -> Lease {
        let now = Some(MicroTime(date));
        let is_renewal = holder(&lease) == Some(&self.identity);
        let before = lease.spec.take().unwrap_or_default();
        let transitions =
            before.lease_transitions.map(|count| count.saturating_add(i32::from(!is_renewal)));
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.timing.lease_duration.as_secs_f64().ceil() as i32),
            acquire_time: if is_renewal { before.acquire_time } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(transitions.unwrap_or(0)),
            ..LeaseSpec::default()
        });
        lease
    }
}

pub fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const TIMING: Timing = Timing {
        lease_duration: Duration::from_secs(15),
        renew_deadline: Duration::from_secs(10),
        retry_period: Duration::from_secs(2),
    };

    fn lease(holder: &str, version: u32, seconds: i32) -> Option<Lease> {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": seconds});
        let metadata = json!({"resourceVersion": version.to_string()});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec})).ok()
    }

    struct Run(Election, Instant);

    impl Run {
        fn new() -> Self {
            let start = Instant::now();
            Self(Election::new(TIMING, "us".into(), start), start)
        }

        fn at(&self, second: u64) -> Instant {
            self.1 + Duration::from_secs(second)
        }

        fn step(&mut self, second: u64, event: Event) -> Action {
            let now = self.at(second);
            self.0.step(event, now, Timestamp::UNIX_EPOCH)
        }

        fn leading_since_zero() -> Self {
            let mut run = Self::new();
            run.step(0, Event::Woke);
            run.step(0, Event::Read(None));
            run.step(3, Event::Written(lease("us", 1, 15).unwrap()));
            run
        }
    }

    #[test]
    fn a_lease_is_taken_only_when_its_holder_has_had_its_time() {
        let theirs = |version| lease("them", version, 15);
        let cases = [
            ("there never was one", vec![(0, None)], true),
            ("it was given up", vec![(0, lease("", 1, 15))], true),
            ("it is held", vec![(0, theirs(1)), (14, theirs(1))], false),
            ("its holder is silent", vec![(0, theirs(1)), (15, theirs(1))], true),
            ("its holder renews", vec![(0, theirs(1)), (10, theirs(2)), (20, theirs(2))], false),
            (
                "its holder asked for more",
                vec![(0, lease("them", 1, 60)), (59, lease("them", 1, 60))],
                false,
            ),
            ("it was just deleted", vec![(0, theirs(1)), (20, None), (34, None)], false),
            ("it stays deleted", vec![(0, theirs(1)), (20, None), (35, None)], true),
        ];
        for (story, reads, takes_it) in cases {
            let mut run = Run::new();
            let round = |(second, found)| {
                assert_eq!(run.step(second, Event::Woke), Action::Read);
                run.step(second, Event::Read(found))
            };
            let actions: Vec<_> = reads.into_iter().map(round).collect();
            assert_eq!(matches!(actions.last(), Some(Action::Write(_))), takes_it, "{story}");
            assert_eq!(run.0.role, Role::Follower, "{story}");
        }
    }

    #[test]
    fn a_leader_renews_with_no_read_and_counts_from_before_its_request() {
        let mut run = Run::leading_since_zero();
        assert_eq!(run.0.role, Role::LeaderUntil(run.at(10)));
        assert!(matches!(run.step(3, Event::Woke), Action::Write(_)));
    }

    #[test]
    fn a_leader_stops_at_its_deadline_or_when_it_sees_another() {
        let mut run = Run::leading_since_zero();
        run.step(9, Event::Woke);
        assert_eq!(run.step(9, Event::Failed), Action::SleepUntil(run.at(10)));
        assert_eq!(run.step(10, Event::Woke), Action::Read);
        assert_eq!(run.0.role, Role::Follower);

        let mut run = Run::leading_since_zero();
        run.step(4, Event::Read(lease("them", 2, 15)));
        assert_eq!(run.0.role, Role::Follower);
    }

    #[test]
    fn writes_that_keep_failing_slow_down() {
        let mut run = Run::new();
        let pauses = (0..8).map(|_| run.step(0, Event::Failed)).collect::<Vec<_>>();
        assert_eq!(pauses[0], Action::SleepUntil(run.at(2)));
        assert!(matches!(pauses[7], Action::SleepUntil(time) if time > run.at(3)));
    }
}
