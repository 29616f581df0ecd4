//! The `tenantseal` command.

mod cluster;
mod commands;
mod files;
mod recipient;
mod terminal;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{Args, FromArgMatches, Subcommand};
use commands::kubeseal::flags::{self, Flags};
use commands::{Command, kubeseal};

const ABOUT: &str =
    "Seal Kubernetes Secrets for git, and run their controller without being a cluster admin";
const EXAMPLES: &str = "Examples:
  tenantseal create generic db --generate password -w db.yaml
  tenantseal seal -f secret.yaml -w sealed.yaml
  tenantseal --cert cert.pem -o yaml < secret.yaml

With no command, each flag is also read from SEALED_SECRETS_<FLAG>, and kubeseal's logging flags are
accepted and ignored.";

/// The commands, and beside them kubeseal's flags.
pub fn command() -> clap::Command {
    let root = flags::with_go_syntax(Flags::augment_args(clap::Command::new("tenantseal")));
    Command::augment_subcommands(root)
        .args_conflicts_with_subcommands(true)
        .about(ABOUT)
        .after_help(EXAMPLES)
}

/// Runs the `tenantseal` command with the arguments of this process.
pub fn main() -> ExitCode {
    terminal::exit_code(run(std::env::args_os().collect()))
}

fn run(arguments: Vec<OsString>) -> anyhow::Result<()> {
    let matches = match arguments.get(1).map(|first| first.as_encoded_bytes()) {
        None if std::io::stdin().is_terminal() => {
            command().arg_required_else_help(true).get_matches_from(arguments)
        }
        None | Some([] | [b'-', ..]) => flags::matches(command(), arguments),
        Some(_) => command().get_matches_from(arguments),
    };
    match matches.subcommand() {
        Some(_) => Command::from_arg_matches(&matches)?.run(command),
        None => kubeseal::run(Flags::read(&matches)?),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_explains_itself_with_an_example() {
        super::command().debug_assert();
        let mut waiting = vec![("tenantseal".to_owned(), super::command())];
        let mut summaries = std::collections::HashSet::new();
        while let Some((path, command)) = waiting.pop() {
            let help = command.clone().render_long_help().to_string();
            let examples = help.split_once("\nExample").map_or("", |(_, examples)| examples);
            assert!(examples.contains(&path), "`{path} --help` shows no example");
            let about = command.get_about().map(ToString::to_string);
            assert!(
                about.is_some() && summaries.insert(about),
                "`{path}` has no summary of its own"
            );
            for arg in command.get_arguments().filter(|arg| !arg.is_hide_set()) {
                assert!(arg.get_help().is_some(), "`{path}` does not explain {}", arg.get_id());
            }
            let below = command.get_subcommands();
            waiting.extend(below.map(|sub| (format!("{path} {}", sub.get_name()), sub.clone())));
        }
    }
}
