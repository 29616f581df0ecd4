//! `diff`, in a real repository

use tenantseal_e2e::*;

use crate::support::*;

fn git(s: &Scenario, script: &str) {
    let commit =
        "commit() { git add -A; git -c user.name=t -c user.email=t@example.com commit -qm x; }";
    s.program("sh", &["-ec", &format!("{commit}; {script}")]).succeeds();
}

fn diff(s: &Scenario, words: &str) -> Cmd {
    cli(s, format!("diff {words}").trim())
}

#[test]
fn commits_and_the_working_tree_are_compared() {
    let s = &Scenario::new();
    let key = rsa(s);
    let seal = |flags: &str, items: &str| {
        let update = key.cli(s, format!("seal --update dé/ --prune {flags}").trim());
        update.stdin(plain("db", items)).succeeds();
    };
    s.write("dé/README", "");
    seal("", "a=x b=x");
    s.write("other/notes.txt", "text");
    git(s, "git init -qb main; git config diff.relative true; commit; git checkout -qb change");
    diff(s, "").succeeds().prints("changes: 0");

    seal("", "a=y c=x");
    let output = diff(s, "").current_dir(s.path("other")).fails();
    let expected = "@@ dé/db.yaml: SealedSecret a/db @@\n~ item \"a\" sealed again\n\
        - item \"b\" removed\n+ item \"c\" added\n";
    assert!(output.stdout.starts_with(expected), "{output:?}");
    diff(s, "--fail-on widening").succeeds();
    diff(s, "-f .").current_dir(s.path("other")).succeeds();

    git(s, "commit; git checkout -q main");
    seal("--scope tenant", "a=x b=x");
    git(s, "commit; git checkout -q change");
    diff(s, "main... --fail-on widening").succeeds().prints("changes: 3");
    let report = diff(s, "change..main --fail-on widening -o json").fails().document();
    let scope = &report["changes"][0];
    assert_eq!([&scope["kind"], &scope["mark"]], ["scope", "widening"]);

    let leaked = s.marked("leaked");
    s.write("untracked.yaml", plain("oops", &format!("pw={leaked}")));
    s.write("broken.yaml", format!("kind: Secret\nstringData: {{pw: \"{leaked}"));
    for format in ["text", "markdown", "json"] {
        let output = diff(s, &format!("--fail-on widening -o {format}")).fails();
        output.prints("Secret a/oops").prints("cannot be read");
    }
    git(s, "git mv dé moved; rm untracked.yaml broken.yaml");
    diff(s, "").fails().prints("moved here from dé/db.yaml").prints("changes: 1");
    diff(s, "-f dé").fails().prints("removed, with items");

    diff(s, "no-such-branch").fails().says("names no commit");
    diff(s, "-- --output=planted").fails().says("names no commit");
    diff(s, "-f misspelt").fails().says("no such file");
    diff(s, "--old moved/db.yaml -f -").stdin("").fails().says("the input is empty");
    diff(s, "")
        .current_dir(s.path("../home"))
        .env("GIT_CEILING_DIRECTORIES", s.path("..").canonicalize().unwrap())
        .fails()
        .says("not a git");
}

#[test]
fn recipients_are_read_from_the_ciphertext_and_one_more_is_a_widening() {
    let s = &Scenario::new();
    let keys = [rsa(s), age(s), age(s)];
    for (file, to) in
        [("rsa", &keys[..1]), ("one", &keys[1..2]), ("other", &keys[2..]), ("two", &keys[1..])]
    {
        let flags = Vec::from_iter(to.iter().flat_map(|key| &key.to));
        let sealed = cli(s, "seal").args(&flags).stdin(plain("db", "a=x")).succeeds().stdout;
        let lines = sealed.split_inclusive('\n').filter(|line| !line.contains(HINT));
        s.write(file, String::from_iter(lines));
    }
    let compare = |old, new, mark| diff(s, &format!("--old {old} -f {new} --fail-on {mark}"));
    compare("one", "two", "widening").fails().prints("WIDENING: more recipients");
    compare("two", "one", "new-key").succeeds().prints("no longer names key");
    compare("one", "other", "widening").succeeds();
    compare("one", "other", "new-key").fails().prints("NEW KEY");
    compare("one", "rsa", "new-key").fails().prints("its envelope was age, and is now rsa");
}

#[test]
fn a_pin_is_one_in_any_folder_and_a_misshapen_secret_is_still_in_clear() {
    let s = &Scenario::new();
    let [old, new] = [rsa(s), rsa(s)].map(|key| std::fs::read(&key.to[1]).unwrap());
    s.write(".tenantseal.yaml", "version: 1\nrules: [{cert: certs/red.pem}]");
    s.write("certs/red.pem", &old);
    git(s, "git init -q; commit");
    s.write("certs/web.pem", &new);
    diff(s, "").succeeds();
    s.write("certs/red.pem", &new);
    diff(s, "--fail-on new-key").fails().prints("a pin changed");

    for items in ["pw=x", "[{pw: x}]"] {
        s.write("db.yaml", format!("kind: Secret\nmetadata: {{name: db}}\nstringData: {items}"));
        diff(s, "--fail-on widening").fails().prints("it is not sealed");
    }
}
