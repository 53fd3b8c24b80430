//! Standard output. On a terminal, control characters in the JVM's text are escaped.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;

use anstyle::Style;
use tabwriter::TabWriter;

use crate::report::escape_controls;

/// The control characters that a terminal gets as they are.
const LAYOUT: &[char] = &['\n', '\t'];

/// A line that grows beyond this is written in pieces, so that memory stays bounded.
const LONGEST_LINE: usize = 1 << 20;

pub struct Output {
    /// This is not `Stdout`, which looks for line ends in everything and hides some failures.
    file: BufWriter<File>,
    /// On a terminal, the line so far. It is escaped whole, so that no character is split.
    line: Option<Vec<u8>>,
}

impl Output {
    pub fn stdout() -> io::Result<Self> {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        Ok(Self {
            line: file.is_terminal().then(Vec::new),
            file: BufWriter::with_capacity(32 << 10, file),
        })
    }

    pub fn is_terminal(&self) -> bool {
        self.line.is_some()
    }

    pub fn json(&mut self, value: &impl serde::Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut *self, value)?;
        writeln!(self)
    }

    /// Writes `text`, in `style` if this is a terminal that wants colour.
    pub fn styled(&mut self, style: Style, text: &str) -> io::Result<()> {
        if !self.is_terminal() || !wants_colour() {
            return self.write_all(text.as_bytes());
        }
        self.flush()?;
        let escaped = escape_controls(text, LAYOUT);
        write!(self.file, "{style}{escaped}{style:#}")
    }

    /// Writes rows in aligned columns.
    pub fn table<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> io::Result<()> {
        let mut table = TabWriter::new(self);
        writeln!(table, "{}", header.join("\t"))?;
        for row in rows {
            writeln!(table, "{}", row.map(|cell| one_line(&cell)).join("\t"))?;
        }
        table.flush()
    }

    fn write_pending_line(&mut self) -> io::Result<()> {
        let Some(line) = &mut self.line else {
            return Ok(());
        };
        let escaped = escape_controls(&crate::formats::text(line), LAYOUT);
        line.clear();
        self.file.write_all(escaped.as_bytes())
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(line) = &mut self.line else {
            return self.file.write(bytes);
        };
        let taken = match bytes.iter().rposition(|&byte| byte == b'\n') {
            Some(newline) => newline + 1,
            None => bytes.len(),
        };
        line.extend_from_slice(&bytes[..taken]);
        if line.ends_with(b"\n") || line.len() > LONGEST_LINE {
            self.write_pending_line()?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.write_pending_line()?;
        self.file.flush()
    }
}

fn wants_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Text for a place where it must not start a line or column of its own, terminal or not.
pub fn one_line(text: &str) -> String {
    escape_controls(text, &[])
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    match value {
        Some(value) => value.to_string(),
        None => "-".into(),
    }
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec_short().to_string()
}
