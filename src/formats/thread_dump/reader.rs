//! Finding dumps and their threads among the lines of a file or a log.
//!
//! A `raw` line is as the file has it, with any prefix that a log has added. Each `take_` method
//! tells whether it has understood its line.

use std::borrow::Cow;
use std::io;

use memchr::memmem;

use super::BANNER;
use super::builder::Builder;
use super::deadlock_report::REPORT_START;
use super::header::{Header, Style};
use super::json::{self, Progress};
use super::lines::{self, Prefix};
use super::open_name::{OpenName, Outcome};
use crate::formats::text;
use crate::snapshot::Snapshot;

/// How `jhsdb` and `jstack -F` begin a dump.
const DEBUGGER_BANNER: &str = "JVM version is ";
/// The key with which a dump in JSON begins.
const JSON_KEY: &str = "\"threadDump\"";
/// How the line begins that follows HotSpot's last thread.
pub const END_MARKER: &str = "JNI global ref";
/// Words that show that the frames after a log's line are an exception's.
const EXCEPTION_WORDS: [&str; 3] = ["Exception", "Error", "Caused by"];

pub struct Reader<F> {
    sink: F,
    dump: Builder,
    prefix: Prefix,
    open_name: Option<OpenName>,
    /// Whether lines that turned out to be no name are being read a second time.
    is_rereading: bool,
    /// The limit that a dump had passed when it ended.
    excess: Option<io::Error>,
    json: Option<json::Scanner>,
    /// The last line that ended in a time. A dump has such a line before its first thread.
    time: Option<String>,
    /// The last word of the line after that, where `Thread.dump_to_file` has its version.
    version: Option<String>,
}

impl<F: FnMut(Snapshot)> Reader<F> {
    pub fn new(sink: F) -> Self {
        Self {
            sink,
            dump: Builder::default(),
            prefix: Prefix::default(),
            open_name: None,
            is_rereading: false,
            excess: None,
            json: None,
            time: None,
            version: None,
        }
    }

    pub fn check_limits(&mut self) -> io::Result<()> {
        match self.excess.take().or_else(|| self.dump.usage.excess()) {
            Some(excess) => Err(excess),
            None => Ok(()),
        }
    }

    pub fn cut_off(&mut self) {
        self.dump.is_cut |= !self.dump.has_ended;
    }

    /// Ends the last dump. `unterminated` is what came after the last line end.
    pub fn finish(mut self, unterminated: &[u8]) -> io::Result<()> {
        let had_open_thread = self.dump.has_open_thread();
        let is_half_a_frame = unterminated.contains(&b'(') && !unterminated.contains(&b')');
        let is_line_cut = if unterminated.trim_ascii().is_empty() {
            false
        } else if is_half_a_frame && self.json.is_none() {
            true
        } else {
            !self.take_line(unterminated)
        };
        if self.dump.style == Style::Plain {
            // This style has no end marker, so the remains of a header count as a sign too.
            self.dump.is_cut |= had_open_thread && (is_line_cut || self.open_name.is_some());
        } else {
            self.dump.is_cut |= is_line_cut && self.dump.has_open_thread();
        }
        self.give_up_name();
        self.end_dump();
        match self.excess {
            Some(excess) => Err(excess),
            None => Ok(()),
        }
    }

    pub fn take_line(&mut self, raw: &[u8]) -> bool {
        let is_understood = if self.take_known_frame(raw) {
            true
        } else if let Some(restored) = lines::restore(raw) {
            self.take_restored_line(restored.as_bytes())
        } else {
            self.take_restored_line(raw)
        };
        if is_understood {
            self.dump.count_line(raw);
        }
        is_understood
    }

    /// The fast path: nine lines in ten are frames that the dump has had before.
    #[inline(always)]
    fn take_known_frame(&mut self, raw: &[u8]) -> bool {
        let frame = raw.strip_prefix(b"\tat ");
        let Some(frame) = frame.or_else(|| raw.strip_prefix(b"    at ")) else {
            return false;
        };
        self.open_name.is_none() && self.dump.add_known_frame(frame)
    }

    fn take_restored_line(&mut self, raw: &[u8]) -> bool {
        let stripped = self.prefix.strip(raw);
        if stripped.is_none() && self.prefix.is_on_every_line {
            // Another service has written this line into the same log, and may begin its own dump.
            self.note_time(&text(raw));
            return self.take_banner(raw);
        }
        let bytes = stripped.unwrap_or(raw);
        if self.take_json_line(bytes) {
            return true;
        }

        let line = text(bytes);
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
                    return self.take_restored_line(raw);
                }
            }
        }
        if is_in_name || self.take_inner_line(&line) {
            self.prefix.is_on_every_line |= stripped.is_some() && self.prefix.is_set();
            return true;
        }
        self.take_boundary(raw, &line)
    }

    #[inline]
    fn take_json_line(&mut self, line: &[u8]) -> bool {
        let Some(scanner) = &mut self.json else {
            return false;
        };
        let progress = scanner.feed(line, &mut self.dump);
        if progress != Progress::More {
            self.dump.has_ended = progress == Progress::Done;
            self.end_dump();
        }
        progress != Progress::Broken
    }

    /// Reads the lines again that were taken for the start of a name.
    fn give_up_name(&mut self) {
        let Some(name) = self.open_name.take() else {
            return;
        };
        self.is_rereading = true;
        // The first line can only matter as a banner. It must not end the thread before it.
        self.take_banner(&name.raw_lines[0]);
        for raw in &name.raw_lines[1..] {
            self.take_restored_line(raw);
        }
        self.is_rereading = false;
    }

    /// Takes a line that continues a thread or the report of deadlocks.
    fn take_inner_line(&mut self, line: &str) -> bool {
        let trimmed = lines::trim(line);
        if self.dump.may_be_report_line(trimmed) && self.dump.take_report_line(line) {
            return true;
        }
        if trimmed.is_empty() {
            self.dump.saw_blank_line();
            return true;
        }
        self.dump.take_stack_line(trimmed)
    }

    /// Takes a line that begins a thread, or begins or ends a dump.
    fn take_boundary(&mut self, raw: &[u8], line: &str) -> bool {
        let trimmed = lines::trim(line);
        if let Some(header) = Header::parse(trimmed) {
            self.begin_thread(header);
            return true;
        }
        if trimmed.starts_with(END_MARKER) {
            self.dump.saw_end_marker();
            return true;
        }
        let may_be_name = Header::may_continue(trimmed) && !trimmed.starts_with(JSON_KEY);
        if may_be_name && !self.is_rereading {
            self.open_name = Some(OpenName::new(raw, line));
            return false;
        }
        if self.take_banner(raw) {
            return true;
        }
        // A header may stand behind a prefix that is not known yet.
        if let Some((start, header)) = Header::find(&text(raw)) {
            self.prefix = Prefix::new(&raw[..start.min(raw.len())]);
            self.begin_thread(header);
            return true;
        }
        self.skip_line(trimmed);
        false
    }

    /// Takes a line that begins a dump. What stands before the banner is the log's prefix.
    fn take_banner(&mut self, raw: &[u8]) -> bool {
        if let Some((prefix, rest)) = split_at_mark(raw, BANNER) {
            self.begin_dump(prefix);
            let vm = rest.trim().trim_end_matches(':');
            if !vm.is_empty() {
                self.dump.snapshot.vm = Some(vm.to_owned());
            }
        } else if let Some((prefix, version)) = split_at_mark(raw, DEBUGGER_BANNER) {
            self.begin_dump(prefix);
            self.dump.snapshot.vm = Some(version.trim().to_owned());
            self.dump.is_from_debugger = true;
        } else if let Some((prefix, rest)) = split_at_mark(raw, JSON_KEY)
            && rest.trim_start().starts_with(':')
        {
            self.begin_dump(prefix.strip_suffix(b"{").unwrap_or(prefix));
            self.dump.style = Style::Json;
            self.json = Some(json::Scanner::default());
            self.prefix.is_on_every_line = self.prefix.is_set();
            self.take_json_line(rest.as_bytes());
        } else if self.dump.is_empty()
            && let Some((prefix, _)) = split_at_mark(raw, REPORT_START)
        {
            self.prefix = Prefix::new(prefix);
            self.dump.take_report_line(REPORT_START);
        } else {
            return false;
        }
        true
    }

    /// Passes over a line that is part of no thread, but may precede a dump.
    fn skip_line(&mut self, line: &str) {
        let is_time = self.note_time(line);
        if !is_time && self.time.is_some() && self.version.is_none() {
            self.version = line.rsplit(' ').next().map(str::to_owned);
        }
        // The frames of a logged exception must not be added to the last thread.
        let is_exception = || EXCEPTION_WORDS.iter().any(|word| line.contains(word));
        if !self.dump.style.has_end_marker() || is_exception() {
            self.dump.end_thread_if_it_has_frames();
        }
    }

    /// Remembers the time with which a line ends, and tells whether there is one.
    fn note_time(&mut self, line: &str) -> bool {
        let Some(time) = lines::time_at_end(line) else {
            return false;
        };
        self.time = Some(time.to_owned());
        self.version = None;
        true
    }

    fn begin_thread(&mut self, header: Header) {
        self.open_name = None;
        if !self.dump.accepts(&header) {
            self.end_dump();
        }
        if self.dump.is_empty() && header.style == Style::Plain {
            self.dump.snapshot.time = self.time.take();
            self.dump.snapshot.vm = self.version.take();
        }
        self.dump.begin_thread(header);
    }

    fn begin_dump(&mut self, prefix: &[u8]) {
        self.open_name = None;
        self.end_dump();
        self.prefix = Prefix::new(prefix);
        self.dump.has_banner = true;
        // The time is the dump's only if no other line has come between it and the banner.
        let time = self.time.take();
        if self.version.is_none() {
            self.dump.snapshot.time = time;
        }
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

/// What stands before and after the first `mark` in a line.
fn split_at_mark<'a>(raw: &'a [u8], mark: &str) -> Option<(&'a [u8], Cow<'a, str>)> {
    let start = memmem::find(raw, mark.as_bytes())?;
    Some((&raw[..start], text(&raw[start + mark.len()..])))
}
