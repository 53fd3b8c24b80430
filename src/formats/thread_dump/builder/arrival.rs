//! Whether a thread belongs to the dump so far. Many forms have no banner to tell.

use foldhash::HashMap;

use super::Builder;
use crate::formats::thread_dump::header::{Header, Style};

/// A thread that every JVM has once.
const UNIQUE_THREAD: &str = "Reference Handler";

#[derive(PartialEq, Eq)]
pub enum Arrival {
    Belongs,
    /// The dump lists the thread a second time, as Tomcat does with those in a deadlock.
    Repeats,
    BeginsNext,
}

/// The threads so far, in a form whose dumps may follow each other unmarked.
#[derive(Default)]
pub struct Seen {
    /// Each thread's index by its id and nid. It is `None` once the thread has been repeated.
    indexes: HashMap<(Option<u64>, Option<u64>), Option<usize>>,
    has_unique_thread: bool,
    /// Whether a line after the first thread has spoken of a deadlock.
    pub has_deadlock_heading: bool,
}

impl Builder {
    /// Ends the current thread, and judges the next. `follows_time` says that a line with a time
    /// has come just before it.
    pub fn arrival(&mut self, header: &Header, follows_time: bool) -> Arrival {
        self.end_thread();
        // A report without stacks may be followed by those of its threads.
        self.is_report_alone &= !self.is_empty();
        let styles_are_known = self.style != Style::Other && header.style != Style::Other;
        if self.has_ended || self.is_report_alone || styles_are_known && self.style != header.style
        {
            return Arrival::BeginsNext;
        }
        let threads = &self.snapshot.threads;
        let ids = ids_of(header);
        if ids == (None, None) {
            // Names need not be unique, so it takes more than a name to begin another dump.
            let is_first_again = threads.first().is_some_and(|first| {
                first.name == header.thread.name && (threads.len() > 1 || self.style.is_labelled())
            });
            let has_other_sign = follows_time || self.seen.has_unique_thread;
            let may_be_next = has_other_sign || self.style == Style::HotThreads;
            if is_first_again && may_be_next && !self.is_delimited() {
                return Arrival::BeginsNext;
            }
            return Arrival::Belongs;
        }
        let Some(earlier) = self.seen.indexes.get_mut(&ids) else {
            return Arrival::Belongs;
        };
        let earlier = earlier.take().and_then(|index| threads.get(index));
        let is_waiting =
            earlier.is_some_and(|thread| thread.locks.iter().any(|lock| !lock.is_held()));
        // An old javacore lists the current thread twice.
        let is_current = self.style == Style::Javacore && self.has_banner;
        if is_current || is_waiting && self.seen.has_deadlock_heading {
            Arrival::Repeats
        } else {
            Arrival::BeginsNext
        }
    }

    pub(super) fn note_arrival(&mut self, header: &Header) {
        if self.is_delimited() {
            return;
        }
        let index = self.snapshot.threads.len();
        self.seen
            .indexes
            .entry(ids_of(header))
            .or_insert(Some(index));
        self.seen.has_unique_thread |= header.thread.name == UNIQUE_THREAD;
    }

    /// Whether the dump marks its start and its end.
    fn is_delimited(&self) -> bool {
        self.has_banner && self.style.has_end_marker()
    }

    /// Whether the dump has begun, and is of a form that will mark its end.
    pub fn expects_more(&self) -> bool {
        self.is_delimited() && !self.has_ended
    }

    /// Whether a line may be taken for a labelled header, which is easy to mistake.
    pub fn may_turn_labelled(&self) -> bool {
        self.style.is_labelled()
            || self.has_ended
            || self.is_empty() && !self.has_banner && !self.report.is_open()
    }

    pub fn has_unknown_headers(&self) -> bool {
        self.style == Style::Other && !self.is_empty() && !self.is_report_alone
    }

    /// Whether all that has been read is a report of deadlocks, up to its last line.
    pub fn is_whole_report(&self) -> bool {
        self.is_report_alone && self.report.has_ended()
    }
}

fn ids_of(header: &Header) -> (Option<u64>, Option<u64>) {
    (header.key.or(header.thread.id), header.thread.nid)
}
