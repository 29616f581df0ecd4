//! Prints the path of each named tool, and installs it first if need be.

use clap::Parser;
use clap::builder::PossibleValuesParser;
use tenantseal_e2e::Tool;
use tenantseal_e2e::tools::Toolbox;

/// Print the path of each tool at its pinned version, installing it if it is missing.
#[derive(Parser)]
struct Args {
    #[arg(required = true, value_parser = PossibleValuesParser::new(Tool::ALL.map(|tool| tool.pin().program)))]
    programs: Vec<String>,
    /// Also build the released tenantseal, for the upgrade test
    #[arg(long)]
    released: bool,
}

fn main() -> anyhow::Result<()> {
    let toolbox = Toolbox::from_env();
    let args = Args::parse();
    if args.released {
        println!("{}", toolbox.released()?.cli.display());
    }
    for program in args.programs {
        for pin in Tool::ALL.map(Tool::pin).iter().filter(|pin| pin.program == program) {
            println!("{}", toolbox.get(pin)?.display());
        }
    }
    Ok(())
}
