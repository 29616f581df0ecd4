//! Serving namespaces. Each has a worker, which waits on no other. [`gate`] decides whether it may
//! act, [`objects`] and [`entry`] what is to be done, and [`task`] does the I/O.

mod entry;
mod gate;
mod objects;
mod queue;
mod supervisor;
mod task;
mod watched;

pub use supervisor::serve_while_leading;
