//! The files in the repository that are made from the code.

use std::fs;
use std::path::Path;

use clap::{Arg, Command};
use itertools::Itertools;

pub const NOTICE: &str = "Written by scripts/generate; do not edit.";

/// Under `scripts/generate`, writes the file first.
#[track_caller]
pub fn assert_current(file: &str, expected: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    if std::env::var_os("TENANTSEAL_REGENERATE").is_some() {
        fs::write(&path, expected).unwrap();
    }
    let shipped = fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    assert!(shipped == expected, "{file} is stale: run scripts/generate");
}

fn cell(text: &str) -> String {
    text.split_whitespace().join(" ").replace('|', "\\|").replace('<', "&lt;")
}

fn flag_row(arg: &Arg) -> String {
    let placeholder = arg.get_value_names().into_iter().flatten().join(" ");
    let choices = arg.get_possible_values().iter().map(|choice| choice.get_name()).join("\\|");
    let value = match () {
        () if !arg.get_action().takes_values() || arg.is_require_equals_set() => None,
        () if choices.is_empty() => Some(placeholder.replace('|', "\\|")),
        () => Some(choices),
    };
    let short = arg.get_short().map(|short| format!("-{short},"));
    let long = arg.get_long().map(|long| format!("--{long}"));
    let usage = [short, long, value].into_iter().flatten().join(" ");
    let defaults = arg.get_default_values().iter().map(|value| value.to_string_lossy()).join(",");
    let default = match defaults.as_str() {
        "" | "false" => String::new(),
        default => format!(" [default: {default}]"),
    };
    let help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    format!("| `{usage}` | {} |\n", cell(&(help + &default)))
}

fn flag_table<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
    let is_listed = |arg: &&Arg| !arg.is_hide_set() && arg.get_id() != "help";
    match args.filter(is_listed).map(flag_row).join("") {
        rows if rows.is_empty() => rows,
        rows => format!("\n| Flag | Meaning |\n|---|---|\n{rows}"),
    }
}

fn is_for_cluster(arg: &Arg) -> bool {
    matches!(arg.get_help_heading(), Some("Cluster" | "Kubeconfig overrides"))
}

fn sections(parent: &str, command: &Command) -> String {
    let path = format!("{parent} {}", command.get_name());
    if command.has_subcommands() {
        let below = command.get_subcommands().filter(|below| below.get_name() != "help");
        return below.map(|below| sections(&path, below)).join("");
    }
    let table = flag_table(command.get_arguments().filter(|arg| !is_for_cluster(arg)));
    format!("\n## {path}\n\n{}.\n{table}", command.get_about().unwrap())
}

#[cfg(unix)]
#[test]
fn shipped_flag_reference_is_current() {
    let (mut cli, mut controller) = (crate::cli::command(), crate::instance::Flags::definition());
    cli.build();
    controller.build();
    let commands = cli.get_subcommands().filter(|command| command.get_name() != "help");
    let for_cluster = cli.find_subcommand("seal").unwrap().get_arguments();
    let page = format!(
        "<!-- {NOTICE} -->\n# Flags\n\n\
         `--help` shows the same, with examples.\n\n\
         ## tenantseal-controller\n\n\
         Each flag is also read from `SEALED_SECRETS_<FLAG_IN_CAPITALS>`. A switch takes `--flag` or \
         `--flag=false`.\n{}\n\
         ## tenantseal\n\nThe commands that can use a cluster share these.\n{}{}\n\
         ## tenantseal as kubeseal\n\nWith no command, it takes kubeseal's flags.\n{}",
        flag_table(controller.get_arguments()),
        flag_table(for_cluster.filter(|arg| is_for_cluster(arg))),
        commands.map(|command| sections("tenantseal", command)).join(""),
        flag_table(cli.get_arguments()),
    );
    assert_current("docs/flags.md", &page);
}
