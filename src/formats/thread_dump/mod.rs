//! The one parser of thread dumps. It takes bytes as they come, and holds only the dump that it is in.
//!
//! Nothing depends on indentation or blank lines, which logs and tickets do not preserve.

mod builder;
mod deadlock_report;
mod header;
mod json;
mod lines;
mod stack_line;
#[cfg(test)]
mod tests;

use std::io::{self, Write};

use memchr::memmem;

use crate::formats::text;
use crate::threads::Snapshot;
use builder::Builder;
use header::{Header, Style};
use lines::{Prefix, Splitter};
pub use stack_line::INCOMPLETE;
use stack_line::StackLine;

/// What the banner of a forced dump has in place of the VM's name.
pub const FROM_MEMORY: &str = "read from memory";
/// What the banner of a forced dump says after that, if the locks could not be read.
pub const WITHOUT_LOCKS: &str = "without locks";
/// How many lines a thread's name may span.
const NAME_LINES: usize = 64;

/// Hands each dump to `sink` as soon as it has ended.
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
            json: None,
            time: None,
            version: None,
        };
        Self { splitter: Splitter::default(), reader }
    }

    pub fn finish(mut self) {
        let unterminated = self.splitter.rest();
        let is_half = unterminated.contains(&b'(') && !unterminated.contains(&b')');
        let is_cut = !unterminated.trim_ascii().is_empty()
            && (is_half && self.reader.json.is_none() || !self.reader.line(unterminated));
        self.reader.dump.cut |= is_cut && self.reader.dump.has_open_thread();
        self.reader.end_dump();
    }
}

impl<F: FnMut(Snapshot)> Write for Parser<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.splitter.feed(bytes, |line| _ = self.reader.line(line));
        Ok(bytes.len())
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
pub fn parse_written<E>(write: impl FnOnce(&mut (dyn Write + Send)) -> Result<(), E>) -> Result<Snapshot, E> {
    let mut whole: Option<Snapshot> = None;
    let mut parser = Parser::new(|part: Snapshot| match &mut whole {
        Some(whole) => whole.threads.extend(part.threads),
        None => whole = Some(part),
    });
    write(&mut parser)?;
    parser.finish();
    Ok(whole.unwrap_or_default())
}

struct Reader<F> {
    sink: F,
    dump: Builder,
    prefix: Prefix,
    /// The lines so far of what may be a header whose name has line breaks, and their number.
    open_name: Option<(String, usize)>,
    json: Option<json::Scanner>,
    /// The last lines that looked like a dump's time and version, which come before its first thread.
    time: Option<String>,
    version: Option<String>,
}

impl<F: FnMut(Snapshot)> Reader<F> {
    /// Tells whether the line was understood.
    fn line(&mut self, raw: &[u8]) -> bool {
        // Nine lines in ten are frames that we have seen before.
        if let Some(frame) = raw.strip_prefix(b"\tat ").or_else(|| raw.strip_prefix(b"    at "))
            && self.open_name.is_none()
            && self.dump.add_known_frame(frame)
        {
            return true;
        }
        match lines::restore(raw) {
            Some(restored) => self.restored_line(restored.as_bytes()),
            None => self.restored_line(raw),
        }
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
        if self.continue_name(&line) || self.within_dump(&line) {
            self.prefix.is_on_every_line |= own.is_some() && self.prefix.is_set();
            return true;
        }
        self.start_of_something(raw, &line)
    }

    fn json_line(&mut self, line: &[u8]) -> bool {
        let progress = self.json.as_mut().map(|scanner| scanner.feed(line, &mut self.dump));
        if progress != Some(json::Progress::More) {
            self.dump.ended = progress == Some(json::Progress::Done);
            self.end_dump();
        }
        progress != Some(json::Progress::Broken)
    }

    fn continue_name(&mut self, line: &str) -> bool {
        let Some((mut header, count)) = self.open_name.take() else { return false };
        let trimmed = lines::trim(line);
        if count == 1
            && matches!(StackLine::parse(trimmed, Style::Other), Some(StackLine::State(_) | StackLine::Frame(_)))
        {
            // It was a whole header, of a style that we do not know.
            if let Some(header) = Header::of_unknown_style(&header) {
                self.begin_thread(header);
                return false;
            }
        }
        let starts_anew = trimmed.starts_with(['"', '#']) && trimmed.matches('"').count() > 1
            || trimmed.starts_with("Full thread dump");
        if starts_anew || count == NAME_LINES {
            return false;
        }
        header = format!("{header}\n{line}");
        match Header::parse(&header).filter(|_| line.contains('"')) {
            Some(header) => self.begin_thread(header),
            None => self.open_name = Some((header, count + 1)),
        }
        true
    }

    fn within_dump(&mut self, line: &str) -> bool {
        let line = lines::trim(line);
        if line.is_empty() {
            self.dump.saw_blank_line();
            return true;
        }
        self.dump.deadlock_report_line(line) || self.dump.stack_line(line)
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
        if self.banner(raw) {
            return true;
        }
        if Header::may_continue(trimmed) {
            self.open_name = Some((line.trim_start().to_owned(), 1));
            return false;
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
        let find = |mark: &[u8]| memmem::find(raw, mark).map(|at| (at, text(&raw[at + mark.len()..])));
        if let Some((at, vm)) = find(b"Full thread dump") {
            self.begin_dump(&raw[..at]);
            self.dump.snapshot.vm = Some(vm.trim().trim_end_matches(':').to_owned()).filter(|vm| !vm.is_empty());
        } else if let Some((at, version)) = find(b"JVM version is ") {
            self.begin_dump(&raw[..at]);
            self.dump.snapshot.vm = Some(version.trim().to_owned());
            self.dump.is_from_debugger = true;
        } else if let Some((at, rest)) = find(b"\"threadDump\"").filter(|(_, rest)| rest.trim_start().starts_with(':'))
        {
            self.begin_dump(raw[..at].strip_suffix(b"{").unwrap_or(&raw[..at]));
            self.dump.style = Style::Json;
            self.json = Some(json::Scanner::default());
            self.prefix.is_on_every_line = self.prefix.is_set();
            self.json_line(rest.as_bytes());
        } else if let Some((at, _)) = find(b"Found one Java-level deadlock").filter(|_| self.dump.is_empty()) {
            self.prefix = Prefix::new(&raw[..at]);
            self.dump.deadlock_report_line("Found one Java-level deadlock:");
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
            || ["Exception", "Error", "Caused by"].iter().any(|word| line.contains(word))
        {
            self.dump.end_thread_if_begun();
        }
    }

    fn begin_thread(&mut self, header: Header) {
        if !self.dump.accepts(&header) {
            self.end_dump();
        }
        if self.dump.is_empty() && header.style == Style::Plain {
            (self.dump.snapshot.time, self.dump.snapshot.vm) = (self.time.take(), self.version.take());
        }
        self.dump.begin_thread(header);
    }

    fn begin_dump(&mut self, prefix: &[u8]) {
        self.end_dump();
        self.prefix = Prefix::new(prefix);
        self.dump.has_banner = true;
        self.dump.snapshot.time = self.time.take().filter(|_| self.version.is_none());
    }

    fn end_dump(&mut self) {
        self.json = None;
        if let Some(snapshot) = std::mem::take(&mut self.dump).finish() {
            (self.sink)(snapshot);
        }
    }
}
