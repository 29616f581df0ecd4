//! `.tenantseal.yaml` and `cert --pin`

use tenantseal_e2e::{Cmd, KeyPair, Scenario, documents, text, values_of};

use crate::support::{ID, MODES, Offline, items, plain};

const RULES: &str = "\
version: 1
rules:
  - controllerId: fallback # for the rest
    cert: certs/one.pem
  - namespaces: [preview-*, 007]
    controllerId: preview
    cert: certs/one.pem
  - paths: clusters/prod/
    controllerId: prod
    cert: certs/two.pem
";

fn repository(s: &Scenario) -> KeyPair {
    let second = s.new_key();
    s.write(".tenantseal.yaml", RULES);
    s.write("certs/one.pem", &s.key().cert_pem);
    s.write("certs/two.pem", &second.cert_pem);
    s.write("clusters/prod/app/plain.yaml", plain("db"));
    second
}

fn id_of(command: Cmd) -> String {
    text(&command.succeeds().document()["metadata"]["labels"][ID]).to_owned()
}

fn in_namespace(namespace: &str) -> String {
    plain("db").replace("namespace: a", &format!("namespace: {namespace}"))
}

#[test]
fn rules_choose_id_and_certificate_by_namespace_and_path() {
    let s = Scenario::new();
    let prod = repository(&s);
    for mode in MODES {
        assert_eq!(id_of(s.cli(mode).stdin(plain("db"))), "fallback");
        assert_eq!(id_of(s.cli(mode).stdin(in_namespace("preview-12"))), "preview");
        assert_eq!(id_of(s.cli(mode).stdin(in_namespace("007"))), "preview");
        assert_eq!(id_of(s.cli(mode).args(&["-f", "clusters/prod/app/plain.yaml"])), "prod");
        assert_eq!(
            id_of(s.cli(mode).stdin(plain("db")).current_dir(s.path("clusters/prod"))),
            "prod"
        );
    }
    s.cli(&["seal", "-w", "clusters/prod/db.yaml"])
        .stdin(plain("db"))
        .succeeds()
        .says("two.pem (pinned)");
    s.cli(&["set", "clusters/prod/db.yaml", "more"]).stdin("z").succeeds();
    let sealed = documents(&s.read("clusters/prod/db.yaml")).remove(0);
    assert_eq!(values_of(&s.recover(&prod, &sealed)), items(&[("more", "z"), ("pw", "x")]));
}

#[test]
fn two_rules_that_disagree_are_an_error_until_a_flag_decides() {
    let s = Scenario::new();
    repository(&s);
    let seal =
        || s.cli(&["seal"]).stdin(in_namespace("preview-1")).current_dir(s.path("clusters/prod"));
    seal().fails().says("the rules on lines 5 and 8 all match");
    assert_eq!(id_of(seal().args(&["--controller-id", "prod"])), "prod");
}

#[test]
fn falling_past_every_pin_is_said() {
    let s = Scenario::new();
    repository(&s);
    s.cli(&["seal", "--controller-id", "unlisted"]).stdin(plain("db")).fails().says("no rule in");
}

#[test]
fn a_file_that_is_not_understood_is_refused() {
    let s = Scenario::new();
    repository(&s);
    for (from, to, phrase) in [
        ("version: 1", "version: 3\nnew: true", "reads only `version: 1`"),
        ("version: 1", "", "reads only `version: 1`"),
        (
            "namespaces:",
            "namespace:",
            "yaml:5 (document 1): unknown field \"namespace\"; did you mean \"namespaces\"?",
        ),
        ("controllerId: prod", "controllerId: Prod", "not a valid controller id"),
        ("clusters/prod/", "'[x'", "yaml:8"),
        ("clusters/prod/", "[]", "yaml:8"),
        ("one.pem", "absent.pem", "absent.pem: cannot read"),
    ] {
        s.write(".tenantseal.yaml", RULES.replace(from, to));
        s.cli(&["seal"]).stdin(plain("db")).fails().says(phrase);
    }
}

#[test]
fn pinning_starts_the_file_at_the_top_of_the_repository() {
    let s = Scenario::new();
    s.write("repo/.git/HEAD", "");
    s.write("repo/app/plain.yaml", plain("db"));
    s.with_cert(&["cert", "--pin", "--controller-id", "red"])
        .current_dir(s.path("repo/app"))
        .succeeds();
    let expected = "version: 1\nrules:\n- controllerId: red\n  cert: .tenantseal/red.pem\n";
    assert_eq!(s.read("repo/.tenantseal.yaml"), expected);
    let sealed = s.cli(&["seal", "-f", "repo/app/plain.yaml"]).succeeds().document();
    assert_eq!(s.open(&sealed), items(&[("pw", "x")]));
}

#[test]
fn pinning_adds_a_rule_or_renews_its_certificate_and_keeps_the_rest() {
    let s = Scenario::new();
    let second = repository(&s);
    let pin = |key: &KeyPair, flags: &[&str]| {
        s.cli(&["cert", "--pin", "--cert", &key.cert_file, "--controller-id", "blue"])
            .args(flags)
            .succeeds()
    };
    pin(s.key(), &["-n", "blue-dev"]);
    let added =
        "  - namespaces:\n    - blue-dev\n    controllerId: blue\n    cert: .tenantseal/blue.pem\n";
    assert_eq!(s.read(".tenantseal.yaml"), [RULES, added].concat());

    pin(&second, &["-n", "blue-dev"]).says("it replaces key SHA256:");
    assert_eq!(s.read(".tenantseal.yaml"), [RULES, added].concat());
    assert_eq!(s.cli(&["cert", "-n", "blue-dev"]).succeeds().stdout, second.cert_pem);

    pin(s.key(), &["--path", "clusters/other"]);
    assert_eq!(
        s.read(".tenantseal/blue.pem"),
        second.cert_pem,
        "another cluster gets another file"
    );
}

#[test]
fn pinning_for_one_namespace_leaves_the_pin_of_the_others() {
    let s = Scenario::new();
    let second = s.new_key();
    s.write(".git/HEAD", "");
    s.with_cert(&["cert", "--pin", "--controller-id", "red"]).succeeds();
    s.cli(&["cert", "--pin", "--controller-id", "red", "-n", "b", "--cert", &second.cert_file])
        .succeeds()
        .says("keep the certificates that they have");
    assert_eq!(s.cli(&["cert", "-n", "a"]).succeeds().stdout, s.key().cert_pem);
    assert_eq!(s.cli(&["cert", "-n", "b"]).succeeds().stdout, second.cert_pem);
}

#[test]
fn a_path_counts_from_the_working_folder_and_the_deepest_wins() {
    let s = Scenario::new();
    let second = s.new_key();
    s.write(".git/HEAD", "");
    s.write("clusters/prod/plain.yaml", plain("db"));
    let pin = |key: &KeyPair, folder: &str, path: &str| {
        s.cli(&["cert", "--pin", "--controller-id", "red", "--path", path])
            .args(&["--cert", &key.cert_file])
            .current_dir(s.path(folder))
    };
    pin(s.key(), ".", "clusters").succeeds();
    pin(&second, "clusters/prod", ".").succeeds();
    pin(&second, ".", "..").exits(2).says("names nothing in");
    for (folder, key) in [("clusters", s.key()), ("clusters/prod", &second)] {
        assert_eq!(s.cli(&["cert"]).current_dir(s.path(folder)).succeeds().stdout, key.cert_pem);
    }

    // A stream no longer tells which folder it was built from.
    let sealed = s.cli(&["seal", "-f", "clusters/prod/plain.yaml"]).succeeds().stdout;
    s.cli(&["lint"]).stdin(sealed).current_dir(s.path("clusters")).succeeds();
    let stranger = s.cli(&["seal", "--controller-id", "red", "--cert", &s.new_key().cert_file]);
    let sealed = stranger.stdin(plain("db")).succeeds().stdout;
    s.cli(&["lint"]).stdin(sealed).fails().prints("[other-key]");
}
