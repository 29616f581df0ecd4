//! `tenantseal lint`

use tenantseal_e2e::{KeyPair, Scenario, Tool, Value, documents, json, repository, secret, text};

use crate::support::{create, pin};

const PLAIN: &str =
    "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\nstringData:\n  pw: VALUE\n";

fn pinned() -> Scenario {
    let s = Scenario::new();
    pin(&s, s.key());
    s
}

fn report(s: &Scenario, args: &[&str]) -> Value {
    let output = s.cli(&["lint", "-o", "json"]).args(args).run();
    let report = output.document();
    assert_eq!(output.code, Some((report["findings"] != json!([])).into()), "{output:?}");
    report
}

/// Each finding as `file:line rule`.
fn findings(s: &Scenario, args: &[&str]) -> Vec<String> {
    let report = report(s, args);
    let brief = |f: &Value| format!("{}:{} {}", text(&f["file"]), f["line"], text(&f["rule"]));
    report["findings"].as_array().unwrap().iter().map(brief).collect()
}

/// The file has one finding, on the first line that holds `marker`, and it shows no `VALUE`.
#[track_caller]
fn finds(s: &Scenario, file: &str, rule: &str, marker: &str, phrase: &str) {
    let value = s.marked("value");
    s.write("x.yaml", file.replace("VALUE", &value));
    let line = file.lines().position(|line| line.contains(marker)).unwrap() + 1;
    assert_eq!(findings(s, &["-f", "x.yaml"]), [format!("x.yaml:{line} {rule}")], "{file}");
    let output = s.cli(&["lint", "-f", "x.yaml"]).fails().prints(&format!("x.yaml:{line}: "));
    assert!(!output.prints(phrase).prints(&format!("[{rule}]")).stdout.contains(&value));
    s.cli(&["lint", "-f", "x.yaml", "--skip", rule]).succeeds();
}

#[test]
fn sound_files_pass_and_it_says_what_it_cannot_prove() {
    let s = pinned();
    for scope in ["strict", "namespace-wide", "tenant", "namespaces=a,b-*"] {
        s.write(&format!("all/{}.yaml", s.unique("db")), create(&s, "db", &["--scope", scope]));
    }
    let kubeseal = ["--cert", "red.pem", "--scope", "cluster-wide"];
    let plain = secret("a", "db", &[("pw", "x")]).to_string();
    s.write("all/theirs.json", s.tool(Tool::Kubeseal, &kubeseal).stdin(plain).succeeds().stdout);
    s.cli(&["lint", "-f", "all", "--skip", "controller-id"])
        .succeeds()
        .prints("files: 5; SealedSecrets: 5")
        .says("the key of 1 SealedSecret(s), since they do not name their key")
        .says("only a key shows that a value opens");
    std::fs::remove_file(s.path(".tenantseal.yaml")).unwrap();
    assert!(
        report(&s, &["-f", "all"])["unproven"].to_string().contains("no certificate is pinned")
    );
}

#[test]
fn plaintext() {
    let s = pinned();
    let inside = "kind: Template\nobjects:\n- kind: Secret\n  data:\n    a: ${A}\n    pw: VALUE\n";
    for file in [
        PLAIN,
        &PLAIN.replace("stringData", "data"),
        &PLAIN.replace("Secret", "secret"),
        &PLAIN.replace("Secret", "Secert").replace("stringData", "data"),
        &PLAIN.replace("kind: Secret\n", ""),
        &PLAIN.replace("kind: Secret\n", "").replace("stringData", "data"),
        &PLAIN.replace("v1", "bitnami.com/v1alpha1"),
        &PLAIN.replace("VALUE", "!VALUE"),
        "kind: SecretList\nitems:\n- data:\n    pw: VALUE\n",
        inside,
    ] {
        finds(&s, file, "plaintext", "pw:", "in clear");
    }
    s.write(
        "x.yaml",
        PLAIN.replace("v1", "bitnami.com/v1alpha1").replace("Secret", "SealedSecret"),
    );
    assert_eq!(findings(&s, &["-f", "x.yaml"]), ["x.yaml:6 plaintext", "x.yaml:5 invalid"]);
    let kustomization = "secretGenerator:\n- name: db\n  literals: [pw=VALUE]\n";
    finds(&s, kustomization, "plaintext", "literals", "secretGenerator");
    let waived = "  name: db\n  annotations: {tenantseal.dev/lint-skip: 'moved, plaintext'}\n";
    s.cli(&["lint"]).stdin(PLAIN.replace("  name: db\n", waived)).succeeds();
}

#[test]
fn plaintext_in_patches_generators_and_misspelt_fields() {
    let s = pinned();
    let inline = format!("patches:\n- patch: |-\n    {}", PLAIN.replace('\n', "\n    "));
    finds(&s, &inline, "plaintext", "patch: |", "in clear");
    let step = "{op: add, path: /data/pw, value: VALUE}";
    let targeted = format!("patches:\n- target: {{kind: Secret}}\n  patch: '[{step}]'\n");
    finds(&s, &targeted, "plaintext", "patch: '", "a patch gives a Secret");
    s.cli(&["lint"]).stdin(targeted.replace("Secret", "ConfigMap")).succeeds();
    finds(&s, &format!("- {}", step.replace("data", "stringData")), "plaintext", "op", "a patch");
    finds(&s, &PLAIN.replace("stringData", "strngData"), "plaintext", "pw:", "in clear");
    let generator = "kind: SealedSecretGenerator\nencryptedData:\n  pw: VALUE\n";
    finds(&s, generator, "ciphertext", "pw:", "not a whole ciphertext");
    let partly = PLAIN.replace("VALUE", "u:pass@${HOST}");
    s.cli(&["lint"]).stdin(partly).succeeds().says("around this value's placeholder");
}

#[test]
fn a_leaking_annotation() {
    let s = pinned();
    let with = |annotation: &str| {
        let metadata = format!("    metadata:\n      annotations:\n        {annotation}\n");
        create(&s, "db", &[]).replace("    metadata:\n", &metadata)
    };
    let copy = with(r#"mine: '{"kind": "Secret", "data": {"pw": "VALUE"}}'"#);
    finds(&s, &copy, "leaking-annotation", "mine", "\"mine\" holds a copy");
    let compressed = with("kubecfg.ksonnet.io/last-applied-configuration: VALUE");
    finds(&s, &compressed, "leaking-annotation", "kubecfg", "holds a copy");
    let ranchers = "objectset.rio.cattle.io/applied: H4sIVALUE";
    finds(&s, &with(ranchers), "leaking-annotation", "objectset", "holds a copy");
    finds(&s, &with("mine: H4sIVALUE"), "leaking-annotation", "mine", "is compressed");
    // On the SealedSecret itself, Rancher's copy holds only ciphertext.
    let outer = format!("  annotations:\n    {ranchers}\n");
    s.cli(&["lint"])
        .stdin(create(&s, "db", &[]).replacen("  annotations:\n", &outer, 1))
        .succeeds();
}

#[test]
fn a_sealed_secret_that_will_not_open() {
    let s = pinned();
    let good = create(&s, "db", &[]);
    let ciphertext = text(&documents(&good)[0]["spec"]["encryptedData"]["pw"]).to_owned();
    let edit = |from: &str, to: &str| good.replacen(from, to, 1);
    let template = |data: &str| edit("  template:\n", &format!("  template:\n    data: {data}\n"));
    let note = |line: &str| edit("  annotations:\n", &format!("  annotations:\n    {line}\n"));
    let wide = note("sealedsecrets.bitnami.com/cluster-wide: 'true'");
    for (file, rule, marker, phrase) in [
        (edit(&ciphertext, "VALUE"), "ciphertext", "pw:", "the ciphertext of pw"),
        (edit(&ciphertext, &ciphertext[..200]), "ciphertext", "pw:", "cut off"),
        (edit("name: db", "name: new"), "moved", "name: new", "sealed for the name \"db\""),
        (edit("namespace: a", "namespace: b"), "moved", "namespace: b", "for namespace \"a\""),
        (wide, "moved", "annotations", "sealed with scope strict"),
        (edit("tenantseal.dev/controller-id", "x"), "controller-id", "labels", "no label"),
        (edit("id: red", "id: rde"), "controller-id", "rde", "red is pinned"),
        (template("{u: '{{ .pw '}"), "template", "data: {", "does not parse"),
        (template("{u: '{{ .pw }}{{ .pwd }}'}"), "unknown-item", "data: {", "mean \"pw\"?"),
        (note("tenantseal.dev/omit: old"), "unknown-item", "omit", "\"old\", which is not"),
        (template("{pw: x}"), "shadowed-template", "data: {", "in both"),
        (edit("encryptedData", "encryptedDta"), "invalid", "encryptedDta", "did you mean"),
        (edit("SealedSecret", "Sealedsecret"), "invalid", "kind", "kind must be exactly"),
        (edit("v1alpha1", "v1"), "invalid", "apiVersion", "must be bitnami.com/v1alpha1"),
        (template("{u: {{ .pw }}}"), "invalid", "data: {", "a key must be text"),
    ] {
        finds(&s, &file, rule, marker, phrase);
    }
    let listed = create(&s, "db", &["--scope", "namespaces=a,b"]);
    let moved_to = |to: &str| listed.replacen("namespace: a", &format!("namespace: {to}"), 1);
    finds(&s, &moved_to("c"), "moved", "namespace: c", "sealed for namespaces a,b");
    s.cli(&["lint"]).stdin(moved_to("b").replacen("name: db", "name: new", 1)).succeeds();
    s.cli(&["lint"]).stdin(template("{u: '{{ .absent | default .pw }}'}")).succeeds();
}

#[test]
fn another_key_and_a_certificate_at_its_end() {
    let s = pinned();
    let sealed = create(&s, "db", &[]);
    pin(&s, &s.new_key());
    finds(&s, &sealed, "other-key", "sealed-with", "is pinned: run `tenantseal re-encrypt`");
    s.write("all/a.yaml", "a: b");
    s.write("all/b.yaml", "a: b");
    let day = std::time::Duration::from_secs(24 * 3600);
    for (days, expected) in [(29, 1), (31, 0)] {
        pin(&s, &KeyPair::ending_in(days * day));
        let found = findings(&s, &["-f", "all"]);
        assert_eq!(found.len(), expected, "{found:?}");
        assert!(found.iter().all(|f| f.ends_with(".tenantseal.yaml:3 certificate-expiry")));
    }
    s.write(".tenantseal.yaml", "version: 3");
    assert!(findings(&s, &["-f", "all"]).concat().ends_with(".tenantseal.yaml:1 invalid"));
}

#[test]
fn a_bad_file_hides_no_other() {
    let s = pinned();
    s.write("all/a.yaml", "kind: SealedSecret\nspec: [\n");
    s.write("all/b.yaml", [PLAIN.as_bytes(), b"  old: \xe9\n"].concat());
    std::os::unix::fs::symlink("absent", s.path("all/c.yaml")).unwrap();
    s.write("all/d.yaml", [PLAIN, PLAIN].join("---\n"));
    let mut found = findings(&s, &["-f", "absent.yaml", "all"]);
    found.sort();
    let expected = [
        "absent.yaml:null invalid",
        "all/a.yaml:2 invalid",
        "all/b.yaml:7 invalid",
        "all/c.yaml:null invalid",
        "all/d.yaml:13 plaintext",
        "all/d.yaml:6 plaintext",
    ];
    assert_eq!(found, expected);
    s.cli(&["lint"]).stdin("").fails().prints("the input is empty");
}

#[test]
fn a_file_name_stays_text_in_both_reports() {
    let s = pinned();
    s.write("all/\u{1b}\u{9b}.yaml", PLAIN);
    assert_eq!(findings(&s, &["-f", "all"]), ["all/\u{1b}\u{9b}.yaml:6 plaintext"]);
    s.cli(&["lint", "-f", "all"]).fails().prints(r"all/\u{1b}\u{9b}.yaml:6: ");
}

#[test]
fn files_that_are_not_manifests_are_not_flagged() {
    let s = pinned();
    let sealed = "apiVersion: bitnami.com/v1alpha1\nkind: SealedSecret\nmetadata: {name: db}\n";
    for (file, content) in [
        ("chart/Chart.yaml", "name: app"),
        ("chart/templates/a.yaml", &PLAIN.replace("VALUE", "{{ .Values.pw | quote }}")),
        ("chart/templates/b.yaml", &PLAIN.replace("VALUE", "'{{ .Values.pw }}'")),
        (
            "chart/templates/c.yaml",
            &format!("{sealed}spec: {{encryptedData: {{a: '{{{{ .a }}}}'}}}}"),
        ),
        (
            "kustomization.yaml",
            "secretGenerator: [{name: db, envs: [.env]}]\npatches: [{target: {kind: Secret}}]",
        ),
        ("patch.yaml", &format!("{sealed}spec: {{template: {{data: {{u: '{{{{ .pw }}}}'}}}}}}")),
        ("delete.yaml", &format!("{sealed}$patch: delete")),
        ("operations.yaml", "- {op: remove, path: /spec/x}"),
        ("token.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: t}\ndata: {a: ''}"),
        ("flux.yaml", &PLAIN.replace("VALUE", "${PASSWORD}")),
        ("sops.yaml", &PLAIN.replace("VALUE", "ENC[AES256_GCM,data:eA==,type:str]")),
        ("map.yaml", "apiVersion: v1\nkind: ConfigMap\ndata: {mode: prod}"),
        ("tsconfig.json", "{\n// note\n\"a\": 1}"),
        ("empty.yaml", ""),
    ] {
        s.write(&format!("all/{file}"), content);
    }
    std::os::unix::fs::symlink("absent", s.path("all/result")).unwrap();
    std::os::unix::fs::symlink(".", s.path("all/loop")).unwrap();
    s.cli(&["lint", "-f", "all"]).succeeds().says("a.yaml is a Helm template").says("tsconfig");
    s.write("all/chart/templates/d.yaml", PLAIN.replace("db", "'{{ .Release.Name }}'"));
    assert_eq!(findings(&s, &["-f", "all"]), ["all/chart/templates/d.yaml:6 plaintext"]);
}

#[test]
fn the_hooks_run_it_on_the_files_that_pre_commit_names() {
    let s = pinned();
    s.write("good.yaml", create(&s, "db", &[]));
    s.write("bad one.yaml", PLAIN);
    let hooks = std::fs::read_to_string(repository().join(".pre-commit-hooks.yaml")).unwrap();
    for hook in documents(&hooks)[0].as_array().unwrap() {
        let entry = text(&hook["entry"]).strip_prefix("tenantseal ").unwrap().split(' ');
        let args: Vec<_> = entry.chain(hook["args"].as_array().unwrap().iter().map(text)).collect();
        s.cli(&args).args(&[".tenantseal.yaml", "good.yaml"]).succeeds();
        s.cli(&args).args(&["good.yaml", "bad one.yaml"]).fails().prints("bad one.yaml:6: ");
    }
}

#[test]
fn our_own_manifests_are_clean() {
    let folders = ["crds", "deploy", "examples", "rbac"].map(|folder| repository().join(folder));
    Scenario::new().cli(&["lint", "-f"]).args(&folders).succeeds();
}
