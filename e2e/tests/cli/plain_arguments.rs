//! A path works as a plain argument wherever `-f` does.

use tenantseal_e2e::{Scenario, name_of};

use crate::support::{Offline, items, plain};

#[test]
fn each_command_takes_paths() {
    let s = Scenario::new();
    let key = &s.key().key_file;
    s.write("one.yaml", plain("one"));
    s.write("two.yaml", plain("two"));
    s.write("all/db.yaml", s.seal(&plain("db"), &["--controller-id", "red"]));
    s.write(
        ".tenantseal.yaml",
        format!("{{version: 1, rules: [{{cert: {}}}]}}", s.key().cert_file),
    );
    for (args, names) in [
        (&["seal", "one.yaml", "-f", "two.yaml"][..], &["one", "two"][..]),
        (&["--cert", &s.key().cert_file, "one.yaml"], &["one"]),
        (&["one.yaml", "-o", "yaml"], &["one"]),
        (&["checksum", "all"], &["db"]),
        (&["unseal", "all", "--key", key], &["db"]),
        (&["unseal", "--key", key, "all"], &["db"]),
        (&["unseal", "--key", key, key, "all/db.yaml"], &["db"]),
        (&["--recovery-unseal", "--recovery-private-key", key, "all/db.yaml"], &["db"]),
        (&["create", "secret", "generic", "db", "-n", "a", "--generate", "pw"], &["db"]),
    ] {
        let output = s.cli(args).succeeds().documents();
        assert_eq!(output.iter().map(name_of).collect::<Vec<_>>(), names, "{args:?}");
    }
    s.cli(&["lint", "all"]).succeeds().prints("SealedSecrets: 1");
    s.cli(&["re-encrypt", "--key", key, "all"])
        .succeeds()
        .says("already current: 1")
        .says("only if stdin is empty");
    s.cli(&["verify", "all"]).fails().prints("all/db.yaml:1");
    s.cli(&["wait", "absent.yaml"]).fails().says("absent.yaml: cannot read");
    s.cli(&["keys", "import", "absent.yaml"]).fails().says("absent.yaml: cannot read");
}

#[test]
fn piped_input_stays_the_input_whatever_lies_among_the_keys() {
    let s = Scenario::new();
    s.write("other.yaml", s.seal(&plain("other"), &[]));
    let unseal = s.cli(&["unseal", "--key", &s.key().key_file, "other.yaml"]);
    let opened = unseal.stdin(s.seal(&plain("db"), &[])).succeeds().says("skipped: other.yaml");
    assert_eq!(name_of(&opened.document()), "db");
}

#[test]
fn an_argument_that_is_no_file_is_misuse() {
    let s = Scenario::new();
    s.cli(&["sael"]).exits(2).says("'seal'");
    s.cli(&["absent.yaml"]).exits(2).says("no such file");
    s.cli(&["-n", "a", "status"]).exits(2).says("tenantseal status [FLAGS]");
    s.cli(&["-n", "status", "create", "generic", "db", "--generate", "pw"])
        .exits(2)
        .says("tenantseal create [FLAGS]");
    s.with_cert(&["--name", "status"]).stdin(plain("db")).succeeds();
    s.with_cert(&["--raw", "--name", "db", &s.marked("value")]).exits(2).says("never an argument");
    s.with_cert(&["--fetch-cert", &s.key().cert_file]).exits(2).says("-w names");
}

#[test]
fn the_logging_flags_of_newer_kubeseals_are_accepted() {
    let s = Scenario::new();
    let flags = ["--alsologtostderrthreshold", "2", "--legacy_stderr_threshold_behavior=false"];
    let sealed = s.with_cert(&flags).stdin(plain("db")).succeeds().document();
    assert_eq!(s.open(&sealed), items(&[("pw", "x")]));
}
