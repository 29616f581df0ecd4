//! CPU work off the async thread, on no more threads than there are CPUs, shared fairly.
//!
//! Turns are given first come, first served. A lane (a namespace, or all HTTP callers) has only
//! a few jobs in that line at once, and a turn is a few private-key operations, so no lane waits long.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use tokio::sync::{Semaphore, oneshot};

use super::metrics::KeyOperations;
use super::runtime::tasks::unless_cancelled;
use crate::api::{SealedSecret, Secret};
use crate::crypto::{EnvelopeKind, PrivateKey};
use crate::keyring::TrialOrder;
use crate::sealing::{self, Opened, Opening, UnsealError};

const KEY_OPERATIONS_PER_TURN: u64 = 4;

pub struct Pool {
    threads: ThreadPool,
    order: Mutex<TrialOrder>,
}

#[derive(Clone)]
pub struct Lane {
    places: Arc<Semaphore>,
    /// A template cannot be cut into turns, so a lane runs one at a time.
    template: Arc<Semaphore>,
}

impl Lane {
    pub fn with_width(width: usize) -> Self {
        Self { places: Arc::new(Semaphore::new(width)), template: Arc::new(Semaphore::new(1)) }
    }
}

impl Pool {
    /// The count honours a container's CPU limit.
    pub fn for_available_cpus() -> Result<Self, ThreadPoolBuildError> {
        Self::new(std::thread::available_parallelism().map_or(1, usize::from))
    }

    fn new(cpus: usize) -> Result<Self, ThreadPoolBuildError> {
        let threads = ThreadPoolBuilder::new().num_threads(cpus).build()?;
        Ok(Self { threads, order: Mutex::default() })
    }

    pub fn cpus(&self) -> usize {
        self.threads.current_num_threads()
    }

    /// A lane that can keep every CPU busy: a thread that ends a turn finds the next one in line.
    pub fn wide_lane(&self) -> Lane {
        Lane::with_width(self.cpus() + 1)
    }

    pub async fn run<T: Send + 'static>(
        &self,
        lane: &Lane,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let place = lane.places.clone().acquire_owned().await;
        let (sender, receiver) = oneshot::channel();
        // The place goes with the work, which runs on even if its caller is cancelled.
        self.threads.spawn_fifo(move || {
            let result = catch_unwind(AssertUnwindSafe(work));
            drop((place, sender.send(result)));
        });
        match receiver.await {
            Ok(result) => result.unwrap_or_else(|panic| resume_unwind(panic)),
            // Only a pool that is gone drops work.
            Err(_) => std::future::pending().await,
        }
    }

    /// The keys in the order that is most likely to open this object at once.
    pub fn trial_order(&self, sealed: &SealedSecret, keys: &[PrivateKey]) -> Vec<PrivateKey> {
        self.order().arrange(keys, &sealing::hints(sealed))
    }

    pub async fn open(
        &self,
        lane: &Lane,
        mut opening: Opening,
        operations: &KeyOperations,
    ) -> Result<Opened, UnsealError> {
        let counters = [(EnvelopeKind::Rsa, &operations.rsa), (EnvelopeKind::Age, &operations.age)];
        loop {
            let before = counters.map(|(kind, _)| opening.operations_of(kind));
            let result;
            (opening, result) = self.run(lane, move || take_turn(opening)).await;
            for ((kind, counter), before) in counters.into_iter().zip(before) {
                counter.inc_by(opening.operations_of(kind) - before);
            }
            if let Some(result) = result {
                for key in result.iter().flat_map(Opened::keys) {
                    self.order().record_success(key);
                }
                return result;
            }
        }
    }

    pub async fn render(
        &self,
        lane: &Lane,
        sealed: Arc<SealedSecret>,
        opened: Opened,
    ) -> Result<Secret, UnsealError> {
        if sealed.spec.template.data.is_empty() {
            return sealing::render(&sealed, opened);
        }
        let _one_at_a_time = lane.template.acquire().await;
        self.run(lane, move || sealing::render(&sealed, opened)).await
    }

    fn order(&self) -> MutexGuard<'_, TrialOrder> {
        self.order.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn take_turn(mut opening: Opening) -> (Opening, Option<Result<Opened, UnsealError>>) {
    let limit = opening.operations() + KEY_OPERATIONS_PER_TURN;
    let mut result = None;
    while result.is_none() && opening.operations() < limit {
        result = opening.step();
    }
    (opening, result)
}

/// Runs outside the pool's turns, for the rare work that must not wait behind objects or hold them up.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match unless_cancelled(tokio::task::spawn_blocking(work).await) {
        Some(result) => result,
        // Only a runtime that is shutting down cancels blocking work.
        None => std::future::pending().await,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[tokio::test]
    async fn a_lane_with_one_job_does_not_wait_behind_anothers_backlog() {
        let pool = Pool::new(1).unwrap();
        let (busy, quiet) = (Lane::with_width(1), Lane::with_width(1));
        let done = Arc::new(Mutex::new(Vec::new()));
        let job = |lane, name: &'static str| {
            let done = done.clone();
            pool.run(lane, move || done.lock().unwrap().push(name))
        };
        // Hold the only turn until every job stands in line.
        let (held, released) = std::sync::mpsc::channel::<()>();
        pool.threads.spawn_fifo(move || released.iter().for_each(drop));
        let jobs = (0..20).map(|_| job(&busy, "busy")).chain([job(&quiet, "quiet")]);
        tokio::join!(biased; futures::future::join_all(jobs), async { drop(held) });
        assert_eq!(done.lock().unwrap()[..2], ["busy", "quiet"]);
    }

    #[tokio::test]
    async fn a_long_object_lets_another_lane_in_after_one_turn() {
        let (key, certificate) = crate::crypto::test_keys::pair(0);
        let mut secret = Secret::default();
        (secret.metadata.namespace, secret.metadata.name) = (Some("a".into()), Some("b".into()));
        secret.data = (0..20).map(|item| (item.to_string(), "x".into())).collect();
        let sealer = sealing::Sealer::new(certificate, jiff::Timestamp::now()).unwrap();
        let sealed = sealer.seal(&secret, &sealing::SealOptions::default()).unwrap();
        let (pool, operations) = (Pool::new(1).unwrap(), KeyOperations::default());
        let (busy, quiet) = (Lane::with_width(1), Lane::with_width(1));

        let long = pool.open(&busy, Opening::new(&sealed, vec![key], None).unwrap(), &operations);
        let so_far = operations.rsa.clone();
        let short = pool.run(&quiet, move || so_far.get());
        let (opened, ahead) = tokio::join!(biased; long, short);

        assert!(opened.is_ok() && ahead <= KEY_OPERATIONS_PER_TURN, "{ahead}");
        assert_eq!(operations.rsa.get(), 20);
    }

    #[tokio::test]
    #[should_panic = "the work broke"]
    async fn a_panic_reaches_the_caller() {
        Pool::new(1).unwrap().run(&Lane::with_width(1), || panic!("the work broke")).await
    }

    #[tokio::test]
    async fn as_many_jobs_run_at_once_as_there_are_cpus_however_many_lanes_ask() {
        let pool = Pool::new(3).unwrap();
        let (running, trio) = (Arc::new(AtomicUsize::new(0)), Arc::new(Barrier::new(3)));
        let lanes: Vec<_> = (0..30).map(|_| Lane::with_width(3)).collect();
        let jobs = lanes.iter().map(|lane| {
            let (running, trio) = (running.clone(), trio.clone());
            pool.run(lane, move || {
                running.fetch_add(1, SeqCst);
                trio.wait();
                // Gives a fourth job, if one could start, the time to show.
                std::thread::sleep(std::time::Duration::from_millis(2));
                running.fetch_sub(1, SeqCst)
            })
        });
        assert_eq!(futures::future::join_all(jobs).await.into_iter().max(), Some(3));
    }
}
