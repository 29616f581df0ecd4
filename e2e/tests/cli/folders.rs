//! Nothing under a folder is passed over without a word, `.git` aside.

use std::os::unix::fs::symlink;

use tenantseal_e2e::{Scenario, name_of};

use crate::support::{Offline, plain, utf16};

#[test]
fn hidden_manifests_are_checked_opened_and_re_encrypted() {
    let s = Scenario::new();
    let sealed = |name| s.seal(&plain(name), &["--controller-id", "red"]);
    s.write("all/.k8s/one.yaml", sealed("one"));
    s.write("all/app/.two.yaml", sealed("two"));
    s.write("all/.git/three.yaml", sealed("three"));
    s.write("all/.github/ci.yml", "on: push");
    symlink("user@host", s.path("all/.#lock.yaml")).unwrap();
    let newer = s.new_key();
    let output = s.re_encrypt_all(&newer).succeeds().says("files re-encrypted: 2");
    assert!(!output.says("all/.#lock.yaml").stderr.contains(".git/"));
    let opened = s.cli(&["unseal", "all", "--key", &newer.key_file]).succeeds().documents();
    assert_eq!(opened.iter().map(name_of).collect::<Vec<_>>(), ["one", "two"]);

    s.cli(&["lint", "all"]).succeeds();
    s.write("all/.k8s/plain.yaml", plain("db"));
    s.cli(&["lint", "all"]).fails().prints("all/.k8s/plain.yaml:7");
}

#[test]
fn a_command_that_copies_its_input_names_hidden_files_and_leaves_them_out() {
    let s = Scenario::new();
    s.write("all/db.yaml", plain("db"));
    s.write("all/.kube/config.yaml", format!("kind: Config\ntoken: {}", s.marked("token")));
    s.write("all/.other.yaml", plain("other"));
    for command in [s.with_cert(&["seal", "all"]), s.cli(&["checksum", "all"])] {
        let output = command.succeeds().says("passed over as hidden: all/.kube\n");
        assert_eq!(name_of(&output.says("all/.other.yaml:2: this is hidden").document()), "db");
    }
}

#[test]
fn every_other_file_is_named_or_counted() {
    let s = Scenario::new();
    let sealed = s.seal(&plain("db"), &["--controller-id", "red"]);
    s.write("all/db.yaml", &sealed);
    for index in 0..12 {
        s.write(&format!("all/src/{index:02}.c"), "int x;");
    }
    s.write("all/z.yaml.tpl", &sealed);
    s.write("all/z.secret", utf16(&plain("db"), u16::to_le_bytes));
    s.write("all/z.tar", format!("\0{sealed}"));
    s.write("all/notes.yaml", "[");
    symlink("absent", s.path("all/submodule")).unwrap();
    let key = &s.key().key_file;
    for command in [
        s.cli(&["lint", "all"]),
        s.cli(&["unseal", "all", "--key", key]),
        s.re_encrypt_all(s.key()),
    ] {
        command
            .succeeds()
            .says("all/src/09.c and 3 more")
            .says("all/z.yaml.tpl:11: this is not named .yaml, .yml or .json, so its ciphertext")
            .says("all/z.secret:2: this is not named .yaml, .yml or .json, so its Secret")
            .says("all/notes.yaml")
            .says("all/submodule");
    }
    s.with_cert(&["create", "generic", "db", "-n", "a", "--from-file", "all"])
        .succeeds()
        .says("all/src: passed over");
}

#[test]
fn recovery_finds_each_key_in_a_folder() {
    let s = Scenario::new();
    s.write("keys/old/.tls.key", &s.key().key_pem);
    s.write("keys/new.yaml", s.new_key().bitnami_secret("a", "k").to_string());
    s.write("keys/locked.yaml", "age-encryption.org/v1\n");
    s.write("keys/README", "keys");
    s.cli(&["unseal", "--key", "keys"])
        .stdin(s.seal(&plain("db"), &[]))
        .succeeds()
        .says("keys/README")
        .says("keys/locked.yaml: the age file is damaged");
}
