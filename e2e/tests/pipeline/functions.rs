//! `tenantseal krm` under the real kustomize.

use tenantseal_e2e::{Output, Scenario, Tool, Value, json, name_of, text, values_of};

use crate::support::{ID, build, copy, create, only, pin, search_path};

const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {volumes: [{name: v, secret: {secretName: db, defaultMode: 0644}}]}\n";
const GENERATED: &str = "secretGenerator: [{name: db, literals: [pw=0123]}]\n";
const HASH: &str = "{apiVersion: builtin, kind: HashTransformer, metadata: {name: hash}}";

fn function(kind: &str, name: &str, fields: &str) -> String {
    let exec = "{config.kubernetes.io/function: 'exec: {path: tenantseal, args: [krm]}'}";
    let metadata = format!("metadata: {{name: {name}, annotations: {exec}}}");
    format!("apiVersion: tenantseal.dev/v1alpha1\nkind: {kind}\n{metadata}\n{fields}\n")
}

fn transformer(s: &Scenario, fields: &str, kustomization: &str) {
    pin(s, s.key());
    s.write("app/pod.yaml", POD);
    s.write("app/hash.yaml", HASH);
    s.write("app/seal.yaml", function("SealedSecretTransformer", "seal", fields));
    s.write("app/kustomization.yaml", kustomization);
}

fn generator(s: &Scenario, fields: &str) {
    s.write("app/pod.yaml", POD);
    s.write("app/db.yaml", function("SealedSecretGenerator", "db", fields));
    s.write("app/kustomization.yaml", "namespace: a\nresources: [pod.yaml]\ngenerators: [db.yaml]");
}

fn raw(s: &Scenario, value: &str, scope: &str) -> String {
    pin(s, s.key());
    let flags = ["--raw", "-n", "a", "--name", "db", "--scope", scope];
    s.cli(&flags).stdin(value).succeeds().stdout
}

/// The Secret of a build, once it is seen that kubeseal opens it and that the pod names it.
#[track_caller]
fn opened(s: &Scenario, built: &Output) -> Value {
    let objects = built.documents();
    let sealed = only(&objects, "SealedSecret");
    assert!(objects.iter().all(|object| object["kind"] != "Secret"), "{built:?}");
    assert!(!built.stdout.contains("config.kubernetes.io"), "{built:?}");
    assert_eq!(sealed["metadata"]["labels"][ID], "red");
    let volume = &only(&objects, "Pod")["spec"]["volumes"][0]["secret"];
    assert_eq!(*volume, json!({"secretName": name_of(sealed), "defaultMode": 0o644}));
    s.cli(&["lint"]).stdin(&built.stdout).succeeds();
    let flags = ["--recovery-unseal", "--recovery-private-key", &s.key().key_file];
    s.tool(Tool::Kubeseal, &flags).stdin(sealed.to_string()).succeeds().document()
}

#[test]
fn the_transformer_seals_under_the_final_name() {
    let s = Scenario::new();
    let head = format!("namespace: a\nnamePrefix: x-\nresources: [pod.yaml]\n{GENERATED}");
    transformer(&s, "", &head);
    let plain = build(&s, "app").succeeds().documents();
    let no_suffix = "generatorOptions: {disableNameSuffixHash: true}\ntransformers: [seal.yaml]";
    for (rest, name) in [
        ("transformers: [hash.yaml, seal.yaml]", name_of(only(&plain, "Secret"))),
        (no_suffix, "x-db"),
    ] {
        transformer(&s, "", &format!("{head}{rest}"));
        let secret = opened(&s, &build(&s, "app").succeeds());
        assert_eq!((name_of(&secret), &values_of(&secret)["pw"][..]), (name, &b"0123"[..]));
    }
}

#[test]
fn in_a_wider_scope_the_suffix_hides_the_plaintext_and_an_overlay_may_rename() {
    let s = Scenario::new();
    transformer(&s, "scope: tenant", &format!("{GENERATED}transformers: [seal.yaml]"));
    s.write("prod/pod.yaml", POD);
    s.write(
        "prod/kustomization.yaml",
        "namespace: b\nnameSuffix: -x\nresources: [../app, pod.yaml]",
    );
    let [one, two] = [(); 2].map(|()| opened(&s, &build(&s, "prod").succeeds()));
    assert!(name_of(&one).starts_with("db-") && name_of(&one) != name_of(&two));
}

#[test]
fn the_transformer_leaves_other_objects_as_kustomize_would() {
    let s = Scenario::new();
    let data =
        "data: {a: yes, b: '0123', c: 'on', d: \"x\\n y \\n\", e: '', 1e3: é, f: '1_0', g: 1:30}";
    let custom = "spec: {a: 1.50, b: 12345678901234567, c: null, d: [], e: {}, f: off, g: 1e3}";
    s.write(
        "app/map.yaml",
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c}}\n{}",
            data.replace("1e3", "'1e3'")
        ),
    );
    s.write(
        "app/custom.yaml",
        format!("apiVersion: x.example/v1\nkind: X\nmetadata: {{name: c}}\n{custom}"),
    );
    let built = ["", "transformers: [seal.yaml]"].map(|rest| {
        transformer(&s, "", &format!("resources: [pod.yaml, map.yaml, custom.yaml]\n{rest}"));
        build(&s, "app").succeeds().stdout
    });
    assert_eq!(built[0], built[1]);
}

#[test]
fn a_transformed_build_that_would_not_open_fails_and_says_why() {
    let s = Scenario::new();
    pin(&s, s.key());
    let value = s.marked("value");
    let secret = |items| format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\n{items}");
    s.write("app/sealed.yaml", create(&s, "db", &[]));
    s.write("app/text.yaml", secret(format!("stringData: {{pw: {value}}}")));
    s.write("app/number.yaml", secret("stringData: {pin: 0123}".into()));
    let half = secret(format!("stringData: {{pw: {value}}}")).replace("v1", "bitnami.com/v1alpha1");
    s.write("app/half.yaml", &half);
    s.write("app/renamed.yaml", half.replace("Secret", "SealedSecret"));
    let copy = format!("    metadata:\n      annotations: {{kapp.k14s.io/original: {value}}}\n");
    s.write("app/copy.yaml", create(&s, "db", &[]).replace("    metadata:\n", &copy));
    for (fields, kustomization, cause) in [
        ("", "resources: [half.yaml]".into(), "stringData would stay in clear"),
        ("", "resources: [renamed.yaml]".into(), "unknown field \"stringData\""),
        ("", "resources: [copy.yaml]".into(), "holds a copy of a Secret"),
        ("", format!("namespace: a\n{GENERATED}"), "will add a suffix to this name after sealing"),
        ("", "namePrefix: x-\nresources: [sealed.yaml]".into(), "sealed for the name \"db\""),
        ("", "namespace: b\nresources: [sealed.yaml]".into(), "sealed for namespace \"a\""),
        ("", "resources: [text.yaml]".into(), "Secret db: scope strict binds"),
        ("", "namespace: a\nresources: [number.yaml]".into(), "\"pin\" as a number"),
        ("scop: tenant", "resources: [text.yaml]".into(), "did you mean \"scope\"?"),
        ("controllerId: blue", "namespace: a\nresources: [text.yaml]".into(), "no certificate"),
    ] {
        transformer(&s, fields, &format!("{kustomization}\ntransformers: [seal.yaml]"));
        let failed = build(&s, "app").fails().says(cause);
        assert!(failed.stdout.is_empty() && !failed.stderr.contains(&value), "{failed:?}");
    }
}

#[test]
fn lint_catches_a_build_in_which_kustomize_skipped_the_function() {
    let s = Scenario::new();
    transformer(&s, "scope: tenant", &format!("{GENERATED}transformers: [seal.yaml]"));
    let built = s.tool(Tool::Kustomize, &["build", "--enable-alpha-plugins", "app"]).succeeds();
    s.cli(&["lint"]).stdin(built.stdout).fails().prints("[plaintext]");
}

#[test]
fn the_guard_fails_a_build_in_which_kustomize_skips_the_function() {
    let s = Scenario::new();
    pin(&s, s.key());
    copy(&s, "examples", &str::to_owned);
    let (folder, password) = ("examples/transformer", s.marked("password"));
    s.write(&format!("{folder}/password.txt"), &password);
    for (tool, command) in [(Tool::Kustomize, "build"), (Tool::Kubectl, "kustomize")] {
        let skipping = s.tool(tool, &[command, "--enable-alpha-plugins", folder]);
        let output = skipping.env("PATH", search_path()).fails().says("NOT-SEALED");
        s.examine("a refused build", output.stderr);
        assert_eq!(output.stdout, "");
    }
    // The example passes no argument, as Kustomize before 5.7 cannot.
    assert!(!s.read(&format!("{folder}/seal.yaml")).contains("krm"));
    only(&build(&s, folder).succeeds().documents(), "SealedSecret");

    assert!(!s.cli(&["lint", folder]).succeeds().stderr.contains("no guard"));
    transformer(&s, "", "transformers: [seal.yaml]");
    s.cli(&["lint", "app"]).succeeds().says("no guard follows");
}

#[test]
fn the_generated_name_changes_with_the_ciphertext_and_only_then() {
    let s = Scenario::new();
    let generate = |ciphertext: &str, label: &str| {
        let template =
            format!("{{metadata: {{labels: {{v: '{label}'}}}}, data: {{u: '<{{{{ .pw }}}}>'}}}}");
        generator(&s, &format!("scope: namespace-wide\nfiles: [pw]\ntemplate: {template}"));
        s.write("app/pw", ciphertext);
        opened(&s, &build(&s, "app").succeeds())
    };
    let ciphertext = raw(&s, "one", "namespace-wide");
    let first = generate(&ciphertext, "1");
    assert_eq!(values_of(&first)["u"], b"<one>");
    assert_eq!(name_of(&first).strip_prefix("db-").map(str::len), Some(10));
    let relabelled = generate(&format!("\u{feff}{ciphertext}\r\n"), "2");
    assert_eq!(text(&relabelled["metadata"]["labels"]["v"]), "2");
    assert_eq!(name_of(&relabelled), name_of(&first));
    assert_ne!(name_of(&generate(&raw(&s, "one", "namespace-wide"), "1")), name_of(&first));
}

#[test]
fn a_strict_value_is_generated_only_without_a_suffix() {
    let s = Scenario::new();
    let fields = format!("encryptedData: {{pw: {}}}\n", raw(&s, "one", "strict"));
    generator(&s, &fields);
    build(&s, "app").fails().says("with a suffix it would not open");
    generator(&s, &format!("{fields}disableNameSuffixHash: true"));
    assert_eq!(name_of(&opened(&s, &build(&s, "app").succeeds())), "db");
}

#[test]
fn lint_finds_what_an_overlay_does_after_the_generator() {
    let s = Scenario::new();
    let lint = |overlay: &str| {
        s.write("prod/kustomization.yaml", format!("resources: [../app]\n{overlay}"));
        s.cli(&["lint"]).stdin(build(&s, "prod").succeeds().stdout)
    };
    let [one, two] = ["one", "two"].map(|value| raw(&s, value, "tenant"));
    generator(&s, &format!("scope: tenant\nencryptedData: {{pw: {one}}}"));
    lint("nameSuffix: -x").succeeds();
    let step = json!({"op": "replace", "path": "/spec/encryptedData/pw", "value": two});
    let patch = format!("patches: [{{target: {{kind: SealedSecret}}, patch: '[{step}]'}}]");
    lint(&patch).fails().prints("[stale-suffix]");

    let strict = raw(&s, "one", "strict");
    generator(&s, &format!("disableNameSuffixHash: true\nencryptedData: {{pw: {strict}}}"));
    lint("").succeeds();
    lint("nameSuffix: -x").fails().prints("[moved]");
}

#[test]
fn items_that_an_overlay_would_merge_are_not_lost_in_silence() {
    let s = Scenario::new();
    generator(&s, &format!("scope: tenant\nencryptedData: {{pw: {}}}", raw(&s, "one", "tenant")));
    let merge = "secretGenerator: [{name: db, namespace: a, behavior: merge, literals: [a=b]}]";
    s.write("prod/kustomization.yaml", format!("resources: [../app]\n{merge}"));
    build(&s, "prod").fails().says("cannot merge");
}

#[test]
fn a_generator_with_bad_input_fails_and_shows_no_value() {
    let s = Scenario::new();
    let value = s.marked("value");
    s.write("app/clear", &value);
    s.write("app/pw", raw(&s, "one", "tenant"));
    for (fields, cause) in [
        ("files: [pw=clear]", "the ciphertext of pw"),
        ("files: [pw, pw=pw]", "given twice"),
        ("files: [absent]", "absent: cannot read"),
        ("literals: [a=b]", "unknown field \"literals\""),
        ("files: [pw]\ntemplate: {data: {u: '{{ .pw'}}", "the template of \"u\""),
        ("", "no encryptedData"),
    ] {
        generator(&s, &format!("scope: tenant\n{fields}"));
        assert!(!build(&s, "app").fails().says(cause).stderr.contains(&value));
    }
    s.cli(&["krm"]).stdin(POD).fails().says("use `tenantseal seal`");
}
