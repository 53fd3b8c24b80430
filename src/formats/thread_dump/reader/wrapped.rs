//! Lines that hold a dump in some wrapping, which has to come off first.

use super::Reader;
use crate::formats::thread_dump::header::Style;
use crate::formats::thread_dump::json::{Progress, thread_list};
use crate::formats::thread_dump::marks::{self, Mark};
use crate::formats::thread_dump::restore;
use crate::snapshot::Snapshot;

/// How many wrappings may lie around each other, such as HTML in a JSON string in a JSON log.
const RESTORATION_LIMIT: usize = 4;

impl<F: FnMut(Snapshot)> Reader<F> {
    /// Takes a line if it is wrapped, and tells whether its end was understood.
    pub(super) fn take_wrapped(&mut self, raw: &[u8]) -> Option<bool> {
        if self.restorations == RESTORATION_LIMIT || raw.is_empty() {
            return None;
        }
        if let Some(text) = restore::from_record(raw).or_else(|| restore::from_markup(raw)) {
            return Some(self.take_restored_text(&text));
        }
        if self.json.is_some() {
            return None;
        }
        if self.take_list_line(raw) {
            return Some(true);
        }
        // In a dump that came as it was printed, escapes belong to a name or to a log's own line.
        let is_in_plain_dump = self.dump.expects_more() && !self.dump.was_restored;
        if is_in_plain_dump
            || self
                .crash_report
                .as_ref()
                .is_some_and(|report| report.is_open())
        {
            return None;
        }
        let text = restore::from_escapes(raw).or_else(|| restore::from_paragraph(raw))?;
        if let Some((_, Mark::Json, _)) = marks::find(raw) {
            return None;
        }
        Some(self.take_restored_text(&text))
    }

    fn take_restored_text(&mut self, text: &str) -> bool {
        let mut is_understood = false;
        self.restorations += 1;
        for line in text.split('\n') {
            is_understood = self.take_line(line.trim_end_matches('\r').as_bytes());
        }
        self.restorations -= 1;
        is_understood
    }

    /// Looks for a list of threads in any JSON. Its lines are taken only once a thread has closed.
    fn take_list_line(&mut self, mut line: &[u8]) -> bool {
        let mut scanner = match self.list.take() {
            Some(scanner) => scanner,
            None => {
                let Some(start) = thread_list::start_in(line) else {
                    return false;
                };
                line = &line[start..];
                thread_list::Scanner::default()
            }
        };
        let progress = scanner.feed(line, |thread, is_first| {
            if is_first {
                self.begin_dump(b"", Style::List);
            }
            thread.add_to(&mut self.dump);
        });
        let is_taken = scanner.has_found_thread && progress != Progress::Broken;
        if progress == Progress::More {
            self.list = Some(scanner);
        } else if scanner.has_found_thread {
            self.dump.has_ended = is_taken;
            self.end_dump();
        }
        is_taken
    }
}
