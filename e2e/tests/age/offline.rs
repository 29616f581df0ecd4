//! The commands, with no cluster, beside the real `age`.

use tenantseal_e2e::tools::released;
use tenantseal_e2e::*;

use crate::support::*;

fn pin(s: &Scenario, keys: &[&AgeKey]) {
    for key in keys {
        s.cli(&["cert", "--pin", "--controller-id=red", "--recipient", &key.recipient_file])
            .succeeds();
    }
}

fn db(s: &Scenario) -> (Value, String) {
    let password = s.marked("password");
    (secret("dev", "db", &[("password", password.as_str()), ("user", "app")]), password)
}

/// The rules that `lint` finds broken, and its messages.
fn lint(s: &Scenario, sealed: &Value) -> (Vec<String>, String) {
    s.write("all/db.json", sealed.to_string());
    let report = s.cli(&["lint", "all", "-o", "json"]).run().document();
    let findings = report["findings"].as_array().unwrap();
    let field = |name| findings.iter().map(move |finding| text(&finding[name]).to_owned());
    (field("rule").collect(), field("message").collect())
}

#[test]
fn the_real_age_opens_what_each_command_seals_for_each_recipient() {
    let s = Scenario::new();
    let [a, b] = ["a", "b"].map(|name| AgeKey::generate(&s, name));
    let to_both =
        ["--recipient", &a.recipient, "--recipient", &b.recipient_file, "--controller-id=red"];
    let run = |args: &[&str], input: &[u8]| s.cli(args).args(&to_both).stdin(input).succeeds();
    let long: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(70_000).collect();
    let plain = secret("dev", "db", &[("long", &long[..]), ("empty", b"")]).to_string();

    run(&["seal", "-w", "db.yaml"], plain.as_bytes()).says(&a.fingerprint).says(&b.fingerprint);
    run(&["set", "db.yaml", "set"], b"by set");
    let more = secret("dev", "db", &[("merged", "by merge")]).to_string();
    run(&["--merge-into", "db.yaml"], more.as_bytes());
    let mut sealed = read_object(&s, "db.yaml");
    let raw = ["--raw", "-n", "dev", "--name", "db"];
    s.cli(&raw).args(&to_both).stdin("x").exits(2).says("pass --item");
    sealed["spec"]["encryptedData"]["raw"] =
        run(&[&raw[..], &["--item=raw"]].concat(), b"by raw").stdout.into();
    s.write("value", "from a file");
    sealed["spec"]["encryptedData"]["file"] =
        run(&[&raw[..], &["--from-file=file=value"]].concat(), b"").stdout.into();
    let created = run(&["create", "generic", "db", "-n", "dev", "--from-file=made=value"], b"");
    sealed["spec"]["encryptedData"]["made"] =
        created.document()["spec"]["encryptedData"]["made"].clone();
    let function = json!({"kind": "ResourceList", "items": [secret("dev", "db", &[("krm", "by krm")])],
        "functionConfig": {"apiVersion": "tenantseal.dev/v1alpha1", "kind": "SealedSecretTransformer",
            "envelope": "age", "recipients": ["a.txt", b.recipient]}});
    let built = s.cli(&["krm"]).stdin(function.to_string()).succeeds().document();
    sealed["spec"]["encryptedData"]["krm"] =
        built["items"][0]["spec"]["encryptedData"]["krm"].clone();

    let expected: [(&str, &[u8]); 8] = [
        ("long", &long),
        ("empty", b""),
        ("set", b"by set"),
        ("merged", b"by merge"),
        ("raw", b"by raw"),
        ("file", b"from a file"),
        ("made", b"from a file"),
        ("krm", b"by krm"),
    ];
    for key in [&a, &b] {
        let opened = s.cli(&["unseal", "--key", &key.identity_file]).stdin(sealed.to_string());
        let opened = values_of(&opened.succeeds().document());
        for (item, value) in expected {
            assert!(key.open(&s, &sealed, item) == value && opened[item] == value, "{item}");
        }
    }
    // No output takes the place of a private key, and no message repeats one.
    s.cli(&["seal", "-w", &a.identity_file])
        .args(&to_both)
        .stdin(&plain)
        .fails()
        .says("private key");
    for private in [a.identity.lines().last().unwrap(), &a.identity_file] {
        let refused = s.cli(&["seal", "--recipient", private]).stdin(&plain).run();
        assert!(refused.says("this is a private key").code != Some(0));
    }
    let private = a.identity.lines().last().unwrap();
    let refused = s.cli(&["unseal", "--key", private, "-f", "db.yaml"]).fails();
    assert!(!refused.says("a private key in place of a file").stderr.contains(private));
    // The backup of a keyring with no RSA key has none of Bitnami's marks.
    let item = format!("age-{}.key", "0".repeat(64));
    let backup = secret("dev", "keys", &[(item.as_str(), private)]).to_string();
    s.write("backup.json", &backup);
    let in_place = s.cli(&["seal", "-f", "backup.json", "-w", "backup.json"]).args(&to_both);
    in_place.fails().says(&format!("private key {} would be lost", a.fingerprint));
    assert!(s.read("backup.json") == backup);
}

#[test]
fn sealing_over_age_values_keeps_the_envelope_and_names_the_keys_that_it_leaves_out() {
    let s = Scenario::new();
    let [_, b] = ["a", "b"].map(|name| AgeKey::generate(&s, name));
    let seal = |namespace: &str, flags: &[&str]| {
        let plain = secret(namespace, "db", &[("password", "x")]).to_string();
        s.cli(&["seal", "--controller-id=red", "-w", "db.yaml"]).args(flags).stdin(plain)
    };
    let (to_a, to_both) = (["--recipient=a.txt"], ["--recipient=a.txt", "--recipient=b.txt"]);
    let cert = ["--cert", &s.key().cert_file];
    let left_out = format!("{} opens the present values, but no new one", b.fingerprint);

    seal("dev", &to_both).succeeds();
    assert!(!seal("dev", &to_both).succeeds().stderr.contains("no new one"));
    seal("dev", &cert).fails().says("it has age values");
    seal("dev", &to_a).succeeds().says(&left_out);
    seal("dev", &to_both).succeeds();
    s.cli(&["set", "db.yaml", "user"]).args(&to_a).stdin("x").succeeds().says(&left_out);
    seal("dev", &cert).arg("--envelope=rsa").succeeds().says(&left_out);
    assert!(!is_age(&read_object(&s, "db.yaml"), "password"));
    // Another object's envelope does not count.
    seal("dev", &to_both).succeeds();
    seal("prod", &cert).arg("--force").succeeds();
}

#[test]
fn a_pin_with_recipients_never_falls_back_to_rsa() {
    let s = Scenario::new();
    let [a, b] = ["a", "b"].map(|name| AgeKey::generate(&s, name));
    let (plain, password) = db(&s);
    let cert = ["--cert", &s.key().cert_file];
    s.cli(&["cert", "--pin", "--controller-id=red"]).args(&cert).succeeds();
    s.cli(&["seal", "-w", "db.yaml"]).stdin(plain.to_string()).succeeds();
    let first = s.cli(&["cert", "--pin", "--recipient", &a.recipient_file]);
    first.succeeds().says("no longer pins a certificate");
    pin(&s, &[&b, &a]);
    let rules = read_object(&s, ".tenantseal.yaml");
    let files = [".tenantseal/recipient.txt", ".tenantseal/recipient-2.txt"];
    assert_eq!(
        rules,
        json!({"version": 2, "rules": [{"controllerId": "red", "recipients": files}]})
    );

    for mode in [&["seal"][..], &["-o", "yaml"]] {
        let seal = |flags: &[&str]| s.cli(mode).args(flags).stdin(plain.to_string());
        assert!(b.open(&s, &seal(&[]).succeeds().document(), "password") == password.as_bytes());
        seal(&cert).arg("--controller-id=red").fails().says("pins age recipients");
        assert!(!is_age(&seal(&cert).arg("--envelope=rsa").succeeds().document(), "password"));
        s.program(&released().cli, mode).stdin(plain.to_string()).fails().says("upgrade");
    }
    s.write(".tenantseal.yaml", rules.to_string().replace("controllerId", "controllerID"));
    let seal = s.cli(&["seal", "--controller-id=red"]).args(&cert).stdin(plain.to_string());
    seal.fails().says("controllerID");
    s.write(".tenantseal.yaml", rules.to_string());
    s.cli(&["cert", "--pin"]).args(&cert).fails().says("pins age recipients");
    // A narrower rule keeps the recipients of the wider one.
    let c = AgeKey::generate(&s, "c");
    s.cli(&["cert", "--pin", "-n", "other", "--recipient", &c.recipient])
        .succeeds()
        .says(&b.fingerprint);

    // An object may have items in both envelopes, until `re-encrypt` converts them.
    s.cli(&["set", "db.yaml", "user"]).stdin("other").succeeds();
    let mixed = read_object(&s, "db.yaml");
    assert!(is_age(&mixed, "user") && !is_age(&mixed, "password"));
    assert_eq!(lint(&s, &mixed).0, ["missing-recipient"]);
    let keys = ["--key", &s.key().key_file, &a.identity_file];
    s.cli(&["re-encrypt", "-f", "db.yaml"]).fails().says("pass --key, or --from-cluster");
    s.cli(&["re-encrypt", "-f", "db.yaml"]).args(&keys).succeeds();
    let converted = read_object(&s, "db.yaml");
    assert_eq!(file_of(&converted, "user"), file_of(&mixed, "user"));
    assert!(b.open(&s, &converted, "password") == password.as_bytes());
    s.cli(&["re-encrypt", "-f", "db.yaml"]).succeeds().says("already current: 1");

    // The way back is asked for by name, and says who loses access.
    let back = || s.cli(&["re-encrypt", "-f", "db.yaml"]).args(&cert).args(&keys);
    back().fails().says("--envelope rsa");
    back().arg("--envelope=rsa").succeeds().says(&format!("{} will no longer", b.fingerprint));
    let recover = ["--recovery-unseal", "--recovery-private-key", &s.key().key_file];
    let opened = s.tool(Tool::Kubeseal, &recover).stdin(s.read("db.yaml")).succeeds().document();
    assert!(values_of(&opened)["password"] == password.as_bytes());
    s.write(".tenantseal.yaml", rules.to_string());
    s.cli(&["cert", "--pin", "--envelope=rsa"]).args(&cert).succeeds().says("no longer pins age");
    s.program(&released().cli, &["seal"]).stdin(plain.to_string()).succeeds();
}

#[test]
fn rules_on_one_line_keep_their_own_recipients() {
    let s = Scenario::new();
    let [a, b] = ["a", "b"].map(|name| AgeKey::generate(&s, name));
    let rule = |name: &str| json!({"namespaces": [name], "controllerId": "red", "recipients": [format!("{name}.txt")]});
    s.write(".tenantseal.yaml", json!({"version": 2, "rules": [rule("a"), rule("b")]}).to_string());
    let plain = yaml_stream(&["a", "b"].map(|namespace| secret(namespace, "db", &[("pw", "x")])));
    let sealed = s.cli(&["seal"]).stdin(plain).succeeds();
    assert_eq!(Vec::from_iter(sealed.documents().iter().map(hint)), [a.fingerprint, b.fingerprint]);
    s.cli(&["lint"]).stdin(&sealed.stdout).succeeds();
}

#[test]
fn lint_proves_what_will_not_open_and_warns_of_what_kubectl_cannot_apply() {
    let s = Scenario::new();
    let [a, b, c] = ["a", "b", "c"].map(|name| AgeKey::generate(&s, name));
    pin(&s, &[&a, &b]);
    let (plain, _) = db(&s);
    let seal = |plain: &Value, flags: &[&str]| {
        s.cli(&["seal"]).args(flags).stdin(plain.to_string()).succeeds().document()
    };
    let good = seal(&plain, &[]);
    assert_eq!(lint(&s, &good), (vec![], String::new()));

    // The template is changed along, so that only the ciphertext can tell.
    let with = |field: &str, value: Value| {
        let mut moved = good.clone();
        moved["metadata"][field] = value.clone();
        moved["spec"]["template"]["metadata"][field] = value;
        moved
    };
    let swapped = with_file(&good, "user", &file_of(&good, "password"));
    let wide = json!({"sealedsecrets.bitnami.com/cluster-wide": "true"});
    for (object, count, phrase) in [
        (
            with("name", "other".into()),
            2,
            r#"sealed for "dev/db" in scope strict, but this is "dev/other""#,
        ),
        (with("namespace", "prod".into()), 2, r#"but this is "prod/db""#),
        (with("annotations", wide), 2, "but this is scope tenant"),
        (swapped.clone(), 1, r#"sealed as item "password", but this is item "user""#),
    ] {
        let (rules, messages) = lint(&s, &object);
        assert_eq!(rules, vec!["moved"; count]);
        assert_contains(&messages, phrase);
        s.cli(&["unseal", "--key", &a.identity_file])
            .stdin(object.to_string())
            .fails()
            .says(phrase);
    }
    s.write("swapped.json", swapped.to_string());
    s.cli(&["set", "swapped.json", "password"]).stdin("x").fails().says("its other items were");
    s.cli(&["set", "swapped.json", "user"]).stdin("x").succeeds();

    let (rules, messages) =
        lint(&s, &seal(&plain, &["--recipient", "a.txt", "--recipient", "c.txt"]));
    assert_eq!(rules, ["missing-recipient", "other-key"]);
    assert_contains(&messages, &format!("pinned recipient {}", b.fingerprint));
    assert_contains(&messages, &format!("{}, which is not pinned", c.fingerprint));

    let mut bad = bad_values(&s, &seal(&plain, &["--recipient", "a.txt"]), &a.recipient);
    for (object, phrase) in &bad {
        s.cli(&["unseal", "--key", &a.identity_file])
            .stdin(object.to_string())
            .fails()
            .says(phrase);
    }
    // Only a key shows that a byte of the payload was changed.
    bad.pop();
    for (object, phrase) in &bad {
        assert_contains(&lint(&s, object).1, phrase);
    }

    // The API server decides where the limit is.
    let namespace = s.namespace("large");
    for (count, fits) in [(52, true), (58, false)] {
        let names: Vec<_> = (0..count).map(|number| format!("item-{number}")).collect();
        let items: Vec<_> = names.iter().map(|name| (name.as_str(), "x")).collect();
        let large = seal(&secret(&namespace, "large", &items), &[]).to_string();
        let warning = s.cli(&["lint"]).stdin(&large).succeeds().stderr;
        let applied = s.admin().tool(Tool::Kubectl, &["apply", "-f", "-"]).stdin(&large).run();
        assert_eq!((applied.code == Some(0), !warning.contains("too large for")), (fits, fits));
    }
    let long = "x".repeat(10_000);
    for (count, fits) in [(70, true), (100, false)] {
        let names: Vec<_> = (0..count).map(|number| format!("item-{number}")).collect();
        let items: Vec<_> = names.iter().map(|name| (name.as_str(), long.as_str())).collect();
        let large = seal(&secret(&namespace, "larger", &items), &[]).to_string();
        let warning = s.cli(&["lint"]).stdin(&large).succeeds().says("too large for").stderr;
        let apply = s.admin().tool(Tool::Kubectl, &["apply", "--server-side", "-f", "-"]);
        let is_applied = apply.stdin(&large).run().code == Some(0);
        assert_eq!((is_applied, warning.contains("--server-side")), (fits, fits));
    }
}
