//! `re-encrypt --in`, and `lint` on ciphertext outside a SealedSecret

use tenantseal_e2e::*;

use crate::support::*;

const TEMPLATE: &str = r#"apiVersion: bitnami.com/v1alpha1
kind: SealedSecret
metadata: {name: db, namespace: a}
spec:
  encryptedData:
    one: {{ .Values.one | quote }}
    two: {{ .Values.two | quote }}
"#;

fn fold(value: &str) -> String {
    let lines = value.as_bytes().chunks(70).map(|line| str::from_utf8(line).unwrap());
    Vec::from_iter(lines).join("\r\n  ")
}

/// A chart with one value folded in `values.yaml`, and one in a file of its own.
fn chart(s: &Scenario, key: &Key) {
    let sealed = key.cli(s, "seal").stdin(plain("db", "one=1 two=2")).succeeds().document();
    let value = |item| text(&sealed["spec"]["encryptedData"][item]);
    s.write("chart/Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    s.write("chart/templates/db.yaml", TEMPLATE);
    s.write(
        "chart/values.yaml",
        format!("# ours\r\none: >-\r\n  {}\r\nx: 1\r\n", fold(value("one"))),
    );
    s.write("prod.txt", format!("two: '{}' # note", value("two")));
}

fn render(s: &Scenario) -> String {
    let rendered = s.tool(Tool::Helm, &["template", "chart", "-f", "prod.txt"]).succeeds().stdout;
    s.write("rendered.yaml", &rendered);
    rendered
}

#[test]
fn helm_values_move_to_another_key_where_they_stand() {
    for (old_key, new_key) in
        [(rsa, rsa), (rsa, age), (age, age), (age, rsa)] as [(NewKey, NewKey); 4]
    {
        let s = &Scenario::new();
        let (old, new) = (old_key(s), new_key(s));
        chart(s, &old);
        let state = || ["chart/values.yaml", "prod.txt"].map(|file| s.read(file));
        let before = state();
        let re_encrypt = |files: &str| {
            let command =
                new.cli(s, &format!("re-encrypt -f - --in {files} --envelope {}", new.envelope));
            command.args(&["--key", &old.file, &new.file]).stdin(render(s))
        };
        re_encrypt("chart").fails().says("item \"two\"").says("no file was changed");
        re_encrypt("chart prod.txt absent.yaml").fails().says("absent.yaml");
        assert_eq!(state(), before);

        let stranger = old.cli(s, "seal").stdin(plain("other", "a=x")).succeeds().document();
        s.write("chart/staging.yaml", format!("\none: {}", stranger["spec"]["encryptedData"]["a"]));
        let output = re_encrypt("chart prod.txt").succeeds().says("staging.yaml:2: no rendered");
        assert_eq!(output.stdout, "");
        let rendered = documents(&render(s)).remove(0);
        assert_eq!(new.open(s, "rendered.yaml"), ["one=1 two=2"]);
        let value = |item| text(&rendered["spec"]["encryptedData"][item]).replace(' ', "");
        let expected = [
            format!("# ours\r\none: >-\r\n  {}\r\nx: 1\r\n", fold(&value("one"))),
            format!("two: '{}' # note", value("two")),
        ];
        assert_eq!(state(), expected);
        re_encrypt("chart prod.txt").succeeds();
        assert_eq!(state(), expected);
        cli(s, "lint chart").succeeds().says("values.yaml:2").says("lint what is rendered");
    }
}

#[test]
fn a_base_that_an_overlay_places_gets_the_new_hint_too() {
    let s = &Scenario::new();
    let (old, new) = (rsa(s), rsa(s));
    let sealed = old.cli(s, "seal --controller-id red").stdin(plain("db", "a=x")).succeeds().stdout;
    s.write(
        "base/db.yaml",
        sealed
            .lines()
            .filter(|it| !it.contains("namespace:"))
            .fold(String::new(), |all, it| all + it + "\n"),
    );
    s.write("base/kustomization.yaml", "{namespace: a, resources: [db.yaml]}");
    let build = || s.tool(Tool::Kustomize, &["build", "base"]).succeeds().stdout;
    let before = s.read("base/db.yaml");
    new.cli(s, "re-encrypt -f - --in base").args(&["--key", &old.file]).stdin(build()).succeeds();
    assert_eq!(changed_lines(&before, &s.read("base/db.yaml")), [HINT, "a"]);
    new.cli(s, "cert --pin --controller-id red").succeeds();
    cli(s, "lint").stdin(build()).succeeds();
}

#[test]
fn a_rendered_file_in_the_folder_neither_chooses_the_pin_nor_hides_a_missing_file() {
    let s = &Scenario::new();
    let (old, dev, prod) = (rsa(s), rsa(s), rsa(s));
    let sealed = old.cli(s, "seal --controller-id red").stdin(plain("db", "a=x")).succeeds().stdout;
    s.write("a-rendered.yaml", &sealed);
    s.write("prod/db.yaml", &sealed);
    dev.cli(s, "cert --pin --controller-id red").succeeds();
    prod.cli(s, "cert --pin --controller-id red --path prod").succeeds();
    let re_encrypt =
        || cli(s, "re-encrypt -f a-rendered.yaml --in . --key").args(&[&old.file, &prod.file]);
    assert!(!re_encrypt().succeeds().stderr.contains("no other --in file"));
    assert_eq!(prod.open(s, "prod/db.yaml"), ["a=x"]);

    std::fs::remove_file(s.path("prod/db.yaml")).unwrap();
    re_encrypt().succeeds().says("no other --in file");
}
