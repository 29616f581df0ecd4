//! Connecting: one table of settings that kubectl and tenantseal must treat alike.
//!
//! Every test runs in a network of its own, where only its mocks listen.

mod case;
mod commands;
mod mocks;
mod pki;
mod renewal;
mod table;
mod world;
