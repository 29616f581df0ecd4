use serde_json::{Value, json};

use super::{awkward_text, parse};
use crate::manifest::Error;

fn try_edit(text: &str, change: impl FnOnce(&mut Value)) -> Result<String, Error> {
    let stream = parse(text);
    let object = stream.objects().last().unwrap();
    let mut value = object.value();
    change(&mut value);
    stream.edited([(object, value)])
}

fn edit(text: &str, change: impl FnOnce(&mut Value)) -> String {
    try_edit(text, change).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

#[test]
fn setting_changes_only_the_entry() {
    for (before, after) in [
        ("m:\n  k:   old # why\n", "m:\n  k:   new # why\n"),
        ("m:\n  k: 'old'\n", "m:\n  k: 'new'\n"),
        ("m:\n  k: \"old\"   # why\n", "m:\n  k: \"new\"   # why\n"),
        ("m:\n  k: >-\n    o\n    ld\n\n  # z\n  z: 1\n", "m:\n  k: new\n\n  # z\n  z: 1\n"),
        ("m:\n  k:\n  z: 1\n", "m:\n  k: new\n  z: 1\n"),
        ("m:\r\n    a: é # a\r\n    z: 1\r\n", "m:\r\n    a: é # a\r\n    k: new\r\n    z: 1\r\n"),
        ("m:\n  z: 1\n  a:\n    b:\nt: 1", "m:\n  z: 1\n  a:\n    b:\n  k: new\nt: 1"),
        ("m:\n  a: 1", "m:\n  a: 1\n  k: new"),
        ("m: # none\nt: 1\n", "m: # none\n  k: new\nt: 1\n"),
        ("m: {} # none\n", "m: # none\n  k: new\n"),
        ("m: null\n", "m:\n  k: new\n"),
        ("a: 1\n---\na: 2\n", "a: 1\n---\na: 2\nm:\n  k: new\n"),
        ("m: {a: 1 }\n", "m: {a: 1, \"k\": \"new\" }\n"),
        ("{\n  \"m\": {}\n}", "{\n  \"m\": {\n    \"k\": \"new\"\n  }\n}"),
        ("{\"m\": {\n\t\"a\": 1\n}}", "{\"m\": {\n\t\"a\": 1,\n\t\"k\": \"new\"\n}}"),
        ("m: &m\n  k: old\nt: *m\n", "m: &m\n  k: new\nt:\n  k: old\n"),
        (
            "t: &t {k: old}\nm:\n  <<: *t\n  a: 1\n",
            "t: &t {k: old}\nm:\n  <<: *t\n  a: 1\n  k: new\n",
        ),
        ("kind: List\nitems:\n- a: 1\n", "kind: List\nitems:\n- a: 1\n  m:\n    k: new\n"),
    ] {
        assert_eq!(edit(before, |value| value["m"]["k"] = json!("new")), after);
    }
}

fn remove_k(value: &mut Value) {
    value["m"].as_object_mut().unwrap().shift_remove("k");
}

#[test]
fn removing_takes_only_the_entry() {
    for (before, after) in [
        ("m:\n  a: 1\n  k: 2 # gone\n  # stays\n  z: 3\n", "m:\n  a: 1\n  # stays\n  z: 3\n"),
        ("m:\r\n  a: 1\r\n  k: |\r\n    x\r\nt: 1", "m:\r\n  a: 1\r\nt: 1"),
        ("m: # stays\n  k: 2\nt: 1\n", "m: {} # stays\nt: 1\n"),
        ("m: {k: 1, z: 2}", "m: {z: 2}"),
        ("{\"m\": {\n \"a\": 1,\n \"k\": 2\n}}", "{\"m\": {\n \"a\": 1\n}}"),
        ("{\"m\": {\"k\": 2}}", "{\"m\": {}}"),
    ] {
        assert_eq!(edit(before, remove_k), after);
    }
}

#[test]
fn removing_an_anchor_in_use_is_refused() {
    let error = try_edit("m:\n  k: &k 1\n  z: *k\n", remove_k).unwrap_err();
    assert!(error.problem.contains("anchors"), "{error}");
}

#[test]
fn adding_any_entry_and_removing_it_restores_the_text() {
    let layouts = [
        "# é\nm:\n  a: 1 # one\n\n  b: |\n    two\n# end\n",
        "x: 1\r\n---\r\nm:\r\n     b: [1,\r\n       2]\r\n     a: 'x'",
        "m: { a: 1, b: 2 } # flow\n",
        "{\n    \"m\": {\n        \"a\": 1\n    }\n}\n",
    ];
    let mut random = fastrand::Rng::with_seed(2);
    for before in layouts.iter().cycle().take(1000) {
        let (key, text) = (awkward_text(&mut random), awkward_text(&mut random));
        let added = edit(before, |value| value["m"][&key] = json!("first"));
        let changed = edit(&added, |value| value["m"][&key] = json!(text));
        assert_eq!(parse(&changed).objects().last().unwrap().value()["m"][&key], text);
        let removed = edit(&changed, |value| {
            value["m"].as_object_mut().unwrap().shift_remove(&key);
        });
        assert_eq!(removed, *before);
    }
}
