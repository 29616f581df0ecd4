//! What commands that read or write users' files share.

pub mod batch;
pub mod clear_text;
pub mod digests;
pub mod editing;
pub mod encrypted;
pub mod folders;
mod held_keys;
pub mod loose;
pub mod losses;
pub mod moves;
pub mod overwrite;
pub mod passed_over;
pub mod private_keys;
pub mod recovery;
pub mod saving;
pub mod streams;
pub mod suffix;
pub mod survey;
pub mod texts;
pub mod values;
