//! The lines in and around a dump that belong to no thread.

use super::Builder;
use crate::formats::thread_dump::deadlock_report::{REPORT_START, ReportLine};
use crate::formats::thread_dump::header::Style;
use crate::formats::thread_dump::lines;
use crate::formats::thread_dump::lock_line::{names_object, speaks_of_locks};
use crate::formats::thread_dump::stack_line::StackLine;
use crate::snapshot::Thread;

/// Words that show that the frames after a log's line are an exception's.
const EXCEPTION_WORDS: [&str; 4] = ["Exception", "Throwable", "Error", "Caused by"];

impl Builder {
    /// A quick test that nearly every line fails.
    pub fn may_be_report_line(&self, trimmed_line: &str) -> bool {
        self.report.is_open() || trimmed_line.starts_with("Found ") && !self.is_whole_report()
    }

    /// Takes a line if it is part of the JVM's own report of deadlocks, and tells whether it did.
    pub fn take_report_line(&mut self, line: &str) -> bool {
        let Some(line) = self.report.join(line) else {
            return true;
        };
        let trimmed = lines::trim(&line);
        let Some(kind) = self.report.take(trimmed) else {
            return false;
        };
        self.end_thread();
        self.usage.keep_report_line(&line);
        if trimmed.starts_with(REPORT_START) {
            self.is_report_alone |= self.is_empty() && !self.has_banner;
            self.seen.has_deadlock_heading = true;
        }
        // The report repeats the stacks of its threads. They count only if it was pasted without
        // the dump.
        if self.is_report_alone
            && let ReportLine::StackOf(name) = kind
        {
            let thread = Thread {
                name: name.to_owned(),
                ..Thread::default()
            };
            self.open_thread(thread, None);
        }
        true
    }

    /// Passes over a line that no reader has understood. `is_first` says that no text came before.
    pub fn skip_line(&mut self, line: &str, is_first: bool) {
        if self.has_ended || self.report.is_open() && !self.has_open_thread() {
            return;
        }
        if self.has_open_thread() {
            self.skip_line_in_thread(line);
        } else {
            match StackLine::parse(line) {
                Some(StackLine::Frame(_) | StackLine::Lock(_)) if is_first => self.is_cut = true,
                Some(StackLine::Lock(_)) => self.saw_lost_header(),
                _ => {}
            }
        }
        self.seen.has_deadlock_heading |= !self.is_empty() && line.contains("eadlock");
    }

    fn skip_line_in_thread(&mut self, line: &str) {
        // A program's own lines may fall between those of HotSpot, which gives locks by address.
        let names_lock = line.contains("<0x")
            || self.style != Style::HotSpot && (names_object(line) || line.contains(" by "));
        if names_lock && speaks_of_locks(line) {
            self.saw_unread_lock(line);
        }
        // The frames of a logged exception must not be added to the last thread.
        let is_exception = EXCEPTION_WORDS.iter().any(|word| line.contains(word));
        let is_over = !self.style.has_end_marker() || is_exception;
        // A line of a log may have been taken for a labelled header.
        let is_doubtful = self.style == Style::Traces || is_exception && self.style.is_labelled();
        if is_over && !self.stack.is_empty() || is_doubtful {
            self.end_thread();
        }
        self.has_closed_thread |= self.style != Style::Plain;
    }

    pub(super) fn saw_lost_header(&mut self) {
        self.end_thread();
        let reason = || "some lines belong to a thread whose first line is not understood".into();
        self.snapshot.unread_locks.get_or_insert_with(reason);
    }
}
