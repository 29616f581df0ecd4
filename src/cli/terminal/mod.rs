//! What a command tells whoever ran it: results on stdout, messages on stderr, and an exit code.

mod failure;
mod report;
mod text;

pub use failure::{Misuse, describe, exit_code, note, refusal_text, warn};
pub use report::{OutputFlag, age, print, say, say_json, short_key, table, table_of};
pub use text::one_line;
