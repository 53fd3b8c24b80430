//! The lines that `watch` prints.

use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use serde::Serialize;

use crate::cli::output::{Output, one_line};
use crate::cli::printer::Printable;
use crate::{Health, Jvm};

#[derive(Serialize)]
pub struct Entry {
    time: String,
    event: &'static str,
    pid: u32,
    message: String,
    /// The alarm that led to a capture.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    /// The bundle that a capture wrote.
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
}

impl Entry {
    pub fn new(jvm: &Jvm, event: &'static str, message: impl ToString) -> Self {
        Self {
            time: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
            event,
            pid: jvm.pid(),
            message: message.to_string(),
            reason: None,
            path: None,
        }
    }

    pub fn reason(mut self, alarm: Health) -> Self {
        self.reason = Some(alarm.name());
        self
    }

    pub fn path(mut self, bundle: &Path) -> Self {
        self.path = Some(bundle.to_string_lossy().into_owned());
        self
    }
}

impl Printable for Entry {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        let message = one_line(&self.message);
        writeln!(out, "{} {} {}: {message}", self.time, self.pid, self.event)
    }
}
