//! Namespaces that join, and the copies that they get.

use std::time::{Duration, Instant};

use tenantseal_e2e::*;

use crate::machine;
use crate::probe::Arrivals;
use crate::results::Amount::{Count, Mebibytes, Seconds};
use crate::results::Results;
use crate::results::Target::AtMost;
use crate::rig::{keys, rsa_operations};

const TARGETS: usize = 300;
const ROUNDS: usize = 5;
const PREVIEWS: usize = 200;
const PREVIEWS_AT_ONCE: usize = 20;

fn start(s: &Scenario) -> (Previews<'_>, Controller) {
    let mut red = Previews::install(s, &[]);
    red.tenant.import_keys(s.admin(), &keys(1));
    let controller = red.tenant.start_with(&["--log-level=info"]);
    (red, controller)
}

fn source(red: &Previews, stem: &str) -> Value {
    let plain = numbered_secrets(&red.prod, stem, 1).remove(0);
    red.tenant.seal(&plain, &["--copy-to", &red.name("*")])
}

fn wait_copies(controller: &Controller, count: usize) {
    wait_metric(controller, "tenantseal_copies", &[("state", "copied")], count as f64);
}

pub fn copies(results: &mut Results) {
    let s = Scenario::private(Crd::Ours);
    let (red, controller) = start(&s);
    let targets = in_parallel(4, 0..TARGETS, |number| red.join(number));
    let bare_loop = |name: &str, threads: usize| {
        let model = numbered_secrets(&red.prod, name, 1).remove(0);
        let started = Instant::now();
        in_parallel(threads, &targets, |target| {
            let mut secret = model.clone();
            secret["metadata"]["namespace"] = target.as_str().into();
            red.tenant.account.create(&secret);
        });
        started.elapsed().as_secs_f64()
    };
    let timed = [2, 4, 8, 16]
        .map(|a_core| a_core * machine::cpus())
        .map(|threads| (threads, bare_loop(&format!("trial-{threads}"), threads)));
    let threads = timed.into_iter().min_by(|(_, a), (_, b)| a.total_cmp(b)).unwrap().0;
    let round = |round: usize| {
        let floor = bare_loop(&format!("bare-{round}"), threads);
        let (sealed, started) = (source(&red, &format!("pull-{round}")), Instant::now());
        s.admin().create(&sealed);
        // The log costs the controller nothing to follow.
        while controller.log().matches("\"copied\"").count() < (round + 1) * TARGETS {
            assert!(started.elapsed().as_secs() < 120, "the copies do not come");
            std::thread::sleep(Duration::from_millis(20));
        }
        let seconds = started.elapsed().as_secs_f64();
        s.wait_condition(&sealed, "Copied", "message", &format!("copies: {TARGETS}"));
        let copy =
            |target: &String| values_of(&s.admin().get(Kind::SECRET, target, name_of(&sealed)));
        let original = s.values(&sealed);
        assert!(targets.iter().all(|target| copy(target) == original));
        (floor, seconds)
    };
    let (floors, times): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
    let a_value = rsa_operations(&controller) / (ROUNDS * ITEMS.len()) as f64;
    controller.stop();

    let audit = red.tenant.audit().since_now();
    let controller = red.tenant.start_with(&["--log-level=info"]);
    wait_copies(&controller, ROUNDS * TARGETS);
    let operations = rsa_operations(&controller);
    controller.stop();

    let (floor, time) =
        (results.median("bare loop of copies", floors), results.median("copies", times));
    let mut section = results.section("One source, 300 joined namespaces");
    section.ratio("time / a bare loop's", time, floor, AtMost(1.5));
    section.add("RSA operations a value", Count(a_value), AtMost(1.0));
    section.add(
        "writes at a restart, with five sources",
        Count(audit.writes().len() as f64),
        AtMost(0.0),
    );
    section.add("RSA operations at that restart", Count(operations), AtMost(0.0));
}

pub fn coming_and_going(results: &mut Results) {
    let s = Scenario::private(Crd::Ours);
    let (red, controller) = start(&s);
    let pull = s.wait_synced(&s.admin().create(&source(&red, "pull")));
    let watches = || {
        let metrics = Metrics(s.admin().request("GET", "/metrics", &Value::Null).success().body);
        let open = |scope| {
            metrics.get("apiserver_longrunning_requests", &[("verb", "WATCH"), ("scope", scope)])
        };
        open("namespace").unwrap() + open("resource").unwrap_or_default()
    };
    let series =
        || controller.metrics().0.lines().filter(|line| !line.starts_with('#')).count() as f64;
    let mut waits = Vec::new();
    let mut come_and_go = |batch: usize| {
        let names: Vec<_> =
            (0..PREVIEWS_AT_ONCE).map(|n| red.open(batch * PREVIEWS_AT_ONCE + n)).collect();
        for name in &names {
            let (mut arrivals, join) =
                (Arrivals::from_now(s.admin(), name), red.namespaces(&["join", name]));
            let (started, join) = (Instant::now(), join.spawn());
            arrivals.wait_for(&pull);
            waits.push(started.elapsed().as_secs_f64());
            assert_eq!(join.wait().code, Some(0));
        }
        s.delete_namespaces(&names.iter().map(String::as_str).collect::<Vec<_>>());
        eventually("the workers to stop", || !controller.metrics().0.contains(&red.name("")));
        wait_copies(&controller, 0);
        machine::rss_mebibytes(controller.pid())
    };
    s.wait_condition(&pull, "Copied", "status", "True");
    let (watches_before, series_before) = (watches(), series());
    let at_start = machine::rss_mebibytes(controller.pid());
    let memory: Vec<_> = (0..=PREVIEWS / PREVIEWS_AT_ONCE).map(&mut come_and_go).collect();
    let (watches_left, series_left) = (watches() - watches_before, series() - series_before);

    let slowest = Seconds(waits.iter().copied().fold(0.0, f64::max));
    let median = results.median("from join to the copy", waits);
    let mut section = results.section("200 previews come and go, 20 at a time");
    section.add("from `join` to the copy, median", median, None);
    section.add("from `join` to the copy, slowest", slowest, AtMost(2.0));
    section.add("RSS before any preview", Mebibytes(at_start), None);
    let [before, after] = [memory[0], memory[memory.len() - 1]].map(Mebibytes);
    section.ratio("RSS after them / after 20 earlier ones", after, before, AtMost(1.1));
    section.add("watches left over", Count(watches_left), AtMost(0.0));
    section.add("metric series left over", Count(series_left), AtMost(0.0));
}
