//! The one table of permissions, and the manifests built from it.

mod cluster;
mod definition;
mod permissions;
#[cfg(test)]
mod tests;
mod workload;

pub use cluster::{CRD_NAME, cluster_manifests};
pub use definition::{Instance, KeyringAddress, flag_value, parse_namespace_list, switch_value};
pub use permissions::{Place, Right};
pub use workload::Workload;
