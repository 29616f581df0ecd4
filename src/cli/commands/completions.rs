//! `tenantseal completions`

use clap_complete::Shell;

use crate::cli::terminal::print;

/// Print a script that completes commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  tenantseal completions bash > ~/.local/share/bash-completion/completions/tenantseal
  tenantseal completions fish > ~/.config/fish/completions/tenantseal.fish")]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(Args { shell }: Args, mut program: clap::Command) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program, "tenantseal", &mut script);
    print(&String::from_utf8(script)?)
}
