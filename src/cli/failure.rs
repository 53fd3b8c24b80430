//! Turning a failure into a message and an exit code.

use std::io::{self, Write};

use crate::{Error, ErrorKind};
use serde_json::json;

use super::output::one_line;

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

    pub fn from_clap(error: &clap::Error) -> Self {
        let text = error.to_string();
        let lines = text.trim_start_matches("error: ").lines().map(str::trim);
        let message: Vec<_> = lines.clone().take_while(|line| !line.is_empty()).collect();
        let tip = lines.clone().find_map(|line| line.strip_prefix("tip: "));
        Self::new(message.join(" "), tip.unwrap_or("see `rattach --help`"))
    }
}

pub fn code(kind: ErrorKind) -> u8 {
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

pub fn report(error: &anyhow::Error, json: bool) -> u8 {
    if let Some(Exit(code)) = error.downcast_ref() {
        return *code;
    }
    if let Some(help) = error.downcast_ref::<clap::Error>() {
        return help.print().map_or_else(
            |cause| report(&cause.into(), json),
            |()| help.exit_code() as u8,
        );
    }
    // The only I/O that the commands do themselves is printing.
    let printing = error
        .downcast_ref::<io::Error>()
        .map(|cause| Error::Output(io::Error::new(cause.kind(), cause.to_string())));
    let (kind, message, hint) = match (
        printing.as_ref().or(error.downcast_ref()),
        error.downcast_ref::<Usage>(),
    ) {
        (Some(error), _) if is_closed_pipe(error) => return 0,
        (Some(error), _) => (error.kind(), error.to_string(), error.hint()),
        (_, Some(usage)) => (
            ErrorKind::Usage,
            usage.message.clone(),
            Some(usage.hint.clone()),
        ),
        _ => (ErrorKind::Failed, error.to_string(), None),
    };
    let text = match json {
        true => format!(
            "{}\n",
            json!({"error": {"kind": kind, "message": message, "hint": hint}})
        ),
        false => lines(&message, hint.as_deref()),
    };
    let _ = io::stderr().write_all(text.as_bytes());
    code(kind)
}

pub fn lines(message: &str, hint: Option<&str>) -> String {
    let hint = hint
        .map(|hint| format!("hint: {}\n", one_line(hint)))
        .unwrap_or_default();
    format!("rattach: {}\n{hint}", one_line(message))
}

/// The reader has seen enough, as in `| head`.
pub fn is_closed_pipe(error: &Error) -> bool {
    matches!(error, Error::Output(cause) if cause.kind() == io::ErrorKind::BrokenPipe)
}
