//! The lines with which dumps and threads begin and end.

use std::io;

use super::{END_MARKER, Reader};
use crate::formats::thread_dump::builder::{Arrival, Builder};
use crate::formats::thread_dump::deadlock_report::REPORT_START;
use crate::formats::thread_dump::header::{Header, Style};
use crate::formats::thread_dump::json::dump_to_file;
use crate::formats::thread_dump::lines::{self, Prefix};
use crate::formats::thread_dump::marks::{self, JSON_KEY, Mark};
use crate::formats::thread_dump::open_name::OpenName;
use crate::formats::thread_dump::stack_line::STATE_LABEL;
use crate::formats::thread_dump::{javacore, labelled};
use crate::formats::unread_form::UnreadForm;
use crate::formats::{hs_err, text};
use crate::snapshot::Snapshot;

impl<F: FnMut(Snapshot)> Reader<F> {
    /// Takes a line that begins a thread, or begins or ends a dump.
    pub(super) fn take_boundary(&mut self, raw: &[u8], line: &str) -> bool {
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
        if self.take_mark(raw) || self.take_prefixed_header(raw, trimmed) {
            return true;
        }
        if trimmed.contains(STATE_LABEL) && self.take_header_before(raw) {
            return true;
        }
        if trimmed.contains('"') {
            raw.clone_into(&mut self.quoted_line);
        }
        self.preface.note(trimmed);
        self.dump.skip_line(trimmed, !self.has_seen_text);
        self.has_seen_text = true;
        false
    }

    /// Takes a header that may stand behind a prefix that is not known yet.
    fn take_prefixed_header(&mut self, raw: &[u8], stripped: &str) -> bool {
        let line = text(raw);
        let mut found = Header::find(&line);
        // A log is full of lines that look like labelled headers, and they must break up no dump.
        if found.is_none() && !self.is_verbatim && self.dump.may_turn_labelled() {
            found = labelled::find_header(line.trim_end());
        }
        let Some((start, header)) = found else {
            return false;
        };
        let prefix = &raw[..start.min(raw.len())];
        let is_known_prefix = line.get(start..).map(str::trim_end) == Some(stripped);
        self.begin_thread(header);
        if !is_known_prefix {
            self.prefix = Prefix::new(prefix);
        }
        true
    }

    /// A line with a state shows that a quoted name behind an unknown prefix was a header.
    fn take_header_before(&mut self, raw: &[u8]) -> bool {
        let earlier = std::mem::take(&mut self.quoted_line);
        let Some(quote) = memchr::memchr(b'"', &earlier).filter(|_| !self.dump.expects_more())
        else {
            return false;
        };
        let Some(header) = Header::of_unknown_style(&text(&earlier[quote..])) else {
            return false;
        };
        self.begin_thread(header);
        self.prefix = Prefix::new(&earlier[..quote]);
        self.take_restored_line(raw)
    }

    /// Takes a line that begins a dump.
    pub(super) fn take_mark(&mut self, raw: &[u8]) -> bool {
        let Some((prefix, mark, rest)) = marks::find(raw) else {
            return self.take_crash_mark(raw);
        };
        let rest = text(rest);
        let rest = rest.trim();
        match mark {
            Mark::Banner | Mark::Debugger => {
                self.begin_dump(prefix, Style::Other);
                self.dump.is_from_debugger = mark == Mark::Debugger;
                let vm = rest.trim_end_matches(':');
                self.dump.snapshot.vm = (!vm.is_empty()).then(|| vm.to_owned());
            }
            Mark::Json => return self.begin_json(prefix, rest),
            Mark::Report if self.dump.is_empty() || self.dump.is_whole_report() => {
                self.begin_report(prefix);
            }
            Mark::Report => return false,
            _ if self.is_verbatim => return false,
            Mark::Title(style) => self.begin_dump(prefix, style),
            Mark::AllThreads => {
                if self.dump.style == Style::Watchdog {
                    self.dump = Builder::default();
                }
                self.begin_dump(prefix, Style::Watchdog);
            }
            Mark::HotThreads => self.begin_hot_threads(prefix, rest),
            Mark::JavacoreThread => {
                let Some(header) = javacore::header(rest) else {
                    return false;
                };
                if self.dump.style != Style::Javacore {
                    self.prefix = Prefix::new(prefix);
                }
                self.begin_thread(header);
            }
            Mark::JRockit => self.refuse_jrockit(),
        }
        true
    }

    fn take_crash_mark(&mut self, raw: &[u8]) -> bool {
        let Some(start) = hs_err::start_in(raw).filter(|_| !self.is_verbatim) else {
            return false;
        };
        self.end_dump();
        self.open_name = None;
        self.prefix = Prefix::new(&raw[..start]);
        let mut report = hs_err::Reader::default();
        report.take_line(text(&raw[start..]).trim());
        self.crash_report = Some(report);
        true
    }

    fn begin_json(&mut self, prefix: &[u8], rest: &str) -> bool {
        // Solr has the same key, with an array after it.
        let value = rest.strip_prefix(':').map(str::trim_start);
        if value.is_none_or(|value| value.starts_with(['[', '"'])) {
            return false;
        }
        self.begin_dump(prefix.strip_suffix(b"{").unwrap_or(prefix), Style::Json);
        self.list = None;
        self.json = Some(dump_to_file::Scanner::default());
        self.prefix.is_on_every_line = self.prefix.is_set();
        self.take_json_line(rest.as_bytes());
        true
    }

    fn begin_report(&mut self, prefix: &[u8]) {
        if self.dump.is_whole_report() {
            self.end_dump();
        }
        self.prefix = Prefix::new(prefix);
        self.dump.take_report_line(REPORT_START);
    }

    /// One reply has such a line for each node of the cluster, within the same second or two. Its
    /// threads make one dump, which ends when a thread comes again.
    fn begin_hot_threads(&mut self, prefix: &[u8], rest: &str) {
        let time = rest.split(',').next().unwrap_or_default();
        if self.dump.style == Style::HotThreads {
            self.dump.end_thread();
            self.preface.note_time(time);
        } else {
            self.begin_dump(prefix, Style::HotThreads);
            self.dump.snapshot.time = Some(time.to_owned());
        }
    }

    fn refuse_jrockit(&mut self) {
        let refusal = UnreadForm::JROCKIT;
        self.failure = Some(io::Error::new(io::ErrorKind::InvalidData, refusal));
    }

    pub(super) fn begin_thread(&mut self, header: Header) {
        self.open_name = None;
        self.has_seen_text = true;
        self.quoted_line.clear();
        if header.style == Style::JRockit {
            return self.refuse_jrockit();
        }
        let arrival = self.dump.arrival(&header, self.preface.ends_in_time());
        if arrival == Arrival::BeginsNext || self.crash_report.is_some() {
            self.end_dump();
        }
        if self.dump.is_empty() && !self.dump.has_banner {
            let has_version_line = header.style == Style::Plain;
            self.preface
                .give_to(&mut self.dump.snapshot, has_version_line);
        }
        self.dump.was_restored |= self.restorations > 0;
        self.dump.begin_thread(header);
        if arrival == Arrival::Repeats {
            self.dump.ignore_thread();
        }
    }

    pub(super) fn begin_dump(&mut self, prefix: &[u8], style: Style) {
        self.open_name = None;
        self.has_seen_text = true;
        self.end_dump();
        self.prefix = Prefix::new(prefix);
        self.dump.has_banner = true;
        self.dump.style = style;
        self.dump.was_restored = self.restorations > 0;
        self.preface.give_to(&mut self.dump.snapshot, false);
    }
}
