//! `-w` on a file that exists.

use tenantseal_e2e::{Scenario, Value, documents, json, name_of, secret};

use crate::support::{MODES, Offline, items, plain};

#[test]
fn another_sealed_secret_is_lost_only_with_force() {
    let s = Scenario::new();
    let other = s.seal(&plain("other"), &[]);
    let sealed = s.seal(&plain("db"), &[]);
    for (args, input) in [
        (&["seal", "--cert", &s.key().cert_file][..], &plain("db")),
        (&["unseal", "--key", &s.key().key_file], &sealed),
        (&["checksum"], &sealed),
    ] {
        let write = || s.cli(args).args(&["-w", "out.yaml"]).stdin(input);
        s.write("out.yaml", &other);
        write().fails().says("SealedSecret a/other would be lost");
        assert_eq!(s.read("out.yaml"), other);
        write().arg("--force").succeeds();
        assert_eq!(name_of(&documents(&s.read("out.yaml"))[0]), "db");
    }
}

#[test]
fn a_hashed_name_is_sealed_again_in_its_own_file_with_one_suffix() {
    let s = Scenario::new();
    s.seal(&plain("db"), &["--hashed-name", "-w", "db.yaml"]);
    let opened = s.cli(&["unseal", "-f", "db.yaml", "--key", &s.key().key_file]).succeeds();
    s.seal(&opened.stdout, &["--hashed-name", "-w", "db.yaml"]);
    let again = documents(&s.read("db.yaml")).remove(0);
    assert_eq!(again["metadata"]["annotations"]["tenantseal.dev/plain-name"], "db");
    assert_eq!(name_of(&again).strip_prefix("db-").map(str::len), Some(10));
    assert_ne!(name_of(&again), name_of(&opened.document()));
}

#[test]
fn what_sealing_again_drops_is_named_and_can_be_got_back() {
    let s = Scenario::new();
    for mode in MODES {
        let seal = || s.with_cert(mode).args(&["-w", "api.yaml"]).stdin(plain("api")).succeeds();
        seal();
        assert!(!seal().stderr.contains("no longer"));
        s.with_cert(&["set", "api.yaml", "key"]).stdin("only here").succeeds();
        let mut edited = documents(&s.read("api.yaml")).remove(0);
        edited["spec"]["template"]["data"] = json!({"url": "x{{ .pw }}"});
        edited["metadata"]["annotations"]["example.test/owner"] = json!("red");
        s.write("api.yaml", edited.to_string());

        let lost =
            r#"item "key", template "url", annotation "example.test/owner" of SealedSecret a/api"#;
        let output = seal().says(&format!("warning: api.yaml: it no longer holds {lost}\n"));
        let (_, copy) = output.stderr.trim_end().rsplit_once("sealed there is in ").unwrap();
        assert_eq!(s.open(&documents(&s.read(copy))[0])["key"], b"only here");
        assert_eq!(s.open(&documents(&s.read("api.yaml"))[0]), items(&[("pw", "x")]));
    }
}

#[test]
fn no_command_overwrites_a_backup_of_keys_without_force() {
    let s = Scenario::new();
    let (key, sealed) = (s.key(), s.seal(&plain("db"), &[]));
    let labelled = key.bitnami_secret("a", "k");
    let unlabelled = secret("a", "k", &[("tls.key", &key.key_pem)]);
    let changed = |change: fn(&mut Value)| {
        let mut secret = unlabelled.clone();
        change(&mut secret);
        secret.to_string().into()
    };
    let backups = [
        unlabelled["data"]["tls.key"].as_str().unwrap().into(),
        changed(|secret| secret["data"]["tls.crt"] = json!("not base64")),
        changed(|secret| {
            secret["data"]["tls.key"] = json!("ENC[AES256_GCM,data:a2V5,type:str]");
            secret["sops"] = json!({"mac": "ENC[AES256_GCM,data:bWFj,type:str]"});
        }),
        key.key_pem.clone().into_bytes(),
        format!("{}{}", key.cert_pem, key.key_pem).into(),
        key.key_pem[..500].into(),
        json!({"apiVersion": "v1", "kind": "List", "items": [labelled]}).to_string().into(),
        json!({"items": [unlabelled]}).to_string().into(),
        key.bitnami_secret("a", "db").to_string().into(),
        labelled.to_string()[..labelled.to_string().len() - 9].into(),
        json!({"kind": "list", "items": [unlabelled]}).to_string().into(),
        "-----BEGIN AGE ENCRYPTED FILE-----\nYWdl\n".into(),
        vec![0x85, 2, 0, 0xff],
    ];
    let cert = ["--cert", &key.cert_file];
    let commands: [(&[&str], &[&str], &str); 8] = [
        (&["seal"], &cert, &plain("db")),
        (&["unseal"], &["--key", &key.key_file], &sealed),
        (&["checksum"], &[], &sealed),
        (&["create", "generic", "db", "-n", "a", "--generate", "pw"], &cert, ""),
        (&[], &cert, &plain("db")),
        (&["--raw", "--scope", "cluster-wide"], &cert, "x"),
        (&["--fetch-cert"], &cert, ""),
        (&["--recovery-unseal"], &["--recovery-private-key", &key.key_file], &sealed),
    ];
    for (command, flags, input) in commands {
        let write = || s.cli(command).args(flags).args(&["-w", "backup"]).stdin(input);
        for backup in &backups {
            s.write("backup", backup);
            write().fails().says("--force");
            assert!(std::fs::read(s.path("backup")).unwrap() == *backup, "{command:?}");
        }
        s.write("backup", labelled.to_string());
        write().arg("--force").succeeds().says("no longer holds private key SHA256:");
    }
    s.write("backup.yaml", labelled.to_string());
    s.cli(&["unseal", "--key", "backup.yaml", "-w", "backup.yaml"]).stdin(&sealed).fails();
    s.with_cert(&["seal", "backup.yaml", "-w", "backup.yaml"]).fails().says("private key SHA256:");
}

#[test]
fn a_script_overwrites_its_own_output() {
    let s = Scenario::new();
    let tls = |name| secret("a", name, &[("tls.key", &s.new_key().key_pem)]).to_string();
    let unseal = || s.cli(&["unseal", "--key", &s.key().key_file, "-w", "plain.yaml"]);
    unseal().stdin(s.seal(&tls("web"), &[])).succeeds();
    unseal().stdin(s.seal(&tls("mail"), &[])).succeeds().says("no longer holds Secret a/web");
    s.with_cert(&["seal", "plain.yaml", "-w", "plain.yaml"]).succeeds();

    s.write("source.yaml", plain("one"));
    let seal = || s.with_cert(&["seal", "-w", "source.yaml"]);
    seal().stdin(plain("two")).fails().says("Secret a/one would be lost");
    seal().args(&["source.yaml", "--name", "two"]).succeeds();

    let kubeseal = |flags: &[&str], input: &str| {
        s.with_cert(flags).args(&["-w", "out"]).stdin(input).succeeds()
    };
    kubeseal(&[], &plain("one"));
    kubeseal(&[], &plain("two")).says("no longer holds SealedSecret a/one");
    for flags in [&["--fetch-cert"][..], &["--raw", "--scope", "cluster-wide"]] {
        kubeseal(flags, "x").says("no longer holds");
        assert!(!kubeseal(flags, "x").stderr.contains("warning"));
    }

    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\n---\n";
    s.seal(&format!("{map}{}", plain("db")), &["-w", "all.yaml"]);
    let again = s.with_cert(&["seal", "-w", "all.yaml"]).stdin(plain("db"));
    again.succeeds().says("no longer holds ConfigMap c");
}

#[test]
fn a_tls_key_that_is_sealed_or_only_named_is_no_backup() {
    let s = Scenario::new();
    let tls = secret("a", "web", &[("tls.key", &s.key().key_pem)]).to_string();
    let external = json!({
        "apiVersion": "external-secrets.io/v1",
        "kind": "ExternalSecret",
        "spec": {"target": {"template": {"data": {"tls.key": "{{ .key }}"}}}},
    });
    for mode in MODES {
        s.write("out.yaml", external.to_string());
        s.with_cert(mode).args(&["-w", "out.yaml"]).stdin(&tls).succeeds();
        s.write("out.yaml", &tls);
        s.with_cert(mode).args(&["out.yaml", "-w", "out.yaml", "--name", "other"]).succeeds();
    }
    s.write("out.yaml", format!("<<<<<<< HEAD\n{}=======\n", s.read("out.yaml")));
    s.with_cert(&["-w", "out.yaml"]).stdin(&tls).succeeds().says("does not parse");
}

#[test]
fn the_copy_of_a_replaced_sealed_secret_holds_nothing_in_clear() {
    let s = Scenario::new();
    let mut old = documents(&s.seal(&plain("db"), &[])).remove(0);
    let leaked = json!({"kind": "Secret", "apiVersion": "v1", "stringData": {"pw": "hunter2"}});
    old["stringData"] = json!({"stray": "hunter2"});
    old["spec"]["encryptedData"]["unsealed"] = json!("hunter2");
    old["metadata"]["annotations"]["example.test/copy"] = json!(leaked.to_string());
    old["spec"]["template"]["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": leaked.to_string()});
    s.write("db.yaml", old.to_string());
    let output = s.with_cert(&["seal", "-w", "db.yaml"]).stdin(plain("db")).succeeds();
    let copy = s.read(output.stderr.trim_end().rsplit_once("sealed there is in ").unwrap().1);
    assert!(!copy.contains("hunter2"), "{copy}");
    assert_eq!(s.open(&documents(&copy)[0]), items(&[("pw", "x")]));
}

#[test]
fn an_export_replaces_only_an_older_backup() {
    let s = Scenario::new();
    let red = s.tenant("red", &["dev"]);
    let _controller = red.start();
    red.published(red.ns("dev"));
    let export = || s.admin().cli(&["keys", "export", "-n", &red.home, "backup"]);
    export().succeeds();
    assert!(!export().succeeds().stderr.contains("warning"));
    s.write("backup", red.keyring().to_string());
    export().succeeds();
    s.write("backup", "notes");
    export().fails().says("would be lost");
    assert_eq!(s.read("backup"), "notes");
}
