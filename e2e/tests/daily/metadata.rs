//! `label`, and the flags of `create` that save editing by hand

use tenantseal_e2e::*;

use crate::support::*;

#[test]
fn kubeseals_files_gain_the_label_and_nothing_else() {
    let s = &Scenario::new();
    let key = rsa(s);
    let kubeseal = |format| {
        let command = s.tool(Tool::Kubeseal, &["-o", format]).args(&key.to);
        command.stdin(plain("db", "a=x")).succeeds().stdout
    };
    let (yaml, json) = (format!("# ours\n{}", kubeseal("yaml")), kubeseal("json"));
    s.write("all/a.yaml", &yaml);
    s.write("all/b.json", &json);
    key.cli(s, "create generic blue -n a --generate a --controller-id blue -w all/c.yaml")
        .succeeds();
    cli(s, "label all --controller-id red").fails().says("c.yaml").says("--overwrite");
    assert_eq!(s.read("all/a.yaml"), yaml);

    cli(s, "label all --controller-id red --overwrite").succeeds().says("labelled: 3");
    let label = "  labels:\n    tenantseal.dev/controller-id: red\n";
    assert_eq!(s.read("all/a.yaml").replacen(label, "", 1), yaml);
    assert_eq!(key.open(s, "all/b.json"), ["a=x"]);
    cli(s, "lint all").succeeds();
    cli(s, "label all --controller-id red").succeeds().says("labelled: 0");
    let piped = cli(s, "label --controller-id red").stdin(&yaml).succeeds();
    assert_eq!(piped.stdout, s.read("all/a.yaml"));
}

#[test]
fn create_takes_templates_and_metadata_and_refuses_what_would_not_open() {
    let s = &Scenario::new();
    let key = rsa(s);
    let create = |flags: &[&str]| {
        key.cli(s, "create generic db -n a --from-literal pw=secret-1 -w db.yaml").args(flags)
    };
    for (flags, phrase) in [
        (["--template", "url={{ .pw"], "does not parse"),
        (["--template", "url={{ .pwd }}"], "did you mean \"pw\"?"),
        (["--template", "pw=x"], "twice"),
        (["--omit", "pwd"], "did you mean \"pw\"?"),
        (["--label", "team=not valid"], "label \"team\""),
        (["--annotation", "a/b/c=x"], "annotation"),
    ] {
        create(&flags).fails().says(phrase);
    }
    create(&["--label", "team"]).exits(2);
    assert!(!s.path("db.yaml").exists());
    create(&["--template", "url=u:secret-1"]).succeeds().says("has the value of \"pw\" in it");
    std::fs::remove_file(s.path("db.yaml")).unwrap();

    let template = ["--template", "url=u: {{ .pw }}, a=b\n# yes", "--omit", "pw"];
    create(&template)
        .args(&["--label", "on=true", "--annotation", "example.com/n=a: b,c"])
        .succeeds();
    let opened = s.cli(&["unseal", "-f", "db.yaml", "--key", &key.file]).succeeds().document();
    assert_eq!(key.open(s, "db.yaml"), ["url=u: secret-1, a=b\n# yes"]);
    assert_eq!(opened["metadata"]["labels"], json!({"on": "true"}));
    assert_eq!(opened["metadata"]["annotations"], json!({"example.com/n": "a: b,c"}));
}
