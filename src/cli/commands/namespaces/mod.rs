//! `tenantseal namespaces`

mod joining;
mod listed;
mod overview;
mod pruning;

use anyhow::Result;
use itertools::Itertools;

use crate::api::Namespace;
use crate::cli::cluster::site::InstanceFlags;

/// Change which namespaces a controller serves, with no restart
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  tenantseal namespaces add red-staging -n red-system")]
pub enum Namespaces {
    Add(listed::Add),
    /// Stop serving each namespace, and leave its SealedSecrets and Secrets
    #[command(after_help = "Example:\n  tenantseal namespaces remove red-qa -n red-system")]
    Remove(Change),
    Join(joining::Join),
    /// Take back what `join` did, and leave each namespace's SealedSecrets, Secrets and copies
    #[command(after_help = "Example:\n  tenantseal namespaces leave red-pr-42 -n red-ci")]
    Leave(Change),
    List(overview::List),
    Prune(pruning::Prune),
}

#[derive(clap::Args)]
pub struct Change {
    /// The namespaces
    #[arg(required = true, value_name = "NAME", value_delimiter = ',')]
    names: Vec<Namespace>,
    #[command(flatten)]
    target: InstanceFlags,
}

impl Change {
    fn names(&self) -> Vec<&Namespace> {
        self.names.iter().unique().collect()
    }
}

impl Namespaces {
    pub async fn run(self) -> Result<()> {
        match self {
            Self::Add(add) => add.run().await,
            Self::Remove(change) => {
                let (site, installed) = listed::open(&change.target).await?;
                listed::remove(&site.client, &installed, &change.names()).await
            }
            Self::Join(join) => join.run().await,
            Self::Leave(change) => joining::leave(&change).await,
            Self::List(list) => list.run().await,
            Self::Prune(prune) => prune.run().await,
        }
    }
}
