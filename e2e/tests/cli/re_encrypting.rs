//! `re-encrypt` and `--re-encrypt`

use tenantseal_e2e::{Scenario, documents, json, text, values_of};

use crate::mock::Mock;
use crate::support::{HINT, Offline, changed_keys, items, plain};

/// With a label, a comment and a template.
fn dressed(s: &Scenario) -> String {
    let sealed = s.seal(&plain("db"), &[]).replace(
        "  name: db\n  namespace: a\nspec",
        "  labels: {team: red}\n  name: db\n  namespace: a\nspec",
    );
    format!("# ours\n{sealed}    data:\n      url: 'u:{{{{ .pw }}}}'\n")
}

#[test]
fn only_old_ciphertext_and_the_hint_change() {
    let s = Scenario::new();
    let newer = s.new_key();
    s.write("all/db.yaml", dressed(&s));
    s.cli(&["set", "all/db.yaml", "fresh", "--cert", &newer.cert_file]).stdin("z").succeeds();
    s.write("all/chart/deployment.yaml", "{{- if broken");
    let before = s.read("all/db.yaml");
    s.re_encrypt_all(&newer).succeeds().says("files re-encrypted: 1");
    let after = s.read("all/db.yaml");
    let changed = vec![HINT.to_owned(), "pw".to_owned()];
    assert_eq!(changed_keys(&before, &after), (changed.clone(), changed));
    let opened = values_of(&s.recover(&newer, &documents(&after)[0]));
    assert_eq!(opened, items(&[("fresh", "z"), ("pw", "x"), ("url", "u:x")]));
    s.re_encrypt_all(&newer).succeeds().says("already current: 1");
    assert_eq!(s.read("all/db.yaml"), after);
}

#[test]
fn a_hint_that_names_the_newest_key_is_not_believed() {
    let s = Scenario::new();
    let newer = s.new_key();
    let current =
        s.cli(&["seal", "--cert", &newer.cert_file]).stdin(plain("db")).succeeds().document();
    let mut stale = documents(&s.seal(&plain("db"), &[])).remove(0);
    stale["metadata"] = current["metadata"].clone();
    s.write("all/db.json", stale.to_string());
    s.re_encrypt_all(&newer).succeeds();
    let renewed = documents(&s.read("all/db.json")).remove(0);
    assert_eq!(values_of(&s.recover(&newer, &renewed)), items(&[("pw", "x")]));
}

#[test]
fn one_object_that_does_not_open_leaves_every_file_as_it_was() {
    let s = Scenario::new();
    let good = dressed(&s);
    s.write("all/a.yaml", &good);
    s.write("all/b.yaml", good.replace("name: db", "name: renamed"));
    s.re_encrypt_all(&s.new_key()).fails().says("b.yaml").says("no key could decrypt");
    assert_eq!(s.read("all/a.yaml"), good);
}

#[test]
fn of_bitnamis_reply_only_the_ciphertext_is_taken() {
    let s = Scenario::new();
    let cluster = Mock::bitnami(|route, _| {
        assert_eq!(route, "rotate");
        let flattened = json!({"encryptedData": {"pw": "bmV3", "url": "ZmxhdA=="}});
        (200, json!({"metadata": {"name": "db", "namespace": "a"}, "spec": flattened}).to_string())
    });
    let before = dressed(&s);
    let mut expected = documents(&before).remove(0);
    let old = text(&expected["spec"]["encryptedData"]["pw"]).to_owned();
    expected["spec"]["encryptedData"]["pw"] = json!("bmV3");
    expected["metadata"]["annotations"] = json!({});
    let run = |args: &[&str]| s.cli(args).args(&["--kubeconfig", &cluster.kubeconfig(&s)]);

    let printed = run(&["--re-encrypt"]).stdin(&before).succeeds();
    assert!(printed.stdout.starts_with('{'));
    assert_eq!(printed.document(), expected);
    assert_eq!(cluster.requests()[1].body["spec"]["encryptedData"]["pw"], old);
    for args in
        [&["--re-encrypt"][..], &["re-encrypt", "--controller-name", "sealed-secrets-controller"]]
    {
        s.write("db.yaml", &before);
        run(args).args(&["-f", "db.yaml"]).succeeds();
        assert!(s.read("db.yaml").starts_with("# ours\n"));
        assert_eq!(documents(&s.read("db.yaml")), [expected.clone()]);
    }
}

#[test]
fn ciphertext_that_is_passed_over_is_named_and_stops_nothing() {
    let s = Scenario::new();
    let sealed = s.seal(&plain("db"), &[]);
    let value = text(&documents(&sealed)[0]["spec"]["encryptedData"]["pw"]).to_owned();
    let head = "apiVersion: bitnami.com/v1alpha1\nkind: SealedSecret\n";
    s.write("all/db.yaml", &sealed);
    s.write("all/label.yaml", format!("{head}metadata: {{name: db, labels: {{a: b}}}}"));
    s.write("all/chart/Chart.yaml", "name: app");
    s.write("all/chart/templates/literal.yaml", &sealed);
    let elsewhere = [
        ("values.yaml", format!("db:\n  password: {value}")),
        ("release.yaml", format!("kind: HelmRelease\nextraObjects: [{}]", documents(&sealed)[0])),
        ("kustomization.yaml", format!("patches:\n- patch: '[{{op: add, value: {value}}}]'")),
        ("chart/templates/a.yaml", format!("{{{{- if .on }}}}\npw: {value}\n{head}")),
    ];
    for (file, content) in &elsewhere {
        s.write(&format!("all/{file}"), content);
    }
    let output = s.re_encrypt_all(&s.new_key()).succeeds().says("files re-encrypted: 2");
    let output = output.says("label.yaml:1 (document 1): this SealedSecret is taken for a");
    assert_eq!(output.stderr.matches("passed over").count(), elsewhere.len() + 1, "{output:?}");
    for (file, content) in elsewhere {
        assert!(output.stderr.contains(&format!("warning: all/{file}:2")), "{output:?}");
        assert_eq!(s.read(&format!("all/{file}")), content);
    }
}
