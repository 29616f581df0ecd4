use std::path::Path;

use data_encoding::BASE64;

use super::report::{Mark, Report};
use super::versions::{ChangedFile, Version};
use super::{pairing, reach};

/// Shaped like a sealed value, and different for each seed.
fn value(seed: u8) -> String {
    BASE64.encode(&[[1, 0].as_slice(), &[seed; 280]].concat())
}

fn base() -> String {
    format!(
        "apiVersion: bitnami.com/v1alpha1
kind: SealedSecret
metadata:
  name: db
  namespace: red-dev
  labels: {{tenantseal.dev/controller-id: red}}
  annotations:
    tenantseal.dev/sealed-with: SHA256:old
    tenantseal.dev/copy-to: red-pr-*
    tenantseal.dev/namespaces: red-dev,red-pr-*
    tenantseal.dev/omit: salt
spec:
  encryptedData:
    pw: {}
    salt: {}
  template:
    data: {{url: '{{{{ .pw }}}}'}}
    metadata:
      labels: {{team: red}}
",
        value(1),
        value(2)
    )
}

fn report(files: &[(&str, &str, &str)]) -> Report {
    let version = |text: &str| match text {
        "" => Version::Absent,
        text => Version::Bytes(text.into()),
    };
    let files = files.iter().filter_map(|(name, old, new)| {
        ChangedFile::if_relevant(Path::new(name), name.into(), version(old), version(new))
    });
    Report::new(pairing::changes(&files.collect::<Vec<_>>()))
}

#[track_caller]
fn assert_says(report: &Report, phrase: &str, mark: Mark) {
    let text = report.markdown();
    assert!(text.contains(phrase) && !text.contains("hunter2"), "{phrase:?} in {text}");
    assert_eq!(report.heaviest(), Some(mark), "{text}");
}

#[test]
fn each_edit_is_named_and_marked_by_how_far_it_reaches() {
    use Mark::*;
    let (pw, salt, fresh) = (value(1), value(2), value(3));
    let scope = "tenantseal.dev/namespaces: red-dev,red-pr-*";
    let edits = [
        (&*pw, &*fresh, "item \"pw\" sealed again", Change),
        ("    pw:", "    pw2:", "item \"pw2\" has the ciphertext that \"pw\" had", Change),
        (&pw, &salt, "item \"pw\" has the ciphertext that \"salt\" had", Widening),
        (&pw, "hunter2", "item \"pw\" is no whole ciphertext", Widening),
        ("    pw:", "    pw=hunter2: x\n    pw:", "item \"pw\"... is no whole", Widening),
        ("spec:", "stringData: {pw: hunter2}\nspec:", "it holds values in clear", Widening),
        (scope, "tenantseal.dev/namespaces: red-*", "is now namespaces=red-*", Widening),
        (scope, "tenantseal.dev/namespaces: red-dev,red-pr-1*", "not sealed again", Change),
        (scope, "sealedsecrets.bitnami.com/cluster-wide: 'true'", "is now tenant", Widening),
        (scope, "tenantseal.dev/namespaces: '!'", "is now invalid", Widening),
        (scope, "", "is now strict", Change),
        ("to: red-pr-*", "to: red-pr-1", "and now to red-pr-1", Change),
        ("to: red-pr-*", "to: red-pr-*,red-dev", "and now to red-dev,red-pr-*", Widening),
        ("omit: salt", "omit: ''", "item \"salt\" now goes into the Secret", Widening),
        ("omit: salt", "omit: salt,pw", "item \"pw\" now stays out", Change),
        ("{{ .pw }}", "hunter2{{ . }}", "template \"url\" changed, and a template can", Widening),
        ("data: {url: '{{ .pw }}'}", "", "template \"url\" removed", Change),
        ("team: red", "team: hunter2", "the Secret's label \"team\" changed", Change),
        ("id: red", "id: blue", "its controller was \"red\", and is now \"blue\"", Widening),
        ("SHA256:old", "SHA256:new", "it now names key SHA256:new", NewKey),
        ("name: db", "name: db-x7k2m9qf4t", "it was SealedSecret red-dev/db", Change),
        ("spec:", "spec: [hunter2", "it cannot be read", Unknown),
    ];
    for (from, to, phrase, mark) in edits {
        assert!(base().contains(from), "{from}");
        assert_says(&report(&[("db.yaml", &base(), &base().replace(from, to))]), phrase, mark);
    }
}

#[test]
fn the_way_a_file_is_written_is_no_change() {
    let folded = format!(">-\n      {}\n      {}", &value(1)[..100], &value(1)[100..]);
    for new in [
        base().replace('\n', "\r\n"),
        format!("\u{feff}# note\n---\n{}\n\n", base()),
        base().replace(&value(1), &folded),
        base().replace("  annotations:", "  annotations:\n    digests.tenantseal.dev/v1: pw=x"),
    ] {
        assert_eq!(report(&[("db.yaml", &base(), &new)]).summary(), "changes: 0", "{new}");
    }
}

#[test]
fn objects_are_followed_between_files_and_found_inside_others() {
    let (base, plain) = (base(), "kind: Secret\nmetadata: {name: db}\nstringData: {hunter2: x}");
    let moved = report(&[("a.yaml", &base, ""), ("b.yaml", "", &base)]);
    assert_says(&moved, "moved here from a.yaml", Mark::Change);
    assert_eq!(moved.summary(), "changes: 1");

    let inside = |text: &str| format!("extraObjects:\n- {}", text.replace('\n', "\n  "));
    let wider = inside(&base.replace("red-dev,red-pr-*", "red-*"));
    let values = |seed| format!("password: {}", value(seed));
    let cases = [
        (("a.yaml", "", &*base), "it is copied to red-pr-*", Mark::Widening),
        (("a.yaml", &base, ""), "removed, with items \"pw\", \"salt\"", Mark::Change),
        (("a.yaml", "", plain), "it is not sealed", Mark::Widening),
        (("a.yaml", plain, ""), "stays in the history", Mark::Change),
        (("values.yaml", &inside(&base), &wider), "is now namespaces=red-*", Mark::Widening),
        (("values.yaml", &values(1), &values(2)), "1 new, 1 gone", Mark::Change),
        (("pw.sealed", "", &value(1)), "1 new, 0 gone", Mark::Change),
        ((".tenantseal/red.pem", "a", "b"), "a pin changed", Mark::NewKey),
    ];
    for (file, phrase, mark) in cases {
        assert_says(&report(&[file]), phrase, mark);
    }
}

#[test]
fn a_scope_is_wider_only_if_something_new_can_open_it() {
    let is_wider = |old: &str, was_in, new: &str, is_in| {
        reach::is_wider((&old.parse().unwrap(), was_in), (&new.parse().unwrap(), is_in))
    };
    let ladder = ["strict", "namespace-wide", "namespaces=a,b", "namespaces=a*,b", "tenant"];
    for (from, old) in ladder.iter().enumerate() {
        for (to, new) in ladder.iter().enumerate() {
            assert_eq!(is_wider(old, "a", new, "a"), to > from, "{old} to {new}");
        }
    }
    assert!(is_wider("strict", "a", "strict", "b"));
    assert!(is_wider("namespaces=a,b", "a", "strict", "c"));
    assert!(is_wider("namespaces=a*b", "ab", "namespaces=a*", "ab"));
    assert!(!is_wider("namespaces=a*", "ab", "namespaces=a*b", "ab"));
    assert!(!is_wider("namespace-wide", "a", "namespaces=a", "a"));
}

#[test]
fn markdown_keeps_hostile_names_inside_its_block_and_fits_a_comment() {
    let hostile = r#""x\n```\n@all <img src=x> \u202e\r```\n/merge""#;
    let one = |n| base().replace("name: db", &format!("name: db{n}"));
    let many = (0..600).map(one).collect::<Vec<_>>().join("---\n");
    let new = base().replace("db", hostile).replace("to: red-pr-*", &format!("to: {hostile}"));
    let text = report(&[("a.yaml", "", &many), ("```\n# a.yaml", "", &new)]).markdown();
    let fences: Vec<_> =
        text.split(['\n', '\r']).filter(|it| it.trim().starts_with("```")).collect();
    assert_eq!(fences, ["```diff", "```"]);
    let (before, rest) = text.split_once("\n```diff\n").unwrap();
    let (inside, after) = rest.rsplit_once("\n```\n").unwrap();
    assert!(inside.contains("@all") && !format!("{before}{after}").contains('@'));
    assert!(text.len() < 65_536 && after.contains("too long") && !text.contains('\u{202e}'));
}
