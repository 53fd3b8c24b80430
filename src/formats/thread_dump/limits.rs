//! How large one dump may be. The limits lie far above real dumps, and keep an analysis within 2 GB
//! of memory.

use std::io;

use super::lock_line::LockLine;
use crate::snapshot::{Lock, Thread};

const THREADS: usize = 1_000_000;
const FRAMES: usize = 20_000_000;
const LOCKS: usize = 2_000_000;
const LINES: usize = 50_000_000;
const TEXT_BYTES: usize = 1 << 30;
const THREAD_BYTES: usize = 16 << 20;
const KEPT_BYTES: usize = 400 << 20;

/// About what the allocator and a table's slot add to each thing that is kept.
const OVERHEAD_BYTES: usize = 64;
/// An analysis copies a thread's name for its pool, its findings and the page.
const NAME_COPIES: usize = 4;
/// For each frame of a distinct stack: the frame's pointer, its id, and its index in the page.
const STACK_ENTRY_BYTES: usize = 20;

/// What a dump has used so far.
#[derive(Default)]
pub struct Usage {
    pub threads: usize,
    pub frames: usize,
    pub locks: usize,
    pub lines: usize,
    /// The length of its lines.
    pub text_bytes: usize,
    /// The length of its longest thread's text.
    pub thread_bytes: usize,
    /// About how much memory its names, locks and distinct frames and stacks take, with the
    /// analysis's copies.
    pub kept_bytes: usize,
}

impl Usage {
    pub fn keep_thread(&mut self, name: &str) {
        self.threads += 1;
        self.kept_bytes += size_of::<Thread>() + NAME_COPIES * name.len();
    }

    pub fn keep_frame(&mut self, text: &str) {
        self.kept_bytes += text.len() + 2 * OVERHEAD_BYTES;
    }

    pub fn keep_stack(&mut self, depth: usize) {
        self.kept_bytes += depth * STACK_ENTRY_BYTES + 4 * OVERHEAD_BYTES;
    }

    /// A lock counts twice, because its owner may get a copy.
    pub fn keep_lock(&mut self, lock: &LockLine) {
        self.locks += 1;
        let one_copy = size_of::<Lock>() + lock.id.len() + lock.class.len();
        self.kept_bytes += 2 * one_copy + OVERHEAD_BYTES;
    }

    pub fn keep_owner(&mut self, name: &str) {
        self.kept_bytes += name.len() + size_of::<Lock>() + OVERHEAD_BYTES;
    }

    pub fn keep_report_line(&mut self, line: &str) {
        if !line.is_empty() {
            self.kept_bytes += 2 * (line.len() + OVERHEAD_BYTES);
        }
    }

    /// Notes how long the text of one thread has become.
    #[inline]
    pub fn saw_thread_text(&mut self, bytes: usize) {
        self.thread_bytes = self.thread_bytes.max(bytes);
    }

    /// Says which limit has been passed, if any has.
    pub fn excess(&self) -> Option<io::Error> {
        let limits = [
            (self.threads, THREADS, "1,000,000 threads"),
            (self.frames, FRAMES, "20,000,000 frames"),
            (self.locks, LOCKS, "2,000,000 locks"),
            (self.lines, LINES, "50,000,000 lines"),
            (self.text_bytes, TEXT_BYTES, "1 GiB of text"),
            (
                self.thread_bytes,
                THREAD_BYTES,
                "16 MiB of text in one thread",
            ),
            (
                self.kept_bytes,
                KEPT_BYTES,
                "400 MiB of names, locks and distinct stacks",
            ),
        ];
        let (.., words) = limits.iter().find(|(used, limit, _)| used > limit)?;
        let reason = format!("a dump in it is over the limit of {words}");
        Some(io::Error::new(io::ErrorKind::FileTooLarge, reason))
    }
}
