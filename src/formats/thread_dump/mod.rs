//! The one parser of thread dumps. It takes bytes as they come, and holds only the dump that it is in.
//!
//! Nothing depends on indentation or blank lines, which logs and tickets do not preserve.

mod builder;
mod deadlock_report;
mod header;
mod json;
mod limits;
mod lines;
mod names;
mod open_name;
mod stack_line;
#[cfg(test)]
mod tests;
mod writer_last;

use std::io::{self, Write};

use memchr::memmem;

use crate::formats::text;
use crate::snapshot::Snapshot;
use builder::Builder;
use header::{Header, Style};
use lines::{Prefix, Splitter};
pub use names::replace_names;
use open_name::{OpenName, Outcome};
pub use stack_line::INCOMPLETE;
pub use writer_last::WriterLast;

/// What the banner of a forced dump has in place of the VM's name.
pub const FROM_MEMORY: &str = "read from memory";
/// What the banner of a forced dump says after that, if the locks could not be read.
pub const WITHOUT_LOCKS: &str = "without locks";
const BANNER: &str = "Full thread dump";
/// After how many bytes at most the limits are checked.
const PIECE_BYTES: usize = 128 << 10;

/// Hands each dump to `sink` as soon as it has ended. A write fails once a dump is over a limit.
pub struct Parser<F> {
    splitter: Splitter,
    reader: Reader<F>,
}

impl<F: FnMut(Snapshot)> Parser<F> {
    pub fn new(sink: F) -> Self {
        let reader = Reader {
            sink,
            dump: Builder::default(),
            prefix: Prefix::default(),
            open_name: None,
            is_rereading: false,
            excess: None,
            json: None,
            time: None,
            version: None,
        };
        Self {
            splitter: Splitter::default(),
            reader,
        }
    }

    /// Says that the input is known to stop early, which the text of a dump does not always show.
    pub fn cut_off(&mut self) {
        self.reader.dump.cut |= !self.reader.dump.ended;
    }

    pub fn finish(mut self) -> io::Result<()> {
        let unterminated = self.splitter.rest();
        let had_open_thread = self.reader.dump.has_open_thread();
        let is_half = unterminated.contains(&b'(') && !unterminated.contains(&b')');
        let is_cut = !unterminated.trim_ascii().is_empty()
            && (is_half && self.reader.json.is_none() || !self.reader.line(unterminated));
        let dump = &mut self.reader.dump;
        if dump.style == Style::Plain {
            // It has no end marker, so only the remains of a header show that more was to come.
            dump.cut |= had_open_thread && (is_cut || self.reader.open_name.is_some());
        } else {
            dump.cut |= is_cut && dump.has_open_thread();
        }
        self.reader.give_up_name();
        self.reader.end_dump();
        self.reader.excess.map_or(Ok(()), Err)
    }
}

impl<F: FnMut(Snapshot)> Write for Parser<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(excess) = self
            .reader
            .excess
            .take()
            .or_else(|| self.reader.dump.usage.excess())
        {
            return Err(excess);
        }
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        self.splitter.feed(piece, |line| _ = self.reader.line(line));
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Parses the text of one dump.
pub fn parse_one(bytes: &[u8]) -> Snapshot {
    parse_written(|parser| parser.write_all(bytes)).unwrap_or_default()
}

/// Parses the one dump that `write` writes. If a thread's name has faked the start of another, the parts are joined.
///
/// A JVM cannot be asked for less, so a dump that is over a limit is kept up to there, as an incomplete one.
pub fn parse_written<E>(
    write: impl FnOnce(&mut (dyn Write + Send)) -> Result<(), E>,
) -> Result<Snapshot, E> {
    let mut whole: Option<Snapshot> = None;
    let parser = Parser::new(|part: Snapshot| match &mut whole {
        Some(whole) => whole.threads.extend(part.threads),
        None => whole = Some(part),
    });
    let mut input = UpToLimit {
        parser,
        is_over: false,
    };
    write(&mut input)?;
    let is_over = input.parser.finish().is_err() || input.is_over;
    let mut whole = whole.unwrap_or_default();
    whole.incomplete |= is_over;
    Ok(whole)
}

/// Discards what the parser no longer takes.
struct UpToLimit<F> {
    parser: Parser<F>,
    is_over: bool,
}

impl<F: FnMut(Snapshot)> Write for UpToLimit<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_over = self.is_over || self.parser.write_all(bytes).is_err();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Reader<F> {
    sink: F,
    dump: Builder,
    prefix: Prefix,
    open_name: Option<OpenName>,
    /// Whether the lines are being read a second time, because they were no name.
    is_rereading: bool,
    /// The limit that a dump had passed when it ended.
    excess: Option<io::Error>,
    json: Option<json::Scanner>,
    /// The last lines that looked like a dump's time and version, which come before its first thread.
    time: Option<String>,
    version: Option<String>,
}

impl<F: FnMut(Snapshot)> Reader<F> {
    /// Tells whether the line was understood.
    fn line(&mut self, raw: &[u8]) -> bool {
        // Nine lines in ten are frames that we have seen before.
        if let Some(frame) = raw
            .strip_prefix(b"\tat ")
            .or_else(|| raw.strip_prefix(b"    at "))
            && self.open_name.is_none()
            && self.dump.add_known_frame(frame)
        {
            self.dump.count_line(raw);
            return true;
        }
        let is_understood = match lines::restore(raw) {
            Some(restored) => self.restored_line(restored.as_bytes()),
            None => self.restored_line(raw),
        };
        if is_understood {
            self.dump.count_line(raw);
        }
        is_understood
    }

    fn restored_line(&mut self, raw: &[u8]) -> bool {
        let own = self.prefix.strip(raw);
        if own.is_none() && self.prefix.is_on_every_line {
            // Another service has written this line into the same log.
            return self.start_of_foreign_dump(raw);
        }
        if self.json.is_some() && self.json_line(own.unwrap_or(raw)) {
            return true;
        }
        let line = text(own.unwrap_or(raw));
        let mut is_in_name = false;
        if let Some(name) = &mut self.open_name {
            match name.add(raw, &line) {
                Outcome::StillOpen => is_in_name = true,
                Outcome::Closed(header) => {
                    self.begin_thread(header);
                    is_in_name = true;
                }
                Outcome::WasWhole(header) => self.begin_thread(header),
                Outcome::NoName => {
                    self.give_up_name();
                    return self.restored_line(raw);
                }
            }
        }
        if is_in_name || self.within_dump(&line) {
            self.prefix.is_on_every_line |= own.is_some() && self.prefix.is_set();
            return true;
        }
        self.start_of_something(raw, &line)
    }

    fn json_line(&mut self, line: &[u8]) -> bool {
        let progress = self
            .json
            .as_mut()
            .map(|scanner| scanner.feed(line, &mut self.dump));
        if progress != Some(json::Progress::More) {
            self.dump.ended = progress == Some(json::Progress::Done);
            self.end_dump();
        }
        progress != Some(json::Progress::Broken)
    }

    /// Reads the lines again that were taken for the start of a name.
    fn give_up_name(&mut self) {
        let Some(name) = self.open_name.take() else {
            return;
        };
        self.is_rereading = true;
        // A quoted line that begins no dump says nothing about the thread before it.
        self.banner(&name.raw_lines[0]);
        for raw in &name.raw_lines[1..] {
            self.restored_line(raw);
        }
        self.is_rereading = false;
    }

    fn within_dump(&mut self, line: &str) -> bool {
        let trimmed = lines::trim(line);
        if self.dump.may_be_deadlock_report(trimmed) && self.dump.deadlock_report_line(line) {
            return true;
        }
        if trimmed.is_empty() {
            self.dump.saw_blank_line();
            return true;
        }
        self.dump.stack_line(trimmed)
    }

    fn start_of_something(&mut self, raw: &[u8], line: &str) -> bool {
        let trimmed = lines::trim(line);
        if let Some(header) = Header::parse(trimmed) {
            self.begin_thread(header);
            return true;
        }
        if trimmed.starts_with("JNI global ref") {
            self.dump.end_of_threads();
            return true;
        }
        let may_be_name = Header::may_continue(trimmed) && !trimmed.starts_with("\"threadDump\"");
        if may_be_name && !self.is_rereading {
            self.open_name = Some(OpenName::new(raw, line));
            return false;
        }
        if self.banner(raw) {
            return true;
        }
        // A header behind a prefix that we have yet to learn.
        if let Some((at, header)) = Header::find(&text(raw)) {
            self.prefix = Prefix::new(&raw[..at.min(raw.len())]);
            self.begin_thread(header);
            return true;
        }
        self.other_line(trimmed);
        false
    }

    fn start_of_foreign_dump(&mut self, raw: &[u8]) -> bool {
        if let Some(time) = lines::time_at_end(&text(raw)) {
            (self.time, self.version) = (Some(time.to_owned()), None);
        }
        self.banner(raw)
    }

    fn banner(&mut self, raw: &[u8]) -> bool {
        let find =
            |mark: &[u8]| memmem::find(raw, mark).map(|at| (at, text(&raw[at + mark.len()..])));
        if let Some((at, vm)) = find(BANNER.as_bytes()) {
            self.begin_dump(&raw[..at]);
            self.dump.snapshot.vm =
                Some(vm.trim().trim_end_matches(':').to_owned()).filter(|vm| !vm.is_empty());
        } else if let Some((at, version)) = find(b"JVM version is ") {
            self.begin_dump(&raw[..at]);
            self.dump.snapshot.vm = Some(version.trim().to_owned());
            self.dump.is_from_debugger = true;
        } else if let Some((at, rest)) =
            find(b"\"threadDump\"").filter(|(_, rest)| rest.trim_start().starts_with(':'))
        {
            self.begin_dump(raw[..at].strip_suffix(b"{").unwrap_or(&raw[..at]));
            self.dump.style = Style::Json;
            self.json = Some(json::Scanner::default());
            self.prefix.is_on_every_line = self.prefix.is_set();
            self.json_line(rest.as_bytes());
        } else if let Some((at, _)) =
            find(b"Found one Java-level deadlock").filter(|_| self.dump.is_empty())
        {
            self.prefix = Prefix::new(&raw[..at]);
            self.dump
                .deadlock_report_line("Found one Java-level deadlock:");
        } else {
            return false;
        }
        true
    }

    fn other_line(&mut self, line: &str) {
        if let Some(time) = lines::time_at_end(line) {
            (self.time, self.version) = (Some(time.to_owned()), None);
        } else if self.time.is_some() && self.version.is_none() {
            self.version = line.rsplit(' ').next().map(str::to_owned);
        }
        // The frames of a logged exception are not the last thread's.
        if !self.dump.style.has_end_marker()
            || ["Exception", "Error", "Caused by"]
                .iter()
                .any(|word| line.contains(word))
        {
            self.dump.end_thread_if_begun();
        }
    }

    fn begin_thread(&mut self, header: Header) {
        self.open_name = None;
        if !self.dump.accepts(&header) {
            self.end_dump();
        }
        if self.dump.is_empty() && header.style == Style::Plain {
            (self.dump.snapshot.time, self.dump.snapshot.vm) =
                (self.time.take(), self.version.take());
        }
        self.dump.begin_thread(header);
    }

    fn begin_dump(&mut self, prefix: &[u8]) {
        self.open_name = None;
        self.end_dump();
        self.prefix = Prefix::new(prefix);
        self.dump.has_banner = true;
        self.dump.snapshot.time = self.time.take().filter(|_| self.version.is_none());
    }

    fn end_dump(&mut self) {
        self.json = None;
        self.dump.end_thread();
        if let Some(excess) = self.dump.usage.excess() {
            self.excess = Some(excess);
        }
        if let Some(snapshot) = std::mem::take(&mut self.dump).finish() {
            (self.sink)(snapshot);
        }
    }
}
