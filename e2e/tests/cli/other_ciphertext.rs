//! A value that another tool encrypted is named, on every way in.

use tenantseal_e2e::{Cmd, Scenario, json, secret};

use crate::support::{HEAD, MODES, Offline, plain};

const SOPS: &str = "ENC[AES256_GCM,data:Zm9v,iv:YmFy,tag:YmF6,type:str]";

fn ways_in(s: &Scenario, value: &str) -> Vec<Cmd> {
    s.write("value", value);
    s.write("db.yaml", s.seal(&plain("db"), &[]));
    s.write(".env", format!("pw='{value}'\n"));
    let create = || s.with_cert(&["create", "generic", "db", "-n", "a"]);
    let encoded = secret("a", "db", &[("pw", value)]).to_string();
    let as_text = format!("{HEAD}stringData: {}", json!({"pw": value}));
    let function = json!({"apiVersion": "tenantseal.dev/v1alpha1", "kind": "SealedSecretTransformer", "cert": s.key().cert_file});
    let build = format!(
        r#"{{"kind": "ResourceList", "functionConfig": {function}, "items": [{encoded}]}}"#
    );
    vec![
        s.with_cert(&["seal"]).stdin(&encoded),
        s.with_cert(&[]).stdin(&as_text),
        s.with_cert(&["--raw", "--scope", "cluster-wide"]).stdin(value),
        s.with_cert(&["--merge-into", "db.yaml"]).stdin(&as_text),
        s.with_cert(&["set", "db.yaml", "pw"]).stdin(value),
        s.cli(&["krm"]).stdin(build),
        create().args(&["--from-literal", &format!("pw={value}")]),
        create().args(&["--from-file", "value"]),
        create().args(&["--from-env-file", ".env"]),
    ]
}

#[test]
fn a_value_from_sops_is_refused() {
    let s = Scenario::new();
    let registry = ["create", "docker-registry", "pull", "-n", "a", "--docker-username", "ci"];
    for way in ways_in(&s, SOPS).into_iter().chain([s.with_cert(&registry).stdin(SOPS)]) {
        assert_eq!(way.fails().says("encrypted with SOPS: decrypt it first").stdout, "");
    }
}

#[test]
fn what_an_application_may_decrypt_is_sealed_with_a_warning() {
    let s = Scenario::new();
    let sealed = s.with_cert(&["--raw", "--scope", "cluster-wide"]).stdin("x").succeeds().stdout;
    for (value, warning) in [
        ("$ANSIBLE_VAULT;1.1;AES256\n6162", "encrypted with Ansible Vault"),
        ("-----BEGIN AGE ENCRYPTED FILE-----\nYWdl", "encrypted with age"),
        (&format!("password: {SOPS}"), "encrypted with SOPS"),
        (&sealed, "looks like a sealed value"),
    ] {
        for way in ways_in(&s, value) {
            way.succeeds().says(warning);
        }
    }
    for way in ways_in(&s, "ENCORE encrypted") {
        assert!(!way.succeeds().stderr.contains("decrypt"));
    }
}

#[test]
fn an_encrypted_file_is_refused_by_the_name_of_its_tool() {
    let s = Scenario::new();
    let sops = format!("sops: {{mac: '{SOPS}'}}");
    for (file, tool) in [
        (format!("{HEAD}data: {{pw: '{SOPS}'}}\n{sops}"), "SOPS"),
        (format!("{HEAD}data: {{pw: '{SOPS}'}}"), "SOPS"),
        (format!("kind: {SOPS}\nspec: {SOPS}\n{sops}"), "SOPS"),
        (
            format!("{HEAD}stringData:\n  pw: !vault |\n    $ANSIBLE_VAULT;1.1;AES256\n"),
            "Ansible Vault",
        ),
        ("\0GITCRYPT\0x".into(), "git-crypt"),
        ("-----BEGIN PGP MESSAGE-----\n".into(), "PGP"),
    ] {
        s.write("file", file);
        let phrase = format!("encrypted with {tool}: decrypt it first");
        for mode in MODES {
            s.with_cert(mode).args(&["-f", "file"]).fails().says(&phrase);
        }
        s.cli(&["unseal", "--key", "file"]).stdin(s.seal(&plain("db"), &[])).fails().says(&phrase);
    }
    s.write("file", format!("#{SOPS}\nA_unencrypted=x\nsops_mac={SOPS}\n"));
    for flags in [
        &["generic", "--from-env-file", "file"][..],
        &["tls", "--tls-cert", &s.key().cert_file, "--tls-key", "file"],
    ] {
        let create = s.with_cert(&["create", flags[0], "db", "-n", "a"]).args(&flags[1..]);
        create.fails().says("file: this file is encrypted with SOPS");
    }
}
