//! The step that writes a command's value as text or as JSON.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use super::console::Console;
use super::output::Output;

/// What a command has found or done. Its serialized form is the command's JSON.
pub trait Printable: Serialize + Sized {
    fn write_text(&self, out: &mut Output) -> io::Result<()>;

    /// A note for standard error, which comes after the value so that it does not scroll away.
    fn closing_note(&self) -> Option<&str> {
        None
    }

    /// Decides whether the command has succeeded, given how the printing went.
    fn conclude(self, printed: io::Result<()>) -> Result<()> {
        Ok(printed?)
    }
}

pub struct Printer {
    out: Output,
    json: bool,
    console: Arc<Console>,
}

impl Printer {
    pub fn new(out: Output, json: bool, console: Arc<Console>) -> Self {
        Self { out, json, console }
    }

    /// Prints the value at once, in the format that was asked for.
    pub fn print(&mut self, value: impl Printable) -> Result<()> {
        self.console.clear_progress();
        let printed = self.write(&value);
        if let Some(note) = value.closing_note() {
            self.console.note(note);
        }
        value.conclude(printed)
    }

    /// Prints the value of a command whose text is the JVM's own, and so is streamed instead.
    pub fn print_json(&mut self, value: impl Serialize) -> Result<()> {
        Ok(self.out.json(&value)?)
    }

    /// The writer for a command that passes on the JVM's own bytes.
    pub fn output(&mut self) -> &mut Output {
        &mut self.out
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.console.clear_progress();
        self.out.flush()
    }

    fn write(&mut self, value: &impl Printable) -> io::Result<()> {
        if self.json {
            self.out.json(value)?;
        } else {
            value.write_text(&mut self.out)?;
        }
        self.out.flush()
    }
}
