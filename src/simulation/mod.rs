//! Replicas and the CLI over a fake API server, in seeded random order, with crashes, rollbacks,
//! lost rights, retirements, changes of envelope and a backup that cannot always be written. The
//! decisions are the real ones; only the requests are not.
//!
//! `SIMULATION_SEEDS=0..50000 cargo test --lib simulation` plays more. A failure tells its story.

mod backup;
mod checks;
mod commands;
mod replica;
mod server;

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::controller::keeper::{Event, Now, ReplicaRole};
use replica::Replica;
use server::{NAMESPACES, Server};

const REPLICAS: usize = 3;
const MOVES: usize = 14;

struct World {
    server: Server,
    snapshots: Vec<Server>,
    replicas: [Option<Replica>; REPLICAS],
    leader: Option<usize>,
    now: Now,
    story: Vec<String>,
}

impl World {
    fn new() -> Self {
        let now = Now { date: Timestamp::now(), instant: Instant::now() };
        let (server, snapshots, replicas, story) = Default::default();
        Self { server, snapshots, replicas, leader: None, now, story }
    }

    fn play(&mut self) {
        self.server.keeps_backup = fastrand::bool();
        self.story.push(format!("it keeps a backup: {}", self.server.keeps_backup));
        self.story.push(self.server.choose_envelopes());
        self.start(0);
        self.elect(0);
        for _ in 0..MOVES {
            // Sometimes all settles between two moves, and sometimes a move cuts into a request.
            match fastrand::u8(..3) {
                0 => self.run_until_idle(),
                _ => (0..fastrand::usize(..12)).for_each(|_| self.step_somebody()),
            }
            self.snapshots.push(self.server.clone());
            self.make_a_move();
            self.check_replicas();
        }
        self.settle_and_check();
    }

    fn make_a_move(&mut self) {
        let (replica, place) = (fastrand::usize(..REPLICAS), fastrand::usize(..NAMESPACES));
        let what = match fastrand::u8(..21) {
            0 => self.crash(replica),
            1 => self.stop(replica),
            2 | 3 => self.start(replica),
            4 => self.elect(replica),
            5..=7 => {
                (0..REPLICAS).for_each(|replica| drop(self.crash(replica)));
                if fastrand::u8(..3) == 0 {
                    self.story.push(self.server.choose_envelopes());
                }
                let what = self.roll_back();
                self.start(replica);
                self.elect(replica);
                format!("all crash; {what}; {replica} starts and leads")
            }
            8 => self.roll_back(),
            9 => self.server.toggle_keyring_rights(),
            10 => self.server.toggle_reach(place),
            11 => self.pass(Duration::from_secs(fastrand::u64(1..30))),
            12 => self.tell(replica, Event::RenewalRequested, "SIGUSR1"),
            13 => commands::renew(&mut self.server, self.now.date),
            14 | 15 => commands::retire(&mut self.server, self.now.date),
            16 => commands::import(&mut self.server, pick(&self.snapshots), self.now.date),
            17 => self.server.restore_a_status(),
            18 => self.server.toggle_backup(),
            _ => self.server.seal(place),
        };
        self.story.push(what);
    }

    fn roll_back(&mut self) -> String {
        // The state before the first move stands for "deleted".
        let snapshot =
            if fastrand::u8(..3) == 0 { &Server::default() } else { pick(&self.snapshots) };
        self.server.roll_back_some_to(snapshot)
    }

    fn start(&mut self, index: usize) -> String {
        self.replicas[index].get_or_insert_with(|| Replica::start(&self.server, self.now));
        format!("{index} runs")
    }

    fn crash(&mut self, index: usize) -> String {
        self.replicas[index] = None;
        self.leader.take_if(|leader| *leader == index);
        format!("{index} crashes")
    }

    fn stop(&mut self, index: usize) -> String {
        if let Some(replica) = &mut self.replicas[index] {
            replica.leave(&mut self.server, self.now);
        }
        self.crash(index).replace("crashes", "is stopped")
    }

    fn elect(&mut self, index: usize) -> String {
        if let Some(old) = self.leader.take() {
            self.tell(old, Event::RoleChanged(ReplicaRole::Follower), "");
        }
        self.leader = self.replicas[index].is_some().then_some(index);
        self.replicas.iter_mut().flatten().for_each(|it| it.archiving = Default::default());
        self.tell(index, Event::RoleChanged(ReplicaRole::Leader), "leads")
    }

    fn tell(&mut self, index: usize, event: Event, what: &str) -> String {
        if let Some(replica) = &mut self.replicas[index] {
            replica.inbox.push_back(event);
        }
        format!("{index}: {what}")
    }

    fn pass(&mut self, time: Duration) -> String {
        self.now = Now { date: self.now.date + time, instant: self.now.instant + time };
        format!("{time:?} pass")
    }

    fn step_somebody(&mut self) {
        self.step(fastrand::usize(..REPLICAS));
    }

    /// Whether it had anything to do.
    fn step(&mut self, index: usize) -> bool {
        self.now.date += Duration::from_millis(1);
        let leads = self.leader == Some(index);
        let stepped = self.replicas[index]
            .as_mut()
            .is_some_and(|it| it.step(&mut self.server, leads, self.now));
        if stepped {
            self.check_replicas();
        }
        stepped
    }

    fn run_until_idle(&mut self) {
        for _ in 0..500 {
            if (0..REPLICAS).filter(|index| self.step(*index)).count() == 0 {
                return;
            }
        }
        panic!("the replicas never come to rest");
    }
}

fn pick<T>(items: &[T]) -> &T {
    &items[fastrand::usize(..items.len())]
}

fn play(seeds: impl Iterator<Item = u64>) {
    for seed in seeds {
        fastrand::seed(seed);
        let mut world = World::new();
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| world.play())).is_err() {
            panic!("seed {seed}:\n  {}", world.story.join("\n  "));
        }
    }
}

#[test]
fn no_schedule_loses_a_key_in_silence_or_lets_a_retired_one_seal() {
    let asked = std::env::var("SIMULATION_SEEDS").unwrap_or("0..2000".into());
    let (from, to) = asked.split_once("..").unwrap();
    let seeds = from.parse().unwrap()..to.parse().unwrap();
    std::thread::scope(|scope| {
        for half in 0..2 {
            let seeds = seeds.clone().skip(half).step_by(2);
            scope.spawn(|| play(seeds));
        }
    });
}
