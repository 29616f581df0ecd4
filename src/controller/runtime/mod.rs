//! What every part of the controller stands on: logs, tasks, waiting and back-off.

mod backoff;
pub mod logging;
pub mod tasks;
pub mod waiting;

pub use backoff::{Backoff, Pace};
