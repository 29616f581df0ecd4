//! The release workflow, and what lets it build the CLI for Windows.

use std::path::{Path, PathBuf};

use tenantseal_e2e::*;

use crate::{read_shipped, shipped};

const WORKFLOW: &str = ".github/workflows/release.yml";

#[test]
fn the_workflow_passes_actionlint_and_builds_with_our_rust() {
    let s = Scenario::new();
    // Not with whichever of these the machine happens to have.
    s.tool(Tool::Actionlint, &["-shellcheck=", "-pyflakes=", &shipped(WORKFLOW)]).succeeds();

    let workflow = documents(&read_shipped(WORKFLOW)).remove(0);
    assert_eq!(workflow["jobs"]["cli"]["env"]["RUSTUP_TOOLCHAIN"], env!("CARGO_PKG_RUST_VERSION"));
}

fn files_below(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files_below(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// Lines that name something Unix-only, unless within two lines of a `cfg` for it.
fn unguarded(source: &str) -> Vec<&str> {
    const UNIX_ONLY: [&str; 6] =
        ["::unix", "os::linux", "os::fd", "rustix::", "libc::", "controller::"];
    let lines: Vec<&str> = source.lines().collect();
    let is_guard =
        |line: &&str| line.contains("cfg(") && line.contains("unix") && !line.contains("not(unix");
    let is_guarded = |at: usize| lines[at.saturating_sub(2)..at].iter().any(is_guard);
    (0..lines.len())
        .filter(|at| UNIX_ONLY.iter().any(|name| lines[*at].contains(name)) && !is_guarded(*at))
        .map(|at| lines[at])
        .collect()
}

#[test]
fn unix_code_is_guarded_or_in_a_module_that_only_unix_builds() {
    let (source, root) = (repository().join("src"), read_shipped("src/lib.rs"));
    let is_left_out_elsewhere = |file: &PathBuf| {
        let module = file.strip_prefix(&source).unwrap().with_extension("");
        let module = module.iter().next().unwrap().display();
        let before = root.split(&format!("\nmod {module};")).next().unwrap_or_default();
        let attribute = before.lines().last().filter(|_| before.len() < root.len());
        attribute.is_some_and(|line| line.starts_with("#[cfg(") && line.contains("unix"))
    };
    let (unix_only, portable): (Vec<_>, Vec<_>) =
        files_below(&source).into_iter().partition(is_left_out_elsewhere);
    let read = |file: &PathBuf| std::fs::read_to_string(file).unwrap();

    assert!(unix_only.iter().any(|file| !unguarded(&read(file)).is_empty()));
    assert!(portable.contains(&source.join("cli/mod.rs")));
    for file in portable {
        assert_eq!(unguarded(&read(&file)), [""; 0], "in {}", file.display());
    }
}
