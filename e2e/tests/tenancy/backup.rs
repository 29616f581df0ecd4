//! `keys export` and `keys import`.

use std::os::unix::fs::PermissionsExt;

use tenantseal_e2e::*;

use crate::team::Team;

#[test]
fn after_a_renewal_kubeseal_opens_old_and_new_files_with_the_export() {
    let s = Scenario::new();
    let team = Team::install(&s, &[]);
    let _controller = team.tenant.start();
    let export = || team.lead.cli(&["keys", "export", "--file", "backup.yaml"]).succeeds();
    let check = || team.lead.cli(&["keys", "import", "--check", "-f", "backup.yaml"]);
    let old = team.seal(&s, &team.dev, "old");
    export();
    let renewed = team.renew();
    let new = team.seal(&s, &team.dev, "new");
    check().fails().prints(&format!("{renewed} missing"));

    export();

    check().succeeds();
    assert_eq!(s.path("backup.yaml").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    for sealed in [old, new] {
        let recover =
            s.tool(Tool::Kubeseal, &["--recovery-unseal", "--recovery-private-key", "backup.yaml"]);
        let opened = recover.stdin(sealed.object.to_string()).succeeds().document();
        assert_eq!(values_of(&opened)["password"], sealed.password.as_bytes());
    }
    team.lead.tool(Tool::Kubectl, &["create", "-n", &team.spare, "-f", "backup.yaml"]).succeeds();
    let secrets = team.lead.list(Kind::SECRET, &team.spare);
    let labels = secrets
        .iter()
        .map(|key| &key["metadata"]["labels"]["sealedsecrets.bitnami.com/sealed-secrets-key"]);
    assert_eq!(labels.collect::<Vec<_>>(), ["active", "active"]);
}

#[test]
fn a_backup_goes_in_before_the_install_and_its_newest_key_seals() {
    let s = Scenario::new();
    let home = s.namespace("system");
    let lead = s.user("admin", &[&home]);
    let (older, newer) = (KeyPair::valid(2021, 2121), KeyPair::valid(2022, 2122));
    let mut withdrawn = KeyPair::valid(2023, 2123).bitnami_secret("kube-system", "c");
    withdrawn["metadata"]["labels"]["sealedsecrets.bitnami.com/sealed-secrets-key"] =
        "compromised".into();
    let items = [
        newer.bitnami_secret("kube-system", "a"),
        older.bitnami_secret("kube-system", "b"),
        withdrawn,
    ];
    let backup = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    let import = || lead.cli(&["keys", "import", "-f", "-"]).stdin(&backup);

    import().fails().says("pass --controller-id or --keyring");
    import().args(&["--controller-id", "red"]).succeeds();

    let red = s.install("red", &home, &[], &[]);
    let _controller = red.start_with(&["--key-renew-period=0"]);
    assert_eq!(red.published(&home)["data"]["cert.pem"], newer.cert_pem);
    let listed = lead.cli(&["keys", "list", "-o", "json"]).succeeds().document();
    let states: Vec<_> = listed.as_array().unwrap().iter().map(|key| &key["state"]).collect();
    assert_eq!(states, ["disabled", "sealing", "opening"]);
    assert_eq!(listed[1]["expiresAt"], "2122-01-01T00:00:00Z");
}

#[test]
fn export_spares_the_terminal_and_a_backup_of_other_keys() {
    let s = Scenario::new();
    let team = Team::install(&s, &[]);
    team.lead.cli(&["keys", "renew", "--key-size", "2048"]).succeeds();

    let export = format!("'{}' keys export", cli_path().display());
    let on_terminal =
        s.program("script", &["--quiet", "--return", "--command", &export, "/dev/null"]);
    let refused = on_terminal.env("KUBECONFIG", &team.lead.kubeconfig).exits(2).prints("--file");
    assert!(!refused.stdout.contains("tls.key"));
    assert_eq!(
        team.lead.cli(&["keys", "export"]).succeeds().document()["items"][0]["type"],
        "kubernetes.io/tls"
    );

    s.write("backup.yaml", &s.key().key_pem);
    team.lead.cli(&["keys", "export", "-f", "backup.yaml"]).fails().says("would be lost");
    assert!(s.read("backup.yaml") == s.key().key_pem);
    team.lead.cli(&["keys", "export", "-f", "backup.yaml", "--force"]).succeeds();
    team.lead.cli(&["keys", "import", "--check", "-f", "backup.yaml"]).succeeds();
}

#[test]
fn a_secret_that_is_no_keyring_and_a_file_that_is_no_backup_are_refused() {
    let s = Scenario::new();
    let team = Team::install(&s, &[]);
    let other =
        team.lead.create(&secret(&team.tenant.home, "other", &[("token", s.marked("token"))]));

    let import = team.lead.cli(&["keys", "import", "--keyring", "other", "-f", &s.key().key_file]);
    import.fails().says("not a tenantseal keyring");
    team.lead.cli(&["keys", "import", "-f", &s.key().cert_file]).fails().says("cert.pem");
    let cut_off = &s.key().key_pem[..1200];
    team.lead.cli(&["keys", "import", "-f", "-"]).stdin(cut_off).fails().says("cut off");

    assert_eq!(team.lead.list(Kind::SECRET, &team.tenant.home), [other]);
}
