//! `seal --update`

use tenantseal_e2e::*;

use crate::support::*;

#[test]
fn only_what_changed_is_sealed_again() {
    with_each_envelope(|s, new_key| {
        let key = new_key(s);
        let update = |flags: &str, items: &str| {
            key.cli(s, format!("seal --update db.yaml {flags}").trim()).stdin(plain("db", items))
        };
        update("--check", "a=x b=x").fails().prints("added");
        assert!(!s.path("db.yaml").exists());
        update("", "a=x b=x").succeeds();
        let dressed = format!("# ours\n{}    data:\n      t: '{{{{ .a }}}}'\n", s.read("db.yaml"));
        let before = dressed.replace('\n', "\r\n");
        s.write("db.yaml", &before);
        let annotations = &object(s, "db.yaml")["metadata"]["annotations"];
        let digests: Vec<_> = text(&annotations[DIGESTS]).split([',', '=']).collect();
        assert!(matches!(digests[..], ["a", one, "b", other] if one != other), "{digests:?}");

        for flags in ["", "--check"] {
            assert_eq!(update(flags, "a=x b=x").succeeds().stdout, "");
        }
        update("--check", "a=y b=x").fails().prints("item \"a\" sealed again");
        assert_eq!(s.read("db.yaml"), before);
        update("", "a=y b=x").succeeds();
        assert_eq!(changed_lines(&before, &s.read("db.yaml")), [DIGESTS, "a"]);
        assert_eq!(key.open(s, "db.yaml"), ["a=y b=x t=y"]);

        // A second source leaves the first one's items, and their digests.
        update("", "c=z").succeeds().says("lacks items \"a\", \"b\"");
        update("--check", "a=y b=x").succeeds().says("lacks item \"c\"");
        update("--check --prune", "a=y b=x").fails().prints("item \"c\" removed");
        update("", "a=y b=x t=frozen").succeeds().says("wins over the template");
        update("--prune", "a=y b=x").succeeds();

        let before = s.read("db.yaml");
        key.cli(s, "set db.yaml b").stdin("planted").succeeds();
        update("", "a=y b=x").succeeds();
        assert_eq!(changed_lines(&before, &s.read("db.yaml")), [DIGESTS, "b"]);
        assert_eq!(key.open(s, "db.yaml"), ["a=y b=x t=y"]);
        update("--check", "a=y b=x").env(DIGEST_KEY[0], DIGEST_KEY[1].to_uppercase()).fails();

        update("--scope tenant", "a=y").fails().says("item \"b\"").says("--prune");
        update("--scope tenant", "a=y b=x").succeeds().prints("scope");
        update("--check", "a=y b=x").succeeds();
        cli(s, "lint db.yaml --skip controller-id").succeeds();

        let (newer, before) = (new_key(s), s.read("db.yaml"));
        newer.cli(s, "seal --update db.yaml").stdin(plain("db", "a=y b=x")).succeeds();
        assert_eq!(changed_lines(&before, &s.read("db.yaml")), [DIGESTS, HINT, "a", "b"]);
        assert_eq!(newer.open(s, "db.yaml"), ["a=y b=x t=y"]);
    });
}

#[test]
fn a_hashed_name_changes_only_with_a_value() {
    let s = &Scenario::new();
    let key = rsa(s);
    let update =
        |items| key.cli(s, "seal --hashed-name --update db.yaml").stdin(plain("db", items));
    update("a=x b=x").succeeds();
    let (first, before) = (object(s, "db.yaml"), s.read("db.yaml"));
    update("a=x b=x").succeeds();
    update("a=y").fails().says("item \"b\"");
    assert_eq!(s.read("db.yaml"), before);
    update("a=y b=x").succeeds();
    let second = object(s, "db.yaml");
    assert!(name_of(&second) != name_of(&first) && name_of(&second).len() == "db-".len() + 10);
    assert_eq!(key.open(s, "db.yaml"), ["a=y b=x"]);
    update("a=y b=x").arg("--check").succeeds();

    // The Secret is immutable, so the loss of an item needs a new name too.
    update("a=y").arg("--prune").succeeds();
    assert_ne!(name_of(&object(s, "db.yaml")), name_of(&second));
    assert_eq!(key.open(s, "db.yaml"), ["a=y"]);

    let third = object(s, "db.yaml");
    let with = |field: &str| {
        key.cli(s, "seal --update db.yaml").stdin(format!("{}{field}\n", plain("db", "a=y")))
    };
    with("immutable: false").arg("--check").succeeds();
    with("type: Opaque").succeeds();
    assert_eq!(name_of(&object(s, "db.yaml")), name_of(&third));
    with("type: example.com/token").succeeds();
    assert_ne!(name_of(&object(s, "db.yaml")), name_of(&third));
    assert_eq!(key.open(s, "db.yaml"), ["a=y"]);
}

#[test]
fn an_object_with_only_templates_gets_no_twin() {
    let s = &Scenario::new();
    let key = rsa(s);
    let skeleton = "apiVersion: bitnami.com/v1alpha1\nkind: SealedSecret\n\
        metadata: {name: db, namespace: a}\nspec:\n  template: {data: {t: '{{ .a }}'}}\n";
    let update = || key.cli(s, "seal --update db.yaml").stdin(plain("db", "a=x"));
    s.write("db.yaml", skeleton);
    update().fails().says("encryptedData: {}");
    assert_eq!(s.read("db.yaml"), skeleton);
    s.write("db.yaml", format!("{skeleton}  encryptedData: {{}}\n"));
    update().succeeds();
    assert_eq!(key.open(s, "db.yaml"), ["a=x t=x"]);
}

#[test]
fn a_source_of_copies_stays_one_through_an_update_and_a_copy() {
    let s = &Scenario::new();
    let key = rsa(s);
    let update = |flags: &str, items| {
        key.cli(s, format!("seal --update db.yaml {flags}").trim()).stdin(plain("db", items))
    };
    let reach = |file| {
        let annotations = &object(s, file)["metadata"]["annotations"];
        ["copy-to", "namespaces"]
            .map(|name| text(&annotations[format!("tenantseal.dev/{name}")]).to_owned())
    };
    update("--copy-to pr-* --scope namespaces=a,b,pr-*", "a=x").succeeds();
    update("", "a=y").succeeds();
    update("--check --copy-to pr-*", "a=y").succeeds();
    update("--scope strict", "a=y").fails().says("take out the annotation");
    key.cli(s, "copy db.yaml --to-namespace b -w b.yaml").args(&["--key", &key.file]).succeeds();
    assert_eq!(["db.yaml", "b.yaml"].map(reach), [["pr-*", "a,b,pr-*"]; 2]);
    assert!(!s.read("b.yaml").contains(DIGESTS));

    update("--copy-to qa-*", "a=y").succeeds();
    assert_eq!(reach("db.yaml"), ["qa-*", "a,qa-*"]);
    assert_eq!(key.open(s, "db.yaml"), ["a=y"]);
}

#[test]
fn in_a_folder_each_secret_finds_its_object_and_a_new_one_gets_a_file() {
    let s = &Scenario::new();
    let key = rsa(s);
    let by_kubeseal = s.tool(Tool::Kubeseal, &[]).args(&key.to).stdin(plain("api", "t=old"));
    s.write("out/deep/any.json", by_kubeseal.succeeds().stdout);
    key.cli(s, "create generic own -n a --generate pw -w out/own.yaml").succeeds();
    s.write("out/kustomization.yaml", "resources: [own.yaml]");
    let labelled = plain("api", "t=new").replace("metadata:", "metadata:\n  labels: {team: red}");
    s.write("src/one.yaml", labelled + &plain("db", "pw=a") + "---\nkind: ConfigMap\n");
    s.write("src/two.yaml", plain("db", "pw=b").replace("namespace: a", "namespace: b"));
    let files = ["out/own.yaml", "out/deep/any.json", "out/db.yaml", "out/b.db.yaml"];
    let own = s.read(files[0]);

    key.cli(s, "seal -f src --update out --prune").succeeds().says("a/own").says("left out: 1");
    let opened = files[1..].iter().flat_map(|file| key.open(s, file));
    assert_eq!(Vec::from_iter(opened), ["t=new", "pw=a", "pw=b"]);
    assert_eq!(object(s, files[1])["spec"]["template"]["metadata"]["labels"]["team"], "red");
    let before = files.map(|file| s.read(file));
    assert!(before[0] == own && before[1].starts_with('{'));
    key.cli(s, "seal -f src --update out").succeeds();
    assert_eq!(files.map(|file| s.read(file)), before);

    key.cli(s, "seal --update out/own.yaml").stdin(plain("more", "pw=c")).succeeds();
    assert!(s.read("out/own.yaml").starts_with(&own));
    assert_eq!(key.open(s, "out/own.yaml")[1], "pw=c");
}

#[test]
fn bad_input_changes_no_file() {
    let s = &Scenario::new();
    let key = rsa(s);
    key.cli(s, "seal --update out/").stdin(plain("ok", "a=x")).fails().says("make the folder");
    std::fs::create_dir(s.path("out")).unwrap();
    key.cli(s, "seal --update out/").stdin(plain("ok", "a=x")).succeeds();
    key.cli(s, "create generic db -n a --generate a --generate b --omit b -w out/db.yaml")
        .succeeds();
    let state = || ["out/ok.yaml", "out/db.yaml"].map(|file| s.read(file));
    let (before, changed) = (state(), plain("ok", "a=y"));
    let update = |flags: &str, more: &str| {
        key.cli(s, &format!("seal --update {flags}")).stdin(changed.clone() + more)
    };

    s.cli(&["seal", "--update", "out"]).stdin(&changed).exits(2).says("needs a digest key");
    update("out", "").env(DIGEST_KEY[0], "short").fails().says("fewer than 32");
    let key_file = s.write("a-file-whose-name-is-long-enough", DIGEST_KEY[1]);
    update("out", "").env(DIGEST_KEY[0], &key_file).fails().says("holds the key itself");
    update("out -w other.yaml", "").exits(2);
    cli(s, "seal --check").exits(2);
    update("out", &plain("ok", "a=z")).fails().says("a second Secret");
    let unplaced = plain("db", "a=z").replace("  namespace: a\n", "");
    update("out", &(unplaced + &plain("db", "a=z"))).fails().says("a second Secret");
    update("out --prune", &plain("db", "a=z")).fails().says("tenantseal.dev/omit");
    update("out", "---\nkind: secret\nstringData: {a: b}").fails();
    key.cli(s, "seal --update out").stdin("kind: ConfigMap").fails().says("holds no Secret");
    s.write("plain.yaml", &changed);
    update("plain.yaml", "").fails().says("not sealed");
    update(&key.file, "").fails();
    s.write("out/twin.yaml", &before[0]);
    update("out", "").fails().says("twin.yaml");
    s.write("out/twin.yaml", "kind: SealedSecret\nspec: [");
    update("out", "").fails().says("twin.yaml");
    assert_eq!(state(), before);
    assert_eq!(s.read("plain.yaml"), changed);

    s.write("saved.key", format!("\u{feff}{}\r\n\r\n", DIGEST_KEY[1]));
    let check = key.cli(s, "seal --update out/ok.yaml --check --digest-key saved.key");
    check.env(DIGEST_KEY[0], "ignored").stdin(plain("ok", "a=x")).succeeds();
}
