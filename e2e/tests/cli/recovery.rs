//! `unseal` and `--recovery-unseal`

use std::os::unix::fs::PermissionsExt;

use tenantseal_e2e::{Scenario, json, name_of, values_of};

use crate::support::{Offline, items, plain};

#[test]
fn every_document_opens_with_keys_in_any_form() {
    let s = Scenario::new();
    let (old, new) = (s.key(), s.new_key());
    let second = s.cli(&["seal", "--cert", &new.cert_file]).stdin(plain("two")).succeeds().stdout;
    let sealed = format!("{}---\n{second}", s.kubeseal(&plain("one"), &["-o", "yaml"]).stdout);
    let secrets = [old.bitnami_secret("a", "k1"), new.bitnami_secret("a", "k2")];
    let mut damaged = old.bitnami_secret("a", "k0");
    damaged["data"]["tls.key"] = json!("eA==");
    for backup in [
        format!("{}{}{}", old.key_pem, old.cert_pem, new.key_pem),
        format!("{}\n{}", secrets[0], secrets[1]),
        json!({"apiVersion": "v1", "kind": "List", "items": [damaged, secrets[0], secrets[1]]})
            .to_string(),
    ] {
        s.write("backup", backup);
        for mode in [["unseal", "--key"], ["--recovery-unseal", "--recovery-private-key"]] {
            let opened = s.cli(&mode).arg("backup").stdin(&sealed).succeeds().documents();
            assert_eq!(opened.iter().map(name_of).collect::<Vec<_>>(), ["one", "two"]);
            assert!(opened.iter().all(|secret| values_of(secret) == items(&[("pw", "x")])));
        }
    }
}

#[test]
fn a_key_that_cannot_be_used_does_not_stop_the_others() {
    let s = Scenario::new();
    let (sealed, good) = (s.seal(&plain("db"), &[]), &s.key().key_pem);
    let not_rsa = rcgen::KeyPair::generate().unwrap().serialize_pem();
    s.write("odd", &not_rsa);
    s.write("cut", &good[..200]);
    s.write("good", good);
    s.write("both", format!("{not_rsa}{good}"));
    let recover =
        |files| s.cli(&["--recovery-unseal", "--recovery-private-key", files]).stdin(&sealed);
    for files in ["odd,cut,good", "both"] {
        let opened = recover(files).succeeds().says("warning: skipped").says("2048 to 8192 bits");
        assert_eq!(values_of(&opened.document()), items(&[("pw", "x")]));
    }
    recover("odd").fails().says("no private key can be used");
    recover("good,absent").fails().says("absent");
}

#[test]
fn a_failure_names_the_object_and_prints_nothing() {
    let s = Scenario::new();
    let sealed = s.seal(&[plain("one"), plain("two")].join("---\n"), &[]);
    let unseal = |key: &str, input: &str| s.cli(&["unseal", "--key", key]).stdin(input).fails();
    unseal(&s.new_key().key_file, &sealed).says("(document 1): no key could decrypt secret (pw)");
    unseal(&s.key().cert_file, &sealed).says("no private key");
    let renamed = unseal(&s.key().key_file, &sealed.replacen("name: two", "name: three", 1));
    assert_eq!(renamed.says("(document 2)").says("sealed for a/two").stdout, "");
    unseal(&s.key().key_file, &sealed.replace("encryptedData", "encrypteddata"))
        .says("did you mean");
}

#[test]
fn a_file_of_plaintext_is_for_its_owner_alone() {
    let s = Scenario::new();
    let file = s.write("plain.yaml", "");
    s.cli(&["unseal", "--key", &s.key().key_file, "-w", &file])
        .stdin(s.seal(&plain("db"), &[]))
        .succeeds();
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_keyring_secret_opens_what_was_sealed_for_its_controller() {
    let s = Scenario::new();
    let red = s.tenant("red", &["dev"]);
    let _controller = red.start();
    red.published(red.ns("dev"));
    let created = ["create", "generic", "db", "--generate", "pw", "-n", red.ns("dev")];
    let sealed = s.admin().cli(&created).succeeds().document();
    s.admin().apply(&sealed);
    s.wait_synced(&sealed);

    s.write("sealed.json", sealed.to_string());
    let unseal = s.cli(&["unseal", "-f", "sealed.json", "--key", "-"]);
    let opened = unseal.stdin(red.keyring().to_string()).succeeds().document();
    assert_eq!(values_of(&opened), s.values(&sealed));
}

#[test]
fn ciphertext_in_a_folder_is_never_passed_over_in_silence() {
    let s = Scenario::new();
    let sealed = s.seal(&plain("db"), &[]);
    s.write("all/good.yaml", &sealed);
    let unseal = || s.cli(&["unseal", "--key", &s.key().key_file, "-f", "all"]);
    for (from, to, cause) in [
        ("SealedSecret", "sealedsecret", "all/other.yaml:2 (document 1): kind must be exactly"),
        ("name: db", "name: \"d\\nb\"", "it needs the name that it was sealed for"),
    ] {
        s.write("all/other.yaml", sealed.replacen(from, to, 1));
        unseal().fails().says(cause);
        s.re_encrypt_all(s.key()).fails().says(cause);
    }
    s.write("all/other.yaml", "kind: SealedSecretGenerator\nfiles: [pw]");
    unseal().succeeds().says("SealedSecretGenerator are passed over");
}
