//! Lines, and what a log has put in front of them.

use super::BANNER;
use crate::formats::starts_with_any;

/// The lines that Markdown takes for headings, because HotSpot underlines them.
const HEADINGS: &[&str] = &["Found ", "Java stack information", BANNER];
/// A longer line is taken in pieces, so that a file without line ends cannot fill the memory.
const LINE_LIMIT: usize = 4 << 20;
/// Every line is compared with the prefix, so longer text before a dump is taken for none.
const PREFIX_LIMIT: usize = 1024;

/// Splits a stream at LF, CRLF or CR.
#[derive(Default)]
pub struct Splitter {
    partial: Vec<u8>,
    after_cr: bool,
}

impl Splitter {
    pub fn feed(&mut self, bytes: &[u8], mut line: impl FnMut(&[u8])) {
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', bytes) {
            let ends_crlf =
                self.after_cr && end == start && self.partial.is_empty() && bytes[end] == b'\n';
            if !self.partial.is_empty() {
                self.partial.extend_from_slice(&bytes[start..end]);
                line(&self.partial);
                self.partial.clear();
            } else if !ends_crlf {
                line(&bytes[start..end]);
            }
            start = end + 1;
            self.after_cr = bytes[end] == b'\r';
        }
        self.partial.extend_from_slice(&bytes[start..]);
        if self.partial.len() > LINE_LIMIT {
            let rest = self.partial.split_off(seam(&self.partial));
            line(&std::mem::replace(&mut self.partial, rest));
        }
    }

    /// What came after the last line end.
    pub fn rest(&self) -> &[u8] {
        &self.partial
    }
}

/// Where an overlong line is best divided: before its last escaped line end, or else before its last
/// quote. Either leaves a piece that can be told for what it is.
fn seam(line: &[u8]) -> usize {
    let half = line.len() / 2;
    let escape = memchr::memmem::rfind(&line[half..], b"\\n");
    let seam = escape.or_else(|| memchr::memrchr(b'"', &line[half..]));
    seam.map_or(line.len(), |at| half + at)
}

/// What stood before the first line of a dump, such as `Jan 02 14:35:30 host java[7]:` or
/// `app-1 |`. Other lines have it too, with other times.
#[derive(Default)]
pub struct Prefix {
    shape: Vec<u8>,
    /// Whether the lines under a header have it too. A logger puts it only before the first line
    /// of a message.
    pub is_on_every_line: bool,
}

impl Prefix {
    pub fn new(example: &[u8]) -> Self {
        if example.len() > PREFIX_LIMIT {
            return Self::default();
        }
        // The sign of a Markdown heading stands before one line only.
        let length = example.iter().rposition(|byte| !b"# \t".contains(byte));
        Self {
            shape: example[..length.map_or(0, |last| last + 1)].to_vec(),
            is_on_every_line: false,
        }
    }

    pub fn is_set(&self) -> bool {
        !self.shape.is_empty()
    }

    /// The line after the prefix, if it has the prefix.
    pub fn strip<'a>(&self, mut line: &'a [u8]) -> Option<&'a [u8]> {
        if !self.is_set() {
            return Some(line);
        }
        let mut at = 0;
        while let Some(&expected) = self.shape.get(at) {
            // A time or a counter may have any digits, and any padding before them.
            let is_number = expected.is_ascii_digit() && !self.names_replica(at);
            let (found, wanted) = if is_number {
                (digits_in(line), digits_in(&self.shape[at..]))
            } else if expected == b' ' {
                (blanks_in(line), blanks_in(&self.shape[at..]))
            } else {
                (usize::from(line.first() == Some(&expected)), 1)
            };
            if found == 0 {
                return None;
            }
            line = &line[found..];
            at += wanted;
        }
        Some(line.strip_prefix(b" ").unwrap_or(line))
    }

    /// Whether the digit at `at` tells replicas apart, as in `app-2`, and so must match exactly.
    fn names_replica(&self, at: usize) -> bool {
        matches!(self.shape[..at], [.., letter, b'-' | b'_'] if letter.is_ascii_alphabetic())
    }
}

/// The number of digits with which `bytes` begins.
#[inline(always)]
fn digits_in(bytes: &[u8]) -> usize {
    let mut length = 0;
    while let Some(b'0'..=b'9') = bytes.get(length) {
        length += 1;
    }
    length
}

fn blanks_in(bytes: &[u8]) -> usize {
    bytes.len() - bytes.trim_ascii_start().len()
}

/// Removes indentation, which syslog writes as `#011` and others as `\t`, and the sign of a heading.
pub fn trim(line: &str) -> &str {
    let mut line = line.trim();
    if !line.starts_with(['#', '\\', '\u{feff}']) {
        return line;
    }
    while let Some(rest) = line.strip_prefix("#011").or(line.strip_prefix("\\t")) {
        line = rest.trim_start();
    }
    let heading = line.trim_start_matches(['#', ' ']);
    if starts_with_any(heading, HEADINGS) {
        return heading;
    }
    line.trim_start_matches('\u{feff}')
}

/// The time with which a line ends, as `2027-01-02 14:35:30[.123]` or `2027-01-02T14:35:30.1Z`.
pub fn time_at_end(line: &str) -> Option<&str> {
    const SHAPE: &[u8] = b"0000-00-00?00:00:00";
    let time = if line.ends_with('Z') {
        line.rsplit(' ').next()?
    } else {
        let before_digits = line.trim_end_matches(|c: char| c.is_ascii_digit());
        let seconds_end = before_digits.strip_suffix('.').unwrap_or(line).len();
        line.get(seconds_end.checked_sub(SHAPE.len())?..)?
    };
    let fits = |(found, wanted): (u8, &u8)| match wanted {
        b'0' => found.is_ascii_digit(),
        b'?' => true,
        _ => found == *wanted,
    };
    let is_time = time.len() >= SHAPE.len() && time.bytes().zip(SHAPE).all(fits);
    is_time.then_some(time)
}
