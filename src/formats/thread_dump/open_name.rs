//! A header whose name has line breaks. Only its last line shows that it is one.

use super::header::{Header, Style};
use super::lines;
use super::stack_line::StackLine;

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
    /// The first line was a whole header, of a style that we do not know, and this line belongs under it.
    WasWhole(Header),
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
        if self.raw_lines.len() == 1
            && matches!(
                StackLine::parse(trimmed, Style::Other),
                Some(StackLine::State(_) | StackLine::Frame(_))
            )
            && let Some(header) = Header::of_unknown_style(&self.text)
        {
            return Outcome::WasWhole(header);
        }
        if self.raw_lines.len() == LINE_LIMIT
            || self.text.len() + line.len() > BYTE_LIMIT
            || self.is_ended_by(trimmed)
        {
            return Outcome::NoName;
        }
        let opening = if self.text.starts_with('#') {
            "#1 \""
        } else {
            "\""
        };
        let may_close = line.contains('"') && Header::parse(&format!("{opening}{line}")).is_some();
        self.text.push('\n');
        self.text.push_str(line);
        self.raw_lines.push(raw.to_owned());
        match may_close.then(|| Header::parse(&self.text)).flatten() {
            Some(header) => Outcome::Closed(header),
            None => Outcome::StillOpen,
        }
    }

    /// Whether the line has a quoted name of its own. After a banner it may stand behind a new dump's prefix.
    fn is_ended_by(&self, line: &str) -> bool {
        line.matches('"').nth(1).is_some()
            && (line.starts_with(['"', '#'])
                || Header::find(line).is_some() && self.text.contains(super::BANNER))
    }
}
