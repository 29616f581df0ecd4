//! What a command tells whoever ran it: results on stdout, messages on stderr, and an exit code.

mod failure;
mod report;

pub use failure::{Misuse, exit_code, note, printable};
pub use report::{OutputFlag, print, say, short_key, table};
