use std::panic::{AssertUnwindSafe, catch_unwind};

use tenantseal_e2e::{Scenario, debug_output_in};

#[test]
fn debug_output_is_told_from_prose_and_json() {
    let file = std::fs::File::open("/absent/file");
    let range = std::time::SystemTime::UNIX_EPOCH;
    for text in [
        format!("cannot read: {file:?}"),
        format!("error: {range:?}"),
        format!("error: {range:#?}"),
        format!("first\nsecond {:?}", Some(1)),
    ] {
        assert!(debug_output_in(&text).is_some(), "{text}");
    }
    for text in [
        "db.yaml:2 (document 1): unknown field \"Type\" (ignored, as in the cluster)",
        "inside { }, each entry must be `name: value`",
        "{\n  \"findings\": [\n    {\n      \"line\": null,",
    ] {
        assert_eq!(debug_output_in(text), None);
    }
}

#[test]
fn a_command_whose_error_has_debug_output_fails_its_test() {
    let s = Scenario::new();
    s.cli(&["lint", "absent"]).fails();
    // The message repeats the file's name.
    let run = AssertUnwindSafe(|| drop(s.cli(&["seal", "Some(absent)"]).run()));
    let panic = catch_unwind(run).unwrap_err();
    assert!(panic.downcast_ref::<String>().unwrap().contains("Debug output"));
}
