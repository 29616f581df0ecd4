//! Holds the source to the map in docs/architecture.md: a part uses only parts that come before it.

use std::path::Path;

use regex::Regex;

/// For each folder, its parts from the bottom up.
const ORDERS: [(&str, &[&str]); 3] = [
    (
        "",
        &[
            "duration",
            "crypto",
            "template",
            "api",
            "keyring",
            "sealing",
            "manifest",
            "instance",
            "connect",
            "controller",
            "cli",
        ],
    ),
    (
        "controller",
        &[
            "runtime",
            "metrics",
            "policy",
            "client",
            "pool",
            "lease",
            "keys",
            "context",
            "backup",
            "claims",
            "reconcile",
            "worker",
            "http",
        ],
    ),
    ("cli", &["terminal", "cluster", "files", "recipient", "commands"]),
];

/// The modules that a file names with `crate::` or `super::`, each as a path from the root.
fn modules_used(module: &[&str], source: &str) -> Vec<Vec<String>> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let paths = Regex::new(r"\b(crate::|(?:super::)+)((?:\w+::)*)(\w+|\{[^}]*)").unwrap();
    let first_words = Regex::new(r"(?:^|[{,])\s*(\w+)").unwrap();
    let mut used = Vec::new();
    for (_, [root, middle, last]) in paths.captures_iter(code).map(|found| found.extract()) {
        let kept = if root == "crate::" {
            0
        } else {
            module.len().saturating_sub(root.matches("super").count())
        };
        for word in first_words.captures_iter(last) {
            let path = module[..kept]
                .iter()
                .copied()
                .chain(middle.split_terminator("::"))
                .chain([&word[1]]);
            used.push(path.map(str::to_owned).collect());
        }
    }
    used
}

fn offence(module: &[&str], used: &[String]) -> Option<String> {
    let used: Vec<_> = used.iter().map(String::as_str).collect();
    let goes_up = ORDERS.iter().any(|(folder, order)| {
        let rank = |path: &[&str]| {
            let inside = if folder.is_empty() { path } else { path.strip_prefix(&[*folder])? };
            order.iter().position(|part| Some(part) == inside.first())
        };
        rank(module).zip(rank(&used)).is_some_and(|(ours, theirs)| ours < theirs)
    });
    let is_forbidden = match (module, used.as_slice()) {
        (["cli", "commands", ours, ..], ["cli", "commands", theirs, ..]) => ours != theirs,
        (["cli", ..], ["controller", ..]) => true,
        (["connect" | "crypto", ..], [theirs, ..]) => *theirs != module[0] && *theirs != "duration",
        _ => false,
    };
    (goes_up || is_forbidden).then(|| format!("{} uses {}", module.join("::"), used.join("::")))
}

#[test]
fn no_part_uses_one_above_it_and_no_command_another() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut offences = Vec::new();
    for entry in
        walkdir::WalkDir::new(&root).into_iter().flatten().filter(|it| it.file_type().is_file())
    {
        let path = entry.path().strip_prefix(&root).unwrap().with_extension("");
        let module: Vec<_> =
            path.iter().map(|part| part.to_str().unwrap()).filter(|it| *it != "mod").collect();
        if !module.iter().any(|part| part.ends_with("tests")) {
            let used = modules_used(&module, &std::fs::read_to_string(entry.path()).unwrap());
            offences.extend(used.iter().filter_map(|used| offence(&module, used)));
        }
    }
    assert!(offences.is_empty(), "{}", offences.join("\n"));
}

#[test]
fn an_import_from_above_is_found_however_it_is_written() {
    for source in [
        "use super::worker::Duty;",
        "use crate::controller::{runtime, worker};",
        "crate::cli::main()",
    ] {
        let module = ["controller", "keys"];
        assert!(
            modules_used(&module, source).iter().any(|used| offence(&module, used).is_some()),
            "{source}"
        );
    }
}
