//! A header whose name has line breaks. Only its last line shows that it is one.

use super::deadlock_report::WAITS;
use super::header::Header;
use super::stack_line::StackLine;
use super::{BANNER, lines};
use crate::formats::starts_with_any;

/// How far a thread's name may reach.
const LINE_LIMIT: usize = 64;
const BYTE_LIMIT: usize = 64 << 10;

/// The lines so far of what may be such a header.
pub struct OpenName {
    text: String,
    /// The lines as they came, to be read again if they were no name.
    pub raw_lines: Vec<Vec<u8>>,
}

pub enum Outcome {
    StillOpen,
    /// The line has ended the header.
    Closed(Header),
    /// The first line was a whole header, of an unknown style, and this line belongs under it.
    WasWhole(Header),
    /// The first line named a waiter in a report of deadlocks that has lost its heading.
    WasWaiter,
    /// The line begins something else, so the earlier ones were no name.
    NoName,
}

impl OpenName {
    pub fn new(raw: &[u8], line: &str) -> Self {
        Self {
            text: line.trim_start().to_owned(),
            raw_lines: vec![raw.to_owned()],
        }
    }

    pub fn add(&mut self, raw: &[u8], line: &str) -> Outcome {
        let trimmed = lines::trim(line);
        if self.text.trim_end().ends_with("\":") && starts_with_any(trimmed, WAITS) {
            return Outcome::WasWaiter;
        }
        if let Some(header) = self.as_wrapped(trimmed) {
            return Outcome::Closed(header);
        }
        if begins_a_stack(trimmed)
            && let Some(header) = self.as_whole()
        {
            return Outcome::WasWhole(header);
        }
        let is_too_long =
            self.raw_lines.len() == LINE_LIMIT || self.text.len() + line.len() > BYTE_LIMIT;
        if is_too_long || self.has_own_name(trimmed) {
            return Outcome::NoName;
        }
        self.text.push('\n');
        self.text.push_str(line);
        self.raw_lines.push(raw.to_owned());
        if self.may_close(line)
            && let Some(header) = Header::parse(&self.text)
        {
            return Outcome::Closed(header);
        }
        Outcome::StillOpen
    }

    /// The header of an unknown style that the first line is, if only blank lines have followed.
    pub fn as_whole(&self) -> Option<Header> {
        let text = self.text.trim_end();
        if text.contains('\n') {
            return None;
        }
        Header::of_unknown_style(text)
    }

    /// The header that a mail program has wrapped between its fields.
    fn as_wrapped(&self, line: &str) -> Option<Header> {
        if self.raw_lines.len() > 1 || line.contains('"') || !line.contains("id=") {
            return None;
        }
        Header::parse(&format!("{} {line}", self.text))
    }

    /// Whether the line ends as a header does. This spares parsing all the lines for each new one.
    fn may_close(&self, line: &str) -> bool {
        let is_plain = self.text.starts_with('#');
        let opening = if is_plain { "#1 \"" } else { "\"" };
        line.contains('"') && Header::parse(&format!("{opening}{line}")).is_some()
    }

    /// Whether the line has a quoted name of its own. After a banner, that name may stand behind
    /// the prefix of a new dump.
    fn has_own_name(&self, line: &str) -> bool {
        let has_two_quotes = line.matches('"').nth(1).is_some();
        if !has_two_quotes {
            return false;
        }
        line.starts_with(['"', '#']) || Header::find(line).is_some() && self.text.contains(BANNER)
    }
}

fn begins_a_stack(line: &str) -> bool {
    use StackLine::*;
    matches!(
        StackLine::parse(line),
        Some(State(..) | Frame(_) | Lock(_) | Owner(_))
    )
}
