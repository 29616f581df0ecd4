//! `tenantseal seal` and kubeseal, each from the start of its process to its end, YAML to YAML;
//! and what finds that nothing changed, beside sealing.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use tenantseal_e2e::*;

use crate::results::Target::{AtLeast, AtMost};
use crate::results::{Results, Subject};
use crate::rig;

pub fn measure(results: &mut Results) {
    let s = Scenario::new();
    let key = rig::keys(1).remove(0);
    let flags = ["--cert", &key.cert_file, "-o", "yaml"];
    let ours = [&["seal", "--controller-id", "red"], &flags[..]].concat();
    for (work, count, rounds, wanted) in
        [("Sealing one Secret", 1, 51, 4.0), ("Sealing 1,000 Secrets", 1000, 7, 8.0)]
    {
        let input = s.write("secrets.yaml", yaml_stream(&numbered_secrets("red", "app", count)));
        let time = |program, args: &[&str]| seconds(program, args, &input, count);
        let round = |_| (time(cli_path(), &ours), time(Tool::Kubeseal.path(), &flags));
        let (ours, theirs): (Vec<_>, Vec<_>) = (0..rounds).map(round).unzip();
        let ours = results.median(&format!("{work} with tenantseal"), ours);
        let theirs = results.median(&format!("{work} with kubeseal"), theirs);
        results.section(work).ratio("kubeseal's time / ours", theirs, ours, AtLeast(wanted));
        results.bar(work, "kubeseal", theirs, Subject::Yardstick);
        results.bar(work, "tenantseal", ours, Subject::Tenantseal);
    }
    unchanged(results, &s, &ours);
}

/// `seal` has the arguments that seal `secrets.yaml`, which holds 1,000 Secrets.
fn unchanged(results: &mut Results, s: &Scenario, seal: &[&str]) {
    const WORK: &str = "1,000 unchanged objects";
    let input = s.path("secrets.yaml").display().to_string();
    s.write("digest.key", "the digest key of the benchmark, and of nothing else");
    let recipient = &seal[..seal.len() - ["-o", "yaml"].len()];
    let update = [recipient, &["--update", "sealed.yaml", "--digest-key", "digest.key"]].concat();
    s.cli(&update).args(&["-f", &input]).succeeds();
    let commit =
        "git init -q; git add .; git -c user.name=b -c user.email=b@example.com commit -qm b";
    s.program("sh", &["-ec", commit]).succeeds();
    // Otherwise git would say that the file is the same, and it would not be read.
    s.write("sealed.yaml", format!("# a comment\n{}", s.read("sealed.yaml")));
    let check = [&update[..], &["--check"]].concat();
    let runs = [(seal, 1000), (&check[..], 0), (&["diff"][..], 0)];
    let rounds = Vec::from_iter(
        (0..7).map(|_| runs.map(|(args, count)| seconds(cli_path(), args, &input, count))),
    );
    let mut median = |name: &str, at: usize| {
        results.median(&format!("{WORK}: {name}"), rounds.iter().map(|round| round[at]))
    };
    let [sealing, check, diff] =
        [("seal", 0), ("seal --update --check", 1), ("diff", 2)].map(|(name, at)| median(name, at));
    let mut section = results.section(WORK);
    section.ratio("`seal --update --check` / sealing them", check, sealing, AtMost(1.0));
    section.ratio("`diff` / sealing them", diff, sealing, AtMost(1.0));
}

/// Not through the harness's commands, which poll for the end of a process.
fn seconds(program: &Path, args: &[&str], input: &str, count: usize) -> f64 {
    let mut command = Command::new(program);
    command.args(args).env_clear().stdin(File::open(input).unwrap());
    command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command.current_dir(Path::new(input).parent().unwrap());
    let started = Instant::now();
    let output = command.output().unwrap();
    let seconds = started.elapsed().as_secs_f64();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let sealed = String::from_utf8_lossy(&output.stdout).matches("encryptedData:").count();
    assert_eq!(sealed, count, "{program:?} did not seal every Secret");
    seconds
}
