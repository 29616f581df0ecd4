//! kubectl's connection flags, and the client that they describe.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;

use crate::connect::{ClusterChoice, Overrides};
use crate::duration;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// Kubeconfig file [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Kubeconfig context [default: the current one]
    #[arg(long)]
    pub context: Option<String>,
    /// Namespace [default: the context's]
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// Stands in for the context's namespace. Unlike `-n`, it may differ from a file's.
    #[arg(skip)]
    pub fallback_namespace: Option<String>,
    #[arg(skip)]
    pub kubectl: KubectlFlags,
}

// kubectl's less common flags.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Kubeconfig overrides")]
pub struct KubectlFlags {
    #[command(flatten)]
    overrides: Overrides,
    /// How long to wait for one reply, such as 30s; 0 leaves the default
    #[arg(long, value_name = "DURATION", value_parser = duration::parse_or_seconds)]
    request_timeout: Option<Duration>,
}

pub struct Cluster {
    pub client: kube::Client,
    /// `-n`, else the context's namespace.
    pub namespace: String,
}

impl ClusterFlags {
    /// Reads the kubeconfig and sends no request.
    pub async fn config(&self) -> anyhow::Result<kube::Config> {
        let mut config = self.choice().config().await?;
        config.read_timeout = self.request_timeout().or(config.read_timeout);
        Ok(config)
    }

    pub fn request_timeout(&self) -> Option<Duration> {
        self.kubectl.request_timeout.filter(|timeout| !timeout.is_zero())
    }

    pub async fn connect(&self) -> anyhow::Result<Cluster> {
        let config = self.config().await.context("cannot read the kubeconfig")?;
        let namespace = self.given_namespace().unwrap_or(&config.default_namespace).clone();
        Ok(Cluster { client: config.try_into()?, namespace })
    }

    /// `-n`, else the context's namespace, with no runtime and no credentials.
    pub fn default_namespace(&self) -> anyhow::Result<String> {
        self.given_namespace().cloned().map_or_else(|| self.choice().default_namespace(), Ok)
    }

    fn given_namespace(&self) -> Option<&String> {
        self.namespace.as_ref().or(self.fallback_namespace.as_ref())
    }

    fn choice(&self) -> ClusterChoice {
        ClusterChoice {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            overrides: self.kubectl.overrides.clone(),
        }
    }
}

/// Runs a command's cluster work. Offline commands never start a runtime.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
