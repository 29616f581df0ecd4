//! The control plane, which the seeds that run side by side share. What strikes all of it waits
//! until each of them is ready for it.

use std::sync::{Condvar, Mutex};

use tenantseal_e2e::*;

pub struct Cluster {
    pub host: Scenario,
    pub balancer: Balancer,
    snapshot: Mutex<Option<Snapshot>>,
    meeting: Mutex<Meeting>,
    changed: Condvar,
}

#[derive(Default)]
struct Meeting {
    members: usize,
    waiting: usize,
    /// How many have been held.
    number: usize,
}

/// One seed's part in the cluster. The others stop waiting for it when it is dropped.
pub struct Member<'a>(pub &'a Cluster);

impl Cluster {
    pub fn start() -> Self {
        // The cache would hide a compaction from every watch.
        let host = Scenario::private_with(Crd::Ours, &["--watch-cache=false"]);
        let (snapshot, meeting, changed) = Default::default();
        Self { balancer: Balancer::start(host.plane()), host, snapshot, meeting, changed }
    }

    pub fn join(&self) -> Member<'_> {
        self.meeting.lock().unwrap().members += 1;
        Member(self)
    }
}

impl Member<'_> {
    pub fn take_snapshot(&self) {
        self.together(|plane| *self.0.snapshot.lock().unwrap() = Some(plane.snapshot()));
    }

    pub fn restore_snapshot(&self) {
        self.together(|plane| {
            let _held = self.0.balancer.hold();
            plane.restore(self.0.snapshot.lock().unwrap().take().unwrap());
        });
    }

    pub fn restart_api_server(&self) {
        self.together(ControlPlane::restart_api_server);
    }

    /// Waits for all members, and then one of them acts.
    fn together(&self, act: impl FnOnce(&ControlPlane)) {
        let Cluster { host, meeting, changed, .. } = self.0;
        let mut meeting = meeting.lock().unwrap();
        let number = meeting.number;
        meeting.waiting += 1;
        let is_early = |it: &mut Meeting| it.number == number && it.waiting < it.members;
        let mut meeting = changed.wait_while(meeting, is_early).unwrap();
        if meeting.number == number {
            (meeting.waiting, meeting.number) = (0, number + 1);
            // They wake only when the lock is free, even if this fails.
            changed.notify_all();
            act(host.plane());
        }
    }
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        if let Ok(mut meeting) = self.0.meeting.lock() {
            meeting.members -= 1;
        }
        self.0.changed.notify_all();
    }
}
