//! kubectl's connection flags, and the client that they describe.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use crate::connect::{ClusterChoice, Connection, Loaded, Overrides, Patience, Retries};
use crate::duration;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// Kubeconfig file [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE", value_parser = OsStringValueParser::new().map(PathBuf::from))]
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
    #[command(flatten)]
    kubectl: Deferred,
    #[arg(skip)]
    loaded: Arc<Loaded>,
}

// kubectl's less common flags.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Kubeconfig overrides")]
struct KubectlFlags {
    #[command(flatten)]
    overrides: Overrides,
    /// How long to wait for one reply, such as 30s; 0 leaves the default
    #[arg(long, value_name = "DURATION", value_parser = duration::parse_or_seconds)]
    request_timeout: Option<Duration>,
}

/// Adds the flags only to the command that runs, as adding them to all would slow every start.
#[derive(Clone, Default)]
struct Deferred(KubectlFlags);

impl Args for Deferred {
    fn augment_args(command: Command) -> Command {
        command.defer(with_kubectl_flags)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Deferred {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        KubectlFlags::from_arg_matches(matches).map(Self)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0.update_from_arg_matches(matches)
    }
}

/// Completes a command that has [`ClusterFlags`] now, and not when it runs.
pub fn with_kubectl_flags(command: Command) -> Command {
    KubectlFlags::augment_args(command.defer(std::convert::identity))
        .mut_args(|arg| if is_for_cluster(&arg) { as_go_reads(arg) } else { arg })
}

fn is_for_cluster(arg: &Arg) -> bool {
    matches!(arg.get_help_heading(), Some("Cluster" | "Kubeconfig overrides"))
}

/// Lets a switch take `=false`, and a flag be repeated.
pub fn as_go_reads(arg: Arg) -> Arg {
    match arg.get_action() {
        ArgAction::SetTrue => {
            let id = arg.get_id().clone();
            arg.action(ArgAction::Set)
                .overrides_with(id)
                .value_parser(clap::builder::BoolishValueParser::new())
                .value_name("BOOL")
                .num_args(0..=1)
                .require_equals(true)
                .required(false)
                .default_value("false")
                .default_missing_value("true")
                .hide_default_value(true)
                .hide_possible_values(true)
        }
        ArgAction::Set => {
            let id = arg.get_id().clone();
            arg.overrides_with(id)
        }
        _ => arg,
    }
}

pub struct Cluster {
    pub client: kube::Client,
    /// `-n`, else the context's namespace.
    pub namespace: String,
}

impl ClusterFlags {
    pub fn request_timeout(&self) -> Option<Duration> {
        self.kubectl.0.request_timeout.filter(|timeout| !timeout.is_zero())
    }

    /// Gets the credentials, and sends no request to the cluster.
    pub async fn connect(&self) -> anyhow::Result<Cluster> {
        self.connect_with(Retries::WhileBusy).await
    }

    pub async fn connect_with(&self, retries: Retries) -> anyhow::Result<Cluster> {
        let patience = Patience { timeout: self.request_timeout(), retries };
        let Connection { client, namespace } = self.choice().connect(patience).await?;
        Ok(Cluster { client, namespace: self.given_namespace().cloned().unwrap_or(namespace) })
    }

    /// `-n`, else the context's namespace, with no runtime and no credentials.
    pub fn default_namespace(&self) -> anyhow::Result<String> {
        self.given_namespace().cloned().map_or_else(|| self.choice().default_namespace(), Ok)
    }

    fn given_namespace(&self) -> Option<&String> {
        self.namespace.as_ref().or(self.fallback_namespace.as_ref())
    }

    fn choice(&self) -> ClusterChoice<'_> {
        ClusterChoice {
            kubeconfig: self.kubeconfig.as_deref(),
            context: self.context.as_deref(),
            overrides: &self.kubectl.0.overrides,
            loaded: &self.loaded,
        }
    }
}

/// Runs a command's cluster work. Offline commands never start a runtime.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
