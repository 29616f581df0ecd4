//! The `tenantseal-controller` process: it starts the long-lived tasks and ends with the first that dies.

mod claims;
mod client;
mod config;
mod flag_values;
mod flags;
mod http;
mod keys;
mod lease;
mod logging;
mod metrics;
mod namespaces;
mod pool;
mod reconcile;
mod tasks;
mod waiting;
mod worker;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context as _;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tracing::{error, info};

use client::ApiServer;
use config::Config;
use flags::Flags;
use keys::{KeyView, Keys};
use lease::{Elector, Leadership};
use metrics::Metrics;
use pool::Pool;
use tasks::Tasks;

/// What all tasks share.
struct Context {
    config: Config,
    /// Refuses to start a write unless this replica leads.
    api: ApiServer,
    leadership: Leadership,
    /// None until the keyring has been read or made.
    keys: watch::Receiver<Option<Arc<KeyView>>>,
    pool: Pool,
    metrics: Metrics,
}

#[cfg(test)]
pub fn command() -> clap::Command {
    Flags::definition()
}

/// Runs the controller with the arguments of this process.
pub fn main() -> ExitCode {
    let flags = Flags::from_command_line();
    logging::start(&flags);
    tasks::log_panics();
    let result = set_process_limits().and_then(|()| {
        // Requests cost little CPU; RSA and templates have threads of their own.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let result = runtime.block_on(run(flags));
        runtime.shutdown_background();
        result
    });
    result.map_or_else(
        |cause| {
            error!("{cause:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn set_process_limits() -> anyhow::Result<()> {
    const NO_DUMPS: &str = "cannot turn core dumps off, and one would hold the keys";
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).context(NO_DUMPS)?;
    // The limit does not stop a dump that the kernel pipes to a program.
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
        .context(NO_DUMPS)?;
    // Each namespace holds a connection for each of its watches.
    let files = getrlimit(Resource::Nofile);
    if let Err(cause) = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }) {
        tracing::debug!(%cause, "cannot raise the limit on open files");
    }
    Ok(())
}

async fn run(flags: Flags) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let renewal_requests = signal(SignalKind::user_defined1())?;

    let connection = crate::connect::for_controller(flags.kubeconfig.as_deref()).await?;
    let config = Config::new(flags, &connection.namespace)?;
    let pool = Pool::for_available_cpus().context("cannot start threads")?;
    let (version, cpus) = (env!("CARGO_PKG_VERSION"), pool.cpus());
    info!(version, id = %config.id, home = %config.home, cpus, "starting");
    let unfenced = ApiServer::new(connection.client, config.watch_timeout);
    let (mut elector, leadership) = Elector::new(&config, unfenced.clone())?;
    let (key_views, keys) = watch::channel(None);
    let context = Arc::new(Context {
        api: unfenced.for_work(leadership.clone(), config.request_quota),
        config,
        leadership,
        keys,
        pool,
        metrics: Metrics::new(),
    });

    let mut tasks = Tasks::default();
    http::start(&context, &mut tasks).await?;
    let keys = Keys::new(context.clone());
    tasks.spawn("keyring", keys::keep(context.clone(), keys.clone(), key_views, renewal_requests));
    tasks.spawn("namespaces", namespaces::serve_while_leading(context.clone()));
    let result = tokio::select! {
        cause = tasks.first_death_beside("leader election", elector.run()) => Err(cause),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    tasks.stop().await;
    keys.save_before_exit().await;
    elector.resign().await;
    info!("stopped");
    result
}

#[cfg(all(test, target_os = "linux"))]
#[test]
fn not_even_a_piped_core_dump_is_made() {
    use rustix::process::{DumpableBehavior, dumpable_behavior};
    set_process_limits().unwrap();
    assert_eq!(dumpable_behavior(), Ok(DumpableBehavior::NotDumpable));
}
