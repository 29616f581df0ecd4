//! `--merge-into`

use tenantseal_e2e::{Cmd, Scenario, documents, json};

use crate::support::{HEAD, Offline, changed_keys, items, plain};

fn merge(s: &Scenario, secret: &str) -> Cmd {
    s.with_cert(&["--merge-into", "db.yaml"]).stdin(secret)
}

#[test]
fn only_the_changed_items_differ() {
    let s = Scenario::new();
    let sealed = s.kubeseal(&format!("{HEAD}stringData: {{a: x, b: x}}"), &["-o", "yaml"]).stdout;
    let before = format!("# ours\n{}", sealed.replace("    b:", "    # rotates monthly\n    b:"));
    s.write("db.yaml", &before);
    merge(&s, &format!("{HEAD}stringData: {{b: new, c: more}}")).succeeds();
    let after = s.read("db.yaml");
    assert_eq!(changed_keys(&before, &after), (vec!["b".into(), "c".into()], vec!["b".into()]));
    assert_eq!(s.open(&documents(&after)[0]), items(&[("a", "x"), ("b", "new"), ("c", "more")]));
}

#[test]
fn the_document_with_that_name_is_edited() {
    let s = Scenario::new();
    let first = s.seal(&plain("other"), &[]);
    s.write("db.yaml", format!("{first}---\n{}", s.seal(&plain("db"), &[])));
    merge(&s, &format!("{HEAD}stringData: {{pw: new}}")).succeeds();
    let after = s.read("db.yaml");
    assert!(after.starts_with(&first));
    assert_eq!(s.open(&documents(&after)[1]), items(&[("pw", "new")]));
    merge(&s, &plain("absent")).fails().says("it holds a/other, a/db");
    assert_eq!(s.read("db.yaml"), after);
}

#[test]
fn name_namespace_and_scope_come_from_the_file() {
    let s = Scenario::new();
    for scope in ["strict", "namespace-wide", "cluster-wide"] {
        s.write("db.yaml", s.kubeseal(&plain("db"), &["--scope", scope]).stdout);
        let stranger = "apiVersion: v1\nkind: Secret\nmetadata: {name: any}\nstringData: {more: z}";
        merge(&s, stranger).succeeds().says("sealing for a/db");
        assert_eq!(s.open(&documents(&s.read("db.yaml"))[0]), items(&[("more", "z"), ("pw", "x")]));
    }
    merge(&s, &plain("db")).args(&["--scope", "strict"]).fails().says("but --scope says strict");
    merge(&s, &plain("db")).args(&["-n", "b"]).fails().says("--namespace says");
}

#[test]
fn a_first_label_and_annotation_are_added() {
    let s = Scenario::new();
    for format in ["json", "yaml"] {
        s.write("db.yaml", s.kubeseal(&plain("db"), &["-o", format]).stdout);
        merge(
            &s,
            &format!("{HEAD}  labels: {{v: 1.10}}\n  annotations: {{n: y}}\nstringData: {{a: b}}"),
        )
        .succeeds();
        let secret = s.recover(s.key(), &s.kubectl_reads(&s.read("db.yaml"))[0]);
        assert_eq!(secret["metadata"]["labels"], json!({"v": "1.10"}));
        assert_eq!(secret["metadata"]["annotations"], json!({"n": "y"}));
    }
}

#[test]
fn among_several_objects_the_namespace_must_agree() {
    let s = Scenario::new();
    let in_prod = |name| plain(name).replace("namespace: a", "namespace: prod");
    let before = s.seal(&[plain("db"), in_prod("other")].join("---\n"), &[]);
    s.write("db.yaml", &before);
    merge(&s, &in_prod("db")).fails().says("it holds a/db, prod/other");
    assert_eq!(s.read("db.yaml"), before);

    s.write("db.yaml", s.seal(&[plain("db"), in_prod("db")].join("---\n"), &[]));
    for (metadata, item) in [("{name: db}", "one"), ("{name: db, namespace: a}", "two")] {
        let secret = format!("kind: Secret\nmetadata: {metadata}\nstringData: {{{item}: z}}");
        merge(&s, &secret).env("SEALED_SECRETS_NAMESPACE", "prod").succeeds();
    }
    let opened: Vec<_> = documents(&s.read("db.yaml")).iter().map(|one| s.open(one)).collect();
    assert_eq!(opened, [items(&[("pw", "x"), ("two", "z")]), items(&[("pw", "x"), ("one", "z")])]);
}

#[test]
fn a_placeholder_that_the_scope_does_not_bind_is_sealed_with_a_warning_and_merged_into() {
    let s = Scenario::new();
    let seal = |scope| s.with_cert(&["-oyaml", "--scope", scope]).stdin(plain("${NAME}"));
    seal("strict").fails().says("is not a valid name");
    s.write("db.yaml", seal("namespace-wide").succeeds().says("warning: \"${NAME}\"").stdout);
    merge(&s, &format!("{HEAD}stringData: {{more: z}}")).succeeds();
    let filled = s.read("db.yaml").replace("${NAME}", "db");
    assert_eq!(s.open(&documents(&filled)[0]), items(&[("more", "z"), ("pw", "x")]));
}
