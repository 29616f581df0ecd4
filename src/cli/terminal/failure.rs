//! How a command ends: 0 for success, 1 for a finding or failure, 2 for misuse.

use std::io::Write;
use std::process::ExitCode;

/// Flags that make no sense, alone or together.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misuse(pub String);

pub fn exit_code(result: anyhow::Result<()>) -> ExitCode {
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    note(format_args!("error: {error:#}"));
    ExitCode::from(if error.is::<Misuse>() { 2 } else { 1 })
}

/// Writes one message to stderr.
pub fn note(message: impl std::fmt::Display) {
    // With stderr closed there is nowhere left to complain.
    let _ = writeln!(std::io::stderr(), "{}", printable(&message.to_string()));
}

/// Escapes control characters, so that text from a file or a cluster cannot drive the terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\n' {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}
