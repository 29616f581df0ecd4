//! `create`

use tenantseal_e2e::{Cmd, Scenario, Tool, documents, values_of};

use crate::support::{Offline, items, utf16};

fn create(s: &Scenario, args: &[&str]) -> Cmd {
    s.with_cert(&[&["create"], args, &["-n", "a"]].concat())
}

#[track_caller]
fn makes_what_kubectl_makes(s: &Scenario, ours: Cmd, theirs: &[&str]) {
    let ours = s.recover(s.key(), &ours.succeeds().document());
    let flags = ["--dry-run=client", "-o", "json"];
    let theirs = s
        .tool(Tool::Kubectl, &["create", "secret"])
        .args(theirs)
        .args(&flags)
        .succeeds()
        .document();
    assert_eq!((values_of(&ours), &ours["type"]), (values_of(&theirs), &theirs["type"]));
}

#[test]
fn generic_is_as_in_kubectl() {
    let s = Scenario::new();
    s.write("folder/one.bin", b"\xff\xfe\x00\r\n");
    s.write("folder/deeper/skipped", "x");
    s.write("app.env", "# note\nURL=postgres://u:p#1@h/db?a=b\n\nEMPTY=\nPIN=0123");
    let args = [
        "generic",
        "db",
        "--type=example/kind",
        "--from-literal=a=b=c,d",
        "--from-file=folder",
        "--from-file=renamed=folder/one.bin",
        "--from-literal=none=",
    ];
    makes_what_kubectl_makes(&s, create(&s, &args), &args);
    let args = ["generic", "db", "--from-env-file", "app.env"];
    makes_what_kubectl_makes(&s, create(&s, &args), &args);
}

#[test]
fn docker_registry_is_as_in_kubectl_and_takes_its_password_from_stdin() {
    let s = Scenario::new();
    let args = ["docker-registry", "pull", "--docker-username=ci", "--docker-email=ci@example.com"];
    let theirs = [&args[..], &["--docker-password=p\"é"]].concat();
    makes_what_kubectl_makes(&s, create(&s, &theirs), &theirs);
    makes_what_kubectl_makes(&s, create(&s, &args).stdin("p\"é\r\n"), &theirs);
}

#[test]
fn tls_is_as_in_kubectl_and_needs_a_matching_pair() {
    let s = Scenario::new();
    let web = s.new_key();
    let tls = |cert, key| create(&s, &["tls", "web", "--tls-cert", cert, "--tls-key", key]);
    let theirs = ["tls", "web", "--cert", &web.cert_file, "--key", &web.key_file];
    makes_what_kubectl_makes(&s, tls(&web.cert_file, &web.key_file), &theirs);
    tls(&web.cert_file, &s.key().key_file).fails().says("is not the key of");
    tls(&web.key_file, &web.cert_file).fails().says("no valid PEM certificate");
    // Typed as for kubectl, it must not seal the key with its own certificate.
    s.cli(&["create"]).args(&theirs).exits(2).says("--tls-cert");
}

#[test]
fn env_files_are_read_as_their_authors_mean_them() {
    let s = Scenario::new();
    s.write(".env", utf16("export A=\"pä ss\" # note\r\nB='x\r\nz'\r\n", u16::to_le_bytes));
    let from_env = || create(&s, &["generic", "db", "--from-env-file", ".env"]);
    assert_eq!(s.open(&from_env().succeeds().document()), items(&[("A", "pä ss"), ("B", "x\nz")]));
    s.write(".env", "A=1\nA=2\n");
    from_env().fails().says(".env:2: item \"A\" is given twice");
}

#[test]
fn generated_passwords_differ_are_never_shown_and_are_not_overwritten() {
    let s = Scenario::new();
    let generate =
        || create(&s, &["generic", "db", "--generate", "a", "--generate", "b:64", "-w", "db.yaml"]);
    let output = generate().succeeds();
    let file = s.read("db.yaml");
    let opened = s.open(&documents(&file)[0]);
    assert_eq!((opened["a"].len(), opened["b"].len()), (32, 64));
    for password in opened.values().map(|bytes| str::from_utf8(bytes).unwrap()) {
        assert!(password.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        assert!(
            ![&output.stdout, &output.stderr, &file].iter().any(|text| text.contains(password))
        );
    }
    generate().fails().says("--force");
    assert_eq!(s.read("db.yaml"), file);
    generate().arg("--force").succeeds();
    assert_ne!(s.open(&documents(&s.read("db.yaml"))[0])["a"], opened["a"]);
}

#[test]
fn misuse_shows_no_value() {
    let s = Scenario::new();
    let value = s.marked("value");
    assert!(
        !create(&s, &["generic", "db", "--from-literal", &value]).exits(2).stderr.contains(&value)
    );
    create(&s, &["generic", "db"]).exits(2).says("no items");
    create(&s, &["generic", "db", "--generate", "a:3"]).exits(2).says("from 8 to 4096");
    create(&s, &["generic", "Bad_Name", "--generate", "a"]).fails().says("is not a valid name");
}
