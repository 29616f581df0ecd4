//! The controller's behaviour on a real API server, one file for each.

mod all_namespaces;
mod bad_objects;
mod bitnami_flags;
mod claims;
mod drift;
mod http_api;
mod immutable;
mod interop;
mod isolation;
mod metrics;
mod ownership;
mod process;
mod renewal;
mod replicas;
mod scopes;
mod service_proxy;
mod status;
mod support;
mod takeover;
mod templates;
