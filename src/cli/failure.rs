//! Turning a failure into a message and an exit code.

use std::io;

use serde::Serialize;
use serde_json::json;

use super::console::write_stderr;
use super::output::one_line;
use crate::{Error, ErrorKind};

/// A command line that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Usage {
    message: String,
    hint: String,
}

/// Ends the program with this code, when the output has already said why.
#[derive(Debug, thiserror::Error)]
#[error("exit code {0}")]
pub struct Exit(pub u8);

impl Usage {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            hint: hint.into(),
        }
    }

    pub fn target_comes_first(target: &str, command: &str) -> Self {
        Self::new(
            "the target comes before the command",
            format!("try `rattach {target} {command}`"),
        )
    }

    /// Keeps the first paragraph of clap's message, and its tip if it has one.
    pub fn from_clap(error: &clap::Error) -> Self {
        let text = error.to_string();
        let lines = text.trim_start_matches("error: ").lines().map(str::trim);
        let message: Vec<_> = lines.clone().take_while(|line| !line.is_empty()).collect();
        let tip = lines.clone().find_map(|line| line.strip_prefix("tip: "));
        Self::new(message.join(" "), tip.unwrap_or("see `rattach --help`"))
    }
}

/// A failure as it is shown on standard error.
#[derive(Serialize)]
pub struct Failure {
    kind: ErrorKind,
    message: String,
    hint: Option<String>,
}

impl Failure {
    /// The message and the hint, on one line each.
    pub fn text(&self) -> String {
        let mut text = format!("rattach: {}\n", one_line(&self.message));
        if let Some(hint) = &self.hint {
            text += &format!("hint: {}\n", one_line(hint));
        }
        text
    }
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        Self {
            kind: error.kind(),
            message: error.to_string(),
            hint: super::hints::hint(error),
        }
    }
}

impl From<&anyhow::Error> for Failure {
    fn from(error: &anyhow::Error) -> Self {
        if let Some(error) = error.downcast_ref::<Error>() {
            return error.into();
        }
        if let Some(usage) = error.downcast_ref::<Usage>() {
            return Self {
                kind: ErrorKind::Usage,
                message: usage.message.clone(),
                hint: Some(usage.hint.clone()),
            };
        }
        Self {
            kind: ErrorKind::Failed,
            message: error.to_string(),
            hint: None,
        }
    }
}

pub fn exit_code(kind: ErrorKind) -> u8 {
    match kind {
        ErrorKind::Failed => 1,
        ErrorKind::Usage => 2,
        ErrorKind::NoJvm => 3,
        ErrorKind::Permission => 4,
        ErrorKind::Unattachable => 5,
        ErrorKind::Timeout => 6,
        ErrorKind::LostOutput => 7,
        ErrorKind::Interrupted => 130,
    }
}

/// Prints the error, unless there is nothing more to say, and returns the exit code.
pub fn report(error: anyhow::Error, json: bool) -> u8 {
    if let Some(Exit(code)) = error.downcast_ref() {
        return *code;
    }
    if let Some(help) = error.downcast_ref::<clap::Error>() {
        return match help.print() {
            Ok(()) => help.exit_code() as u8,
            Err(cause) => report(cause.into(), json),
        };
    }
    // The only I/O that the commands do themselves is printing.
    let error = match error.downcast::<io::Error>() {
        Ok(cause) => Error::Output(cause).into(),
        Err(other) => other,
    };
    if error.downcast_ref().is_some_and(is_closed_pipe) {
        return 0;
    }
    let failure = Failure::from(&error);
    if json {
        write_stderr(&format!("{}\n", json!({"error": failure})));
    } else {
        write_stderr(&failure.text());
    }
    exit_code(failure.kind)
}

/// Whether the reader of the output has seen enough, as in `| head`.
pub fn is_closed_pipe(error: &Error) -> bool {
    matches!(error, Error::Output(cause) if cause.kind() == io::ErrorKind::BrokenPipe)
}
