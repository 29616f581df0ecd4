//! How a command ends: 0 for success, 1 for a finding or failure, 2 for misuse.

use std::io::Write;
use std::process::ExitCode;

use kube::core::Status;

use super::text::{one_line, printable};

/// Flags that make no sense, alone or together.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misuse(pub String);

pub fn exit_code(result: anyhow::Result<()>) -> ExitCode {
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    if let Some(usage) = error.downcast_ref::<clap::Error>() {
        let text = usage.to_string();
        // clap colours its message, and quotes an argument as it is.
        if printable(&text) == text {
            usage.exit();
        }
        note(text.trim_end());
        return ExitCode::from(2);
    }
    note(format_args!("error: {}", describe(&error)));
    ExitCode::from(if error.is::<Misuse>() { 2 } else { 1 })
}

/// An error with its causes, each said once.
pub fn describe(error: &anyhow::Error) -> String {
    let mut parts: Vec<String> = Vec::new();
    for cause in error.chain() {
        // kube's own texts hold `Debug` output, names of types, and quotes from the reply.
        let (text, is_last) = match cause.downcast_ref() {
            Some(kube::Error::Api(status)) => (refusal_text(status), true),
            Some(kube::Error::SerdeError(_)) => {
                ("the API server's reply is malformed".into(), true)
            }
            Some(kube::Error::Service(_) | kube::Error::HyperError(_)) => continue,
            _ => (cause.to_string(), false),
        };
        if !parts.last().is_some_and(|outer| outer.ends_with(&text)) {
            parts.push(text);
        }
        if is_last {
            break;
        }
    }
    parts.join(": ")
}

/// Why the API server refused a request, in one line.
pub fn refusal_text(status: &Status) -> String {
    let message = one_line(&format!("{:.1000}", status.message.trim()));
    match status.code {
        401 => {
            "the API server does not accept your credentials (Unauthorized); log in again".into()
        }
        code if message.is_empty() => format!("the API server answered {code}"),
        _ => message,
    }
}

/// Writes one message to stderr.
pub fn note(message: impl std::fmt::Display) {
    // With stderr closed there is nowhere left to complain.
    let _ = writeln!(std::io::stderr(), "{}", printable(&message.to_string()));
}

/// Writes one line to stderr, about something that does not stop the command.
pub fn warn(message: impl std::fmt::Display) {
    note(format_args!("warning: {}", one_line(&message.to_string())));
}
