//! Compressing a dump while it still arrives, with CPU time that nothing else wants.
//!
//! The blocks are taken from the files that the readers fill, so the JVM never waits for this.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::RecvTimeoutError;
use std::thread::{self, Builder};
use std::time::Duration;

use flate2::Crc;

use super::deflater::{Deflated, Deflater};
use super::gzip::{BLOCK_BYTES, HEAP_LEVEL};
use super::room;
use crate::formats::hprof::END_RECORD;
use crate::process::{Process, TargetFs};
use crate::sys::pending_file::unnamed_in;
use crate::sys::thread::join;

const LOWEST_PRIORITY: i32 = 19;
const MOST_SUBMITTED: usize = 2;
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// The blocks of a dump that are compressed already.
pub struct HeadStart {
    stash: File,
    /// It touches no file. If it were starved while it held a file's lock, a reader would wait.
    deflater: Deflater,
    /// In the order of the dump.
    pub blocks: Vec<Block>,
}

pub struct Block {
    /// Where it is in the dump. While that arrives, where it is in its part.
    pub offset: u64,
    part: usize,
    stashed: Range<u64>,
    checksum: Crc,
}

impl HeadStart {
    /// Gives nothing where the work could lengthen the pause: on one core, or under a CPU quota,
    /// which the readers need and which may be the JVM's too.
    pub fn prepare(dir: &Path) -> Option<Self> {
        let this = Process::this().ok()?;
        let has_quota = TargetFs::current(&this).ok()?.cpu_limit().is_some();
        let stash = unnamed_in(dir).ok()?;
        if has_quota
            || thread::available_parallelism().ok()?.get() < 2
            || room::is_in_memory(&stash)
        {
            return None;
        }
        Some(Self {
            stash,
            deflater: Deflater::start(HEAP_LEVEL, Some(LOWEST_PRIORITY)).ok()?,
            blocks: Vec::new(),
        })
    }

    /// Compresses what appears in `parts` while `receive` runs. They will be joined in this order,
    /// with the end record of the first moved to the end.
    pub fn take_during<T>(
        mut self,
        parts: &[&File],
        receive: impl FnOnce() -> T,
    ) -> (T, Option<Self>) {
        let is_over = AtomicBool::new(false);
        let (outcome, followed) = thread::scope(|scope| {
            let follower = Builder::new().spawn_scoped(scope, || self.follow(parts, &is_over));
            let outcome = receive();
            is_over.store(true, Relaxed);
            (outcome, follower.and_then(join))
        });
        let placed = followed.and_then(|()| self.place_blocks(parts));
        (outcome, placed.is_ok().then_some(self))
    }

    pub fn deflated(&self, block: &Block) -> io::Result<Deflated> {
        let mut bytes = vec![0; (block.stashed.end - block.stashed.start) as usize];
        self.stash.read_exact_at(&mut bytes, block.stashed.start)?;
        let mut checksum = Crc::new();
        checksum.combine(&block.checksum);
        Ok(Deflated { bytes, checksum })
    }

    fn follow(&mut self, parts: &[&File], is_over: &AtomicBool) -> io::Result<()> {
        let mut offsets = vec![0; parts.len()];
        let mut submitted = VecDeque::new();
        while !is_over.load(Relaxed) {
            let has_block = |&part: &usize| {
                let end = offsets[part] + (BLOCK_BYTES + END_RECORD.len()) as u64;
                parts[part].metadata().is_ok_and(|file| file.len() >= end)
            };
            if submitted.len() < MOST_SUBMITTED
                && let Some(part) = (0..parts.len()).find(has_block)
            {
                let mut plain = vec![0; BLOCK_BYTES];
                parts[part].read_exact_at(&mut plain, offsets[part])?;
                self.deflater.submit(plain);
                submitted.push_back((part, offsets[part]));
                offsets[part] += BLOCK_BYTES as u64;
                continue;
            }
            match self.deflater.results.recv_timeout(POLL_INTERVAL) {
                Ok(deflated) => {
                    let (part, offset) = submitted.pop_front().expect("a result has a block");
                    self.keep(part, offset, deflated?)?;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        Ok(())
    }

    fn keep(&mut self, part: usize, offset: u64, deflated: Deflated) -> io::Result<()> {
        let Deflated { bytes, checksum } = deflated;
        self.stash.write_all(&bytes)?;
        let start = self.blocks.last().map_or(0, |block| block.stashed.end);
        let stashed = start..start + bytes.len() as u64;
        self.blocks.push(Block {
            offset,
            part,
            stashed,
            checksum,
        });
        Ok(())
    }

    fn place_blocks(&mut self, parts: &[&File]) -> io::Result<()> {
        let mut starts = vec![0];
        let mut end = 0;
        for part in parts {
            end += part.metadata()?.len();
            starts.push(end.saturating_sub(END_RECORD.len() as u64));
        }
        for block in &mut self.blocks {
            block.offset += starts[block.part];
        }
        self.blocks.sort_unstable_by_key(|block| block.offset);
        Ok(())
    }
}
