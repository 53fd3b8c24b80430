//! Putting one dump together from its headers, frames and locks.

mod arrival;
mod ending;
mod finish;
mod interner;
mod locks;
mod open_thread;
mod other_lines;

use super::deadlock_report::DeadlockReport;
use super::header::{Header, Style};
use super::limits::Usage;
use super::lock_line::{LockLine, Owner};
use super::stack_line::StackLine;
use crate::snapshot::{Lock, Snapshot, Thread, ThreadState};
pub use arrival::Arrival;
use arrival::Seen;
use interner::{FrameId, Interner};
pub use locks::dotted;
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
    /// Whether an end marker must come, in a form that may also lack one.
    pub expects_end_marker: bool,
    /// How many threads the dump says it has.
    pub announced_threads: Option<usize>,
    /// Whether its lines had to be taken out of some wrapping.
    pub was_restored: bool,
    /// Whether a blank line or some other text has followed the last thread's own lines.
    has_closed_thread: bool,
    /// Whether the JVM's report of deadlocks came without the dump.
    is_report_alone: bool,
    /// Whether some lock has no class.
    has_lost_class: bool,
    /// Whether any thread has a list of the `java.util.concurrent` locks that it owns.
    lists_synchronizers: bool,
    current: Option<OpenThread>,
    /// The frames of the current thread. The buffer serves one thread after another.
    stack: Vec<FrameId>,
    interner: Interner,
    /// At most this much of what the interner holds is from earlier dumps.
    inherited_bytes: usize,
    report: DeadlockReport,
    /// Locks whose owner a waiting thread has named.
    owned: Vec<(Owner, Lock)>,
    /// The threads' indexes, by the numbers other than ids that owners are given as.
    keys: Vec<(u64, usize)>,
    seen: Seen,
}

impl Builder {
    pub fn is_empty(&self) -> bool {
        self.snapshot.threads.is_empty() && self.current.is_none()
    }

    pub fn has_open_thread(&self) -> bool {
        self.current.is_some()
    }

    pub fn current_thread(&mut self) -> Option<&mut Thread> {
        Some(&mut self.current.as_mut()?.thread)
    }

    pub fn begin_thread(&mut self, header: Header) {
        self.end_thread();
        self.report.leave();
        self.report.expect_name(&header.thread.name);
        if self.style == Style::Other {
            self.style = header.style;
        }
        self.note_arrival(&header);
        if let Some(key) = header.key {
            self.keys.push((key, self.snapshot.threads.len()));
        }
        self.open_thread(header.thread, header.likely_state);
        if let Some(lock) = header.wait.as_deref().and_then(LockLine::after_state) {
            self.add_lock(lock, Some(0));
        }
    }

    /// Reads the current thread's lines, but does not keep it.
    pub fn ignore_thread(&mut self) {
        let index = self.snapshot.threads.len();
        self.keys.pop_if(|(_, keyed)| *keyed == index);
        if let Some(open) = &mut self.current {
            open.is_ignored = true;
        }
    }

    /// Keeps only the frames so far of the current thread, if it has any.
    pub fn ignore_further_frames(&mut self) {
        if let Some(open) = &mut self.current
            && !self.stack.is_empty()
        {
            open.kept_frames.get_or_insert(self.stack.len());
        }
    }

    fn open_thread(&mut self, thread: Thread, likely_state: Option<ThreadState>) {
        self.usage.keep_thread(&thread.name);
        self.has_closed_thread = false;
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
        self.has_closed_thread = true;
    }

    /// Adds a frame unless its text needs a closer look, and tells whether it did.
    #[inline(always)]
    pub fn add_plain_frame(&mut self, text: &[u8]) -> bool {
        if self.current.is_none() {
            return false;
        }
        let Some(id) = self.interner.plain_frame(text, &mut self.usage) else {
            return false;
        };
        self.push_frame(id, text.len());
        true
    }

    pub fn add_frame(&mut self, text: &str) {
        let id = self.interner.frame(text, &mut self.usage);
        self.push_frame(id, text.len());
    }

    #[inline(always)]
    fn push_frame(&mut self, id: FrameId, length: usize) {
        if let Some(open) = &mut self.current {
            open.longest_frame = open.longest_frame.max(length);
            self.has_closed_thread = false;
            self.stack.push(id);
        }
    }

    /// Takes a line if it belongs under the current thread, and tells whether it did.
    pub fn take_stack_line(&mut self, text: &str) -> bool {
        if self.current.is_none() {
            return false;
        }
        StackLine::parse(text).is_some_and(|line| self.take_parsed_line(line, text))
    }

    pub fn take_parsed_line(&mut self, line: StackLine, text: &str) -> bool {
        let Some(open) = &mut self.current else {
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
            StackLine::State(..) if !self.stack.is_empty() && open.carrier_frames.is_none() => {
                // These lines belong to a thread whose header has been lost.
                self.saw_lost_header();
            }
            StackLine::State(state, lock) => {
                open.thread.state = state;
                if let Some(lock) = lock {
                    self.add_lock(lock, Some(0));
                }
            }
            StackLine::Lock(lock) if open.in_synchronizers => self.add_lock(lock, None),
            StackLine::Lock(lock) => self.add_lock_to_frame(lock),
            StackLine::Owner(owner) => self.name_owner(Some(owner)),
            StackLine::UnreadLock => self.saw_unread_lock(text),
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

    pub fn saw_end_marker(&mut self) {
        self.end_thread();
        self.has_ended = !self.is_empty();
    }

    pub fn end_thread(&mut self) {
        let Some(mut open) = self.current.take() else {
            return;
        };
        if open.is_ignored {
            return self.stack.clear();
        }
        self.stack.truncate(open.kept_frames.unwrap_or(usize::MAX));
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
