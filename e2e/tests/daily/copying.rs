//! `copy`, offline

use tenantseal_e2e::*;

use crate::support::*;

const CREATE: &str = "create generic db -n a --controller-id red --from-literal token=old \
    --from-literal user=app --template url={{.user}}:{{.token}} --omit user --label team=red \
    --annotation note=kept -w db.yaml";

#[test]
fn a_copy_keeps_templates_metadata_and_comments() {
    with_each_envelope(|s, new_key| {
        let (dev, prod) = (new_key(s), new_key(s));
        dev.cli(s, CREATE).succeeds();
        let before = format!("# ours\n{}---\nkind: ConfigMap\n", s.read("db.yaml"));
        s.write("db.yaml", &before);
        s.write("token", "new");
        let promote = "copy db.yaml --to-namespace b --name main --from-file token=token -w b.yaml";
        prod.cli(s, promote).fails().says("item \"user\"").says("--from-cluster");
        prod.cli(s, promote).args(&["--key", &prod.file]).fails();
        assert!(!s.path("b.yaml").exists());

        prod.cli(s, promote).args(&["--key", &dev.file]).succeeds();
        assert_eq!(prod.open(s, "b.yaml"), ["token=new url=app:new"]);
        let changed = [HINT, "name", "namespace", "token", "user", "name", "namespace"];
        let sealed_part = before.strip_suffix("---\nkind: ConfigMap\n").unwrap();
        assert_eq!(changed_lines(sealed_part, &s.read("b.yaml")), changed);
        assert_eq!(s.read("db.yaml"), before);
        cli(s, "lint b.yaml").succeeds();
    });
}

#[test]
fn one_item_under_a_hashed_name_is_rotated_by_the_command_that_set_names() {
    with_each_envelope(|s, new_key| {
        let key = new_key(s);
        key.cli(s, CREATE).arg("--hashed-name").succeeds();
        let other = key.cli(s, "seal").stdin(plain("other", "a=x")).succeeds().stdout;
        let before = format!("{}---\n{other}", s.read("db.yaml"));
        s.write("db.yaml", &before);
        let old_name = name_of(&documents(&before)[0]).to_owned();
        let set = key.cli(s, &format!("set db.yaml token --generate --name {old_name}")).succeeds();
        let advice = set.stderr.split('`').find(|part| part.starts_with("tenantseal copy"));
        let advice = advice.unwrap().replace("--from-cluster", &format!("--key {}", key.file));

        key.cli(s, advice.trim_start_matches("tenantseal ")).succeeds();
        let rotated = object(s, "db.yaml");
        assert!(name_of(&rotated) != old_name && name_of(&rotated).len() == old_name.len());
        let opened = key.open(s, "db.yaml").remove(0);
        let token = opened.split([' ', '=']).nth(1).unwrap();
        assert_eq!((token.len(), &opened), (32, &format!("token={token} url=app:{token}")));
        assert!(s.read("db.yaml").ends_with(&other));
    });
}

#[test]
fn a_copy_follows_the_pin_of_its_new_place() {
    let s = &Scenario::new();
    let (dev, prod) = (rsa(s), rsa(s));
    dev.cli(s, "cert --pin --controller-id red").succeeds();
    prod.cli(s, "cert --pin --controller-id live -n b").succeeds();
    cli(s, CREATE).succeeds();
    cli(s, "copy db.yaml --to-namespace b -w b.yaml --key").arg(&dev.file).succeeds();
    assert_eq!(prod.open(s, "b.yaml"), ["token=old url=app:old"]);
    assert_eq!(object(s, "b.yaml")["metadata"]["labels"]["tenantseal.dev/controller-id"], "live");
}

#[test]
fn bad_input_writes_nothing() {
    let s = &Scenario::new();
    let key = rsa(s);
    key.cli(s, CREATE).succeeds();
    key.cli(s, "create generic other -n a --generate a -w other.yaml").succeeds();
    s.write("both.yaml", format!("{}---\n{}", s.read("db.yaml"), s.read("other.yaml")));
    s.write("empty", "");
    let stages = plain("db", "a=x") + &plain("db", "a=y").replace("namespace: a", "namespace: b");
    key.cli(s, "seal -w stages.yaml").stdin(stages).succeeds();
    let state = || ["db.yaml", "other.yaml", "both.yaml"].map(|file| s.read(file));
    let before = state();
    for (words, phrase) in [
        ("db.yaml --generate tokn -w db.yaml", "did you mean \"token\"?"),
        ("db.yaml --generate token --generate token -w db.yaml", "twice"),
        ("db.yaml --from-file token=empty -w db.yaml", "empty"),
        ("db.yaml --to-namespace b --scope namespaces=a -w db.yaml", "not in scope"),
        ("db.yaml --name Not_A_Name -w db.yaml", "Not_A_Name"),
        ("db.yaml --to-namespace b -w other.yaml", "would be lost"),
        ("db.yaml --to-namespace b --generate token -w other.yaml", "exists"),
        ("both.yaml --name one -w both.yaml", "--only"),
        ("both.yaml --only other --name db -w both.yaml", "a/db twice"),
        ("stages.yaml --to-namespace c -w c.yaml", "c/db twice"),
        ("both.yaml --only none -w both.yaml", "a/db, a/other"),
    ] {
        key.cli(s, &format!("copy {words} --key {}", key.file)).fails().says(phrase);
    }
    assert_eq!(state(), before);
}
