//! `tenantseal keys`

mod backup;
mod export;
mod import;
mod in_files;
mod list;
mod renew;
mod retire;
mod store;

/// List, renew, back up, restore and retire a keyring's keys
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  tenantseal keys list -n red-system")]
pub enum Keys {
    List(list::List),
    Renew(renew::Renew),
    Backup(backup::Fetch),
    Export(export::Export),
    Import(import::Import),
    Retire(retire::Retire),
}

impl Keys {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::List(command) => command.run().await,
            Self::Renew(command) => command.run().await,
            Self::Backup(command) => command.run().await,
            Self::Export(command) => command.run().await,
            Self::Import(command) => command.run().await,
            Self::Retire(command) => command.run().await,
        }
    }
}
