//! The table, in parts that run side by side.

mod certificates;
mod downloads;
mod files;
mod flags;
pub mod oidc;
pub mod plugins;
pub mod pods;
mod proxies;
mod users;

/// How docs/cli.md names the disagreements that several parts meet.
const FORGIVEN: &str = "Slips that kubectl refuses";
const FLAG_WINS: &str = "A flag beside the kubeconfig's other form";
