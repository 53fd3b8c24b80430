//! How large one dump may be. The limits lie far above real dumps, and keep an analysis within 2 GB of memory.

use std::io;

const THREADS: usize = 1_000_000;
const FRAMES: usize = 20_000_000;
const LOCKS: usize = 2_000_000;
const LINES: usize = 50_000_000;
const TEXT_BYTES: usize = 1 << 30;
const THREAD_BYTES: usize = 16 << 20;
const KEPT_BYTES: usize = 400 << 20;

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
    /// About how much memory its names, locks and distinct frames and stacks take, with the analysis's copies.
    pub kept_bytes: usize,
}

impl Usage {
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
        let (.., limit) = limits.iter().find(|(used, limit, _)| used > limit)?;
        Some(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("a dump in it is over the limit of {limit}"),
        ))
    }
}
