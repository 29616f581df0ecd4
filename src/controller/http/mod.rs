//! Accepts HTTP connections, and bounds what any caller can hold on to.

mod routes;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tracing::{debug, info};

use super::context::Context;
use super::runtime::tasks::{self, Tasks};
use crate::instance::ListenAddress;

/// For each port. One more closes the oldest, so that idle callers cannot lock the probes out.
const MAX_CONNECTIONS: usize = 256;
const MAX_HEADER_BYTES: usize = 32 * 1024;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

pub(super) async fn start(context: &Arc<Context>, tasks: &mut Tasks) -> anyhow::Result<()> {
    let flags = &context.settings.flags;
    let main = bind(&flags.listen_addr).await.context("cannot listen on --listen-addr")?;
    let metrics =
        bind(&flags.listen_metrics_addr).await.context("cannot listen on --listen-metrics-addr")?;
    info!(http = %main.local_addr()?, metrics = %metrics.local_addr()?, "listening");
    tasks.spawn("HTTP", serve(context.clone(), main, routes::main(context.clone())));
    tasks.spawn("metrics", serve(context.clone(), metrics, routes::metrics(context.clone())));
    Ok(())
}

async fn bind(address: &ListenAddress) -> std::io::Result<TcpListener> {
    match &address.host {
        Some(host) => TcpListener::bind((host.as_str(), address.port)).await,
        None => {
            // The first takes both families; the second is for a host without IPv6.
            let any = [
                (Ipv6Addr::UNSPECIFIED, address.port).into(),
                (Ipv4Addr::UNSPECIFIED, address.port).into(),
            ];
            TcpListener::bind::<&[std::net::SocketAddr]>(&any).await
        }
    }
}

async fn serve(context: Arc<Context>, listener: TcpListener, router: Router) -> Infallible {
    let flags = &context.settings.flags;
    let mut http = http1::Builder::new();
    // With one request a connection, a limit on the connection's life bounds all of it.
    http.timer(TokioTimer::new())
        .keep_alive(false)
        .header_read_timeout(flags.read_timeout)
        .max_buf_size(MAX_HEADER_BYTES);
    let lifetime = flags.read_timeout + flags.write_timeout;
    let mut connections = JoinSet::new();
    let mut oldest_first = VecDeque::<AbortHandle>::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(ended) = connections.join_next() => {
                tasks::unless_cancelled(ended);
                continue;
            }
        };
        let Ok((stream, _)) =
            accepted.inspect_err(|cause| debug!(%cause, "cannot accept a connection"))
        else {
            sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            continue;
        };
        oldest_first.retain(|connection| !connection.is_finished());
        if oldest_first.len() == MAX_CONNECTIONS {
            oldest_first.pop_front().inspect(|oldest| oldest.abort());
        }
        let connection =
            http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));
        oldest_first
            .push_back(connections.spawn(async move { drop(timeout(lifetime, connection).await) }));
    }
}
