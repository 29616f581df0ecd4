use std::process::Command;

#[test]
fn the_demo_runs_to_its_end_and_draws_what_it_printed() {
    let picture = tempfile::NamedTempFile::new().unwrap();
    let mut demo = Command::new(env!("CARGO_BIN_EXE_demo"));

    let output = demo.arg("--picture").arg(picture.path()).output().unwrap();

    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let refusal = "sealed for red-dev/db";
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains(refusal) && printed.contains("red-pr-42 is served"));
    assert!(std::fs::read_to_string(picture).unwrap().contains("ScopeMismatch"));
}
