//! Finding dumps and their threads among the lines of a file or a log.
//!
//! A `raw` line is as the file has it, with any prefix that a log has added. Each `take_` method
//! tells whether it has understood its line.

mod boundaries;
mod wrapped;

use std::io;

use super::builder::Builder;
use super::deadlock_report::REPORT_START;
use super::header::Style;
use super::json::{Progress, dump_to_file, thread_list};
use super::lines::{self, Prefix};
use super::open_name::{OpenName, Outcome};
use super::preface::Preface;
use super::{javacore, labelled};
use crate::formats::{hs_err, text};
use crate::snapshot::Snapshot;

/// How the line begins that follows HotSpot's last thread.
pub const END_MARKER: &str = "JNI global ref";

pub struct Reader<F> {
    sink: F,
    /// Whether the text comes straight from a JVM. Whatever looks like markup or like another form
    /// is then part of a thread's name.
    pub is_verbatim: bool,
    dump: Builder,
    prefix: Prefix,
    preface: Preface,
    open_name: Option<OpenName>,
    /// Whether lines that turned out to be no name are being read a second time.
    is_rereading: bool,
    has_seen_text: bool,
    /// The last line with a quote that was passed over.
    quoted_line: Vec<u8>,
    /// How many treatments have been undone to get the present line.
    restorations: usize,
    /// The limit that a dump had passed when it ended, or the reason why a form is refused.
    failure: Option<io::Error>,
    json: Option<dump_to_file::Scanner>,
    list: Option<thread_list::Scanner>,
    crash_report: Option<hs_err::Reader>,
}

impl<F: FnMut(Snapshot)> Reader<F> {
    pub fn new(sink: F) -> Self {
        Self {
            sink,
            is_verbatim: false,
            dump: Builder::default(),
            prefix: Prefix::default(),
            preface: Preface::default(),
            open_name: None,
            is_rereading: false,
            has_seen_text: false,
            quoted_line: Vec::new(),
            restorations: 0,
            failure: None,
            json: None,
            list: None,
            crash_report: None,
        }
    }

    pub fn check_limits(&mut self) -> io::Result<()> {
        match self.failure.take().or_else(|| self.dump.usage.excess()) {
            Some(failure) => Err(failure),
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
        } else if is_half_a_frame && had_open_thread && self.json.is_none() {
            true
        } else {
            // A line that is not understood ends a thread, unless it may be the start of one that is.
            !self.take_line(unterminated) && self.dump.may_go_on_with(&text(unterminated))
        };
        self.dump.is_cut |= had_open_thread && is_line_cut && !self.dump.has_ended;
        self.give_up_name();
        self.end_dump();
        match self.failure {
            Some(failure) => Err(failure),
            None => Ok(()),
        }
    }

    #[inline(always)]
    pub fn take_line(&mut self, raw: &[u8]) -> bool {
        if self.take_plain_frame(raw) {
            self.dump.count_line(raw);
            return true;
        }
        self.take_other_line(raw)
    }

    /// The fast path: nine lines in ten are frames, and the dump has had most of them before.
    #[inline(always)]
    fn take_plain_frame(&mut self, raw: &[u8]) -> bool {
        if self.open_name.is_some() {
            return false;
        }
        let mut line = raw;
        if self.prefix.is_on_every_line {
            line = self.prefix.strip(raw).unwrap_or_default();
        }
        match line {
            [b'\t', b'a', b't', b' ', frame @ ..]
            | [b' ', b' ', b' ', b' ', b'a', b't', b' ', frame @ ..] => {
                self.dump.add_plain_frame(frame)
            }
            _ => false,
        }
    }

    fn take_other_line(&mut self, raw: &[u8]) -> bool {
        if !self.is_verbatim
            && let Some(is_understood) = self.take_wrapped(raw)
        {
            return is_understood;
        }
        let is_understood = self.take_restored_line(raw);
        if is_understood {
            self.dump.count_line(raw);
        }
        is_understood
    }

    fn take_restored_line(&mut self, raw: &[u8]) -> bool {
        let stripped = self.prefix.strip(raw);
        if stripped.is_none() && self.prefix.is_on_every_line {
            // Another service has written this line into the same log, and may begin its own dump.
            self.preface.note_time(&text(raw));
            return self.take_mark(raw);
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
                Outcome::WasWaiter => {
                    let raw_lines = std::mem::take(&mut name.raw_lines);
                    self.dump.take_report_line(REPORT_START);
                    self.reread(&raw_lines);
                    return self.take_restored_line(raw);
                }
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
        // Among headers of an unknown style, such a line is a thread that has no frames.
        if self.dump.has_unknown_headers()
            && let Some(header) = name.as_whole()
        {
            self.begin_thread(header);
        } else {
            // The first line can only matter as a banner. It must not end the thread before it.
            self.take_mark(&name.raw_lines[0]);
        }
        self.reread(&name.raw_lines[1..]);
    }

    fn reread(&mut self, raw_lines: &[Vec<u8>]) {
        self.open_name = None;
        self.is_rereading = true;
        for raw in raw_lines {
            self.take_restored_line(raw);
        }
        self.is_rereading = false;
    }

    /// Takes a line that continues a thread, or a report of deadlocks or of a crash.
    fn take_inner_line(&mut self, line: &str) -> bool {
        let trimmed = lines::trim(line);
        if let Some(report) = &mut self.crash_report
            && report.take_line(trimmed)
        {
            return true;
        }
        if self.dump.may_be_report_line(trimmed) && self.dump.take_report_line(line) {
            return true;
        }
        if trimmed.is_empty() {
            self.dump.saw_blank_line();
            return true;
        }
        let style = self.dump.style;
        style.is_labelled() && labelled::take_line(trimmed, &mut self.dump)
            || style == Style::Javacore && javacore::take_line(trimmed, &mut self.dump)
            || self.dump.take_stack_line(trimmed)
    }

    fn end_dump(&mut self) {
        self.json = None;
        if let Some(report) = self.crash_report.take()
            && let Some(snapshot) = report.finish()
        {
            (self.sink)(snapshot);
        }
        self.dump.end_thread();
        if let Some(excess) = self.dump.usage.excess() {
            self.failure = Some(excess);
        }
        if let Some(snapshot) = self.dump.finish() {
            (self.sink)(snapshot);
        }
    }
}
