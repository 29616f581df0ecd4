//! The age envelope. Two clusters and a recovery key are in `guides`, which follows the manual.

mod controller;
mod offline;
mod rollback;
mod support;
