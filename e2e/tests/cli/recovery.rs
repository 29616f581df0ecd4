//! `unseal` and `--recovery-unseal`

use std::os::unix::fs::PermissionsExt;

use tenantseal_e2e::{Scenario, Tool, documents, json, name_of, values_of};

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
        json!({"items": secrets}).to_string(),
        json!(secrets).to_string(),
        json!({"items": [{"data": secrets[0]["data"]}, {"data": secrets[1]["data"], "status": {}}]}).to_string(),
        format!("{{\"kind\": \"Secret\", \"data\": {{\"x\": \"!\"}}}}{}{}", secrets[0], secrets[1]),
        format!("==> tls.key <==\n{}{}", old.key_pem, new.key_pem),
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

#[test]
fn a_file_that_the_cluster_serves_is_opened_and_edited_with_a_warning() {
    let s = Scenario::new();
    let red = s.tenant("red", &["dev"]);
    let _controller = red.start();
    let (namespace, cert) = (red.ns("dev"), red.cert_file());
    s.write("keys.json", red.keyring().to_string());
    let newer = s.new_key();
    for (index, (from, to, flaw)) in [
        ("\nmetadata:", "\ntype: Opaque\nmetadata:", "unknown field \"type\""),
        ("\nspec:", "\nspec:\n  type: Opaque", "unknown field \"type\""),
        ("  template:", "  template:\n    labels: {a: b}", "unknown field \"labels\""),
        ("  encryptedData:", "  encryptedData:\n    gone:", "item \"gone\" has no value"),
        ("  encryptedData:", "  encryptedData:\n    pw: stale", "\"pw\" is given twice"),
    ]
    .into_iter()
    .enumerate()
    {
        let create = ["create", "generic", &format!("db{index}"), "--from-literal", "pw=x"];
        let flags = ["-n", namespace, "--cert", &cert, "--controller-id", &red.id];
        let clean = s.cli(&create).args(&flags).succeeds().stdout;
        s.write("db.yaml", clean.replacen(from, to, 1));
        let apply = ["apply", "--validate=false", "-f", "db.yaml"];
        s.admin().tool(Tool::Kubectl, &apply).succeeds();
        let object = documents(&clean).remove(0);
        s.wait_synced(&object);

        s.cli(&["lint", "db.yaml"]).fails().prints(flaw);
        s.admin().cli(&["wait", "db.yaml"]).succeeds().says(flaw);
        let opened = s.cli(&["unseal", "db.yaml", "--key", "keys.json"]).succeeds().says(flaw);
        assert_eq!(values_of(&opened.document()), s.values(&object));
        s.cli(&["set", "db.yaml", "more", "--cert", &cert]).stdin("y").succeeds().says(flaw);
        s.cli(&["re-encrypt", "db.yaml", "--key", "keys.json", "--cert", &newer.cert_file])
            .succeeds();
        let opened = s.cli(&["unseal", "db.yaml", "--key", &newer.key_file]).succeeds();
        assert_eq!(values_of(&opened.document()), items(&[("more", "y"), ("pw", "x")]));
    }
}

#[test]
fn keep_going_gives_all_that_opens_and_names_the_rest() {
    let s = Scenario::new();
    s.write("all/a.yaml", "kind: SealedSecret\n[");
    s.write("all/b.yaml", s.seal(&plain("b"), &[]).replacen("name: b", "name: moved", 1));
    s.write("all/c.yaml", s.seal(&plain("c"), &[]));
    let template = "  template:\n    data: {id: '{{ uuidv4 }}'}";
    s.write("all/d.yaml", s.seal(&plain("d"), &[]).replace("  template:", template));
    let unseal = |flags: &[&str]| {
        let output = s.cli(&["unseal", "all", "--key", &s.key().key_file]).args(flags).fails();
        output.says("all/a.yaml").says("all/b.yaml").says("the template of id")
    };
    assert_eq!(unseal(&[]).says("pass --keep-going").stdout, "");
    let opened = unseal(&["--keep-going"]).documents();
    assert_eq!(opened.iter().map(name_of).collect::<Vec<_>>(), ["c", "d"]);
    assert_eq!(values_of(&opened[1]), items(&[("pw", "x")]));
}

#[test]
fn a_certificate_that_kubeseal_takes_is_taken() {
    let s = Scenario::new();
    let signer = rcgen::KeyPair::from_pem(&s.key().key_pem).unwrap();
    for (serial_bytes, from, until) in [(24, 2020, 2120), (8, 1950, 2049), (8, 1, 9999)] {
        let mut params = rcgen::CertificateParams::default();
        params.serial_number = Some(vec![0x7f; serial_bytes].into());
        params.not_before = rcgen::date_time_ymd(from, 1, 1);
        params.not_after = rcgen::date_time_ymd(until, 12, 31);
        s.write("cert.pem", params.self_signed(&signer).unwrap().pem());
        let flags = ["--cert", "cert.pem"];
        for command in [s.tool(Tool::Kubeseal, &flags), s.cli(&flags)] {
            let sealed = command.stdin(plain("db")).succeeds().document();
            assert_eq!(s.open(&sealed), items(&[("pw", "x")]));
        }
        s.cli(&["cert"]).args(&flags).succeeds().says(&format!("valid until {until}-12-3"));
    }
}

#[test]
fn of_an_item_given_twice_the_messages_say_which_counts() {
    let s = Scenario::new();
    let sealed = s.seal(&plain("db"), &[]);
    s.write("db.yaml", sealed.replace("  encryptedData:", "  encryptedData:\n    pw: stale"));
    let unset = s.cli(&["unset", "db.yaml", "pw"]).fails();
    unset.says("all but the last is ignored").says("give no key twice");
}
