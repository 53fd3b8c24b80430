//! Putting one dump together from its headers, frames and locks.

mod finish;
mod interner;
mod open_thread;

use foldhash::HashSet;

use super::deadlock_report::{DeadlockReport, ReportLine};
use super::header::{Header, Style};
use super::limits::Usage;
use super::lines;
use super::stack_line::{LockLine, Owner, StackLine};
use crate::snapshot::{Lock, LockRelation, Snapshot, Thread, ThreadState};
use interner::{FrameId, Interner};
use open_thread::OpenThread;
pub use open_thread::settle_thread;

#[derive(Default)]
pub struct Builder {
    pub usage: Usage,
    pub snapshot: Snapshot,
    pub style: Style,
    pub has_banner: bool,
    /// Whether `jhsdb` or `jstack -F` wrote the dump.
    pub is_from_debugger: bool,
    /// Whether the end marker has been seen.
    pub has_ended: bool,
    /// Whether some of the text is known to be missing.
    pub is_cut: bool,
    ends_in_blank_line: bool,
    /// Whether any thread has a list of the `java.util.concurrent` locks that it owns.
    lists_synchronizers: bool,
    current: Option<OpenThread>,
    /// The frames of the current thread. The buffer serves one thread after another.
    stack: Vec<FrameId>,
    interner: Interner,
    report: DeadlockReport,
    /// Locks whose owner a waiting thread has named.
    owned: Vec<(Owner, Lock)>,
    /// The id and nid of each thread so far, in a dump without a banner.
    seen_ids: HashSet<(Option<u64>, Option<u64>)>,
}

impl Builder {
    pub fn is_empty(&self) -> bool {
        self.snapshot.threads.is_empty() && self.current.is_none()
    }

    pub fn has_open_thread(&self) -> bool {
        self.current.is_some()
    }

    /// Whether the thread belongs to this dump. Where dumps have no banner, a repeated thread
    /// begins the next.
    pub fn accepts(&self, header: &Header) -> bool {
        let ids = (header.thread.id, header.thread.nid);
        let is_repeat = !self.has_banner && ids != (None, None) && self.seen_ids.contains(&ids);
        let styles_are_known = self.style != Style::Other && header.style != Style::Other;
        let is_other_style = styles_are_known && self.style != header.style;
        !self.has_ended && !is_repeat && !is_other_style
    }

    pub fn begin_thread(&mut self, header: Header) {
        self.end_thread();
        self.report.leave();
        self.report.expect_name(&header.thread.name);
        if !self.has_banner {
            self.seen_ids.insert((header.thread.id, header.thread.nid));
        }
        if self.style == Style::Other {
            self.style = header.style;
        }
        self.ends_in_blank_line = false;
        self.open_thread(header.thread, header.likely_state);
        if let Some(lock) = header.awaited {
            self.add_lock(lock, Some(0));
        }
    }

    fn open_thread(&mut self, thread: Thread, likely_state: Option<ThreadState>) {
        self.usage.keep_thread(&thread.name);
        self.current = Some(OpenThread {
            thread,
            likely_state,
            ..OpenThread::default()
        });
    }

    /// Counts a line against the limits, unless it is the log's and not the dump's.
    #[inline(always)]
    pub fn count_line(&mut self, line: &[u8]) {
        let length = line.len() + 1;
        // The lines of JSON do not end where its threads do, so its scanner measures the threads.
        if self.style != Style::Json {
            if let Some(open) = &mut self.current {
                open.text_bytes += length;
                self.usage.saw_thread_text(open.text_bytes);
            } else if !self.report.is_open() {
                return;
            }
        }
        self.usage.lines += 1;
        self.usage.text_bytes += length;
    }

    pub fn saw_blank_line(&mut self) {
        self.ends_in_blank_line = true;
    }

    /// Adds a frame if the dump has had it before, and tells whether it did.
    pub fn add_known_frame(&mut self, text: &[u8]) -> bool {
        let Some(open) = &mut self.current else {
            return false;
        };
        let Some(id) = self.interner.known_frame(text) else {
            return false;
        };
        open.longest_frame = open.longest_frame.max(text.len());
        self.stack.push(id);
        true
    }

    pub fn add_frame(&mut self, text: &str) {
        if !self.add_known_frame(text.as_bytes()) {
            let id = self.interner.new_frame(text, &mut self.usage);
            self.stack.push(id);
        }
    }

    /// Takes a line if it belongs under the current thread, and tells whether it did.
    pub fn take_stack_line(&mut self, line: &str) -> bool {
        let Some(open) = &mut self.current else {
            return false;
        };
        let Some(line) = StackLine::parse(line, self.style) else {
            return false;
        };
        match line {
            StackLine::Frame(text) => self.add_frame(text),
            StackLine::DebuggerFrame {
                text,
                is_interpreted,
            } => {
                open.lists_oldest_monitor_first |= is_interpreted && self.stack.is_empty();
                self.is_from_debugger = true;
                self.add_frame(&text);
            }
            StackLine::State(state) => open.thread.state = state,
            StackLine::Lock(lock) if open.in_synchronizers => self.add_lock(lock, None),
            StackLine::Lock(lock) => self.add_lock(lock, Some(self.stack.len().saturating_sub(1))),
            StackLine::Synchronizers => {
                open.in_synchronizers = true;
                self.lists_synchronizers = true;
            }
            StackLine::Carrying(id) => {
                open.thread.carrying = id;
                open.likely_state = Some(ThreadState::Runnable);
            }
            StackLine::Mounted => open.carrier_frames = Some(self.stack.len()),
            StackLine::Truncated(reason) => {
                self.usage.kept_bytes += reason.len();
                open.thread.truncated = Some(reason.to_owned());
            }
            StackLine::Detail => {}
        }
        true
    }

    pub fn add_lock(&mut self, line: LockLine, frame: Option<usize>) {
        self.usage.keep_lock(&line);
        let lock = Lock {
            relation: line.relation,
            id: line.id,
            class: self.interner.class(&line.class),
            frame,
        };
        if let Some(owner) = line.owner {
            let held = Lock {
                relation: LockRelation::Holds,
                frame: None,
                ..lock.clone()
            };
            self.owned.push((owner, held));
        }
        if let Some(open) = &mut self.current {
            open.thread.locks.push(lock);
        }
    }

    /// A quick test that nearly every line fails.
    pub fn may_be_report_line(&self, trimmed_line: &str) -> bool {
        self.report.is_open() || trimmed_line.starts_with("Found ")
    }

    /// Takes a line if it is part of the JVM's own report of deadlocks, and tells whether it did.
    pub fn take_report_line(&mut self, line: &str) -> bool {
        let Some(line) = self.report.join(line) else {
            return true;
        };
        let Some(kind) = self.report.take(lines::trim(&line)) else {
            return false;
        };
        self.end_thread();
        self.usage.keep_report_line(&line);
        // The report repeats the stacks of its threads. They count only if it was pasted without
        // the dump.
        let is_report_alone = self.style == Style::Other && !self.has_banner;
        if is_report_alone && let ReportLine::StackOf(name) = kind {
            let thread = Thread {
                name: name.to_owned(),
                ..Thread::default()
            };
            self.open_thread(thread, None);
            self.is_cut = true;
        }
        true
    }

    pub fn saw_end_marker(&mut self) {
        self.end_thread();
        self.has_ended = !self.is_empty();
    }

    pub fn end_thread_if_it_has_frames(&mut self) {
        if !self.stack.is_empty() {
            self.end_thread();
        }
    }

    pub fn end_thread(&mut self) {
        let Some(mut open) = self.current.take() else {
            return;
        };
        open.correct_blocking_monitor();
        open.put_mounted_frames_first(&mut self.stack);
        self.usage.frames += self.stack.len();
        // Threads share their frames, but what the analysis says of a thread quotes one or two.
        self.usage.kept_bytes += open.longest_frame;
        let frames = self.interner.stack(&self.stack, &mut self.usage);
        self.stack.clear();
        self.snapshot.threads.push(open.finish(frames));
    }
}
