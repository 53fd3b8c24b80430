//! Gzip on several cores.
//!
//! Blocks are deflated apart and end on a byte boundary, so that together they are one ordinary
//! member, which every reader takes.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::thread::available_parallelism;

use flate2::{Compression, Crc};

use super::deflater::{Deflated, Deflater, deflate};

/// The lowest level at which a dump is smaller than with the JVM's own `-gz=1`.
pub const HEAP_LEVEL: Compression = Compression::new(3);

pub const BLOCK_BYTES: usize = 512 << 10;
/// The other cores are left to the JVM.
const MOST_WORKERS: usize = 4;
const BLOCKS_PER_WORKER: usize = 3;
/// The method is deflate, there is no name and no time, and the system is Unix.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];
/// An empty deflate block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];

pub struct Gzip<W> {
    out: W,
    level: Compression,
    block: Vec<u8>,
    workers: Vec<Deflater>,
    /// The worker of each block that has not been written yet, the oldest first.
    in_progress: VecDeque<usize>,
    next_worker: usize,
    checksum: Crc,
}

impl<W: Write> Gzip<W> {
    pub fn new(mut out: W, level: Compression) -> io::Result<Self> {
        out.write_all(&HEADER)?;
        let cores = available_parallelism().map_or(1, usize::from);
        let mut workers = Vec::new();
        for _ in 0..cores.min(MOST_WORKERS) {
            // At a limit on threads, the calling thread does the work.
            workers.extend(Deflater::start(level, None).ok());
        }
        Ok(Self {
            out,
            level,
            block: Vec::new(),
            workers,
            in_progress: VecDeque::new(),
            next_worker: 0,
            checksum: Crc::new(),
        })
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.flush()?;
        self.out.write_all(&LAST_BLOCK)?;
        self.out.write_all(&self.checksum.sum().to_le_bytes())?;
        self.out.write_all(&self.checksum.amount().to_le_bytes())?;
        self.out.flush()
    }

    /// Goes on with a block that has been deflated elsewhere.
    pub fn write_deflated(&mut self, deflated: Deflated) -> io::Result<()> {
        self.await_all()?;
        self.append(deflated)
    }

    fn await_all(&mut self) -> io::Result<()> {
        if !self.block.is_empty() {
            self.submit_block()?;
        }
        self.await_all_but(0)
    }

    fn submit_block(&mut self) -> io::Result<()> {
        let block = std::mem::replace(&mut self.block, Vec::with_capacity(BLOCK_BYTES));
        let Some(worker) = self.workers.get(self.next_worker) else {
            return self.append(deflate(&block, self.level)?);
        };
        worker.submit(block);
        self.in_progress.push_back(self.next_worker);
        self.next_worker = (self.next_worker + 1) % self.workers.len();
        self.await_all_but(self.workers.len() * BLOCKS_PER_WORKER)
    }

    fn await_all_but(&mut self, blocks: usize) -> io::Result<()> {
        while self.in_progress.len() > blocks
            && let Some(worker) = self.in_progress.pop_front()
        {
            let deflated = self.workers[worker].results.recv();
            self.append(deflated.map_err(io::Error::other)??)?;
        }
        Ok(())
    }

    fn append(&mut self, deflated: Deflated) -> io::Result<()> {
        self.checksum.combine(&deflated.checksum);
        self.out.write_all(&deflated.bytes)
    }
}

impl<W: Write> Write for Gzip<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = bytes.len().min(BLOCK_BYTES - self.block.len());
        self.block.extend_from_slice(&bytes[..length]);
        if self.block.len() == BLOCK_BYTES {
            self.submit_block()?;
        }
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.await_all()?;
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn any_number_of_blocks_is_one_member() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in [0, 1, BLOCK_BYTES, 15 * BLOCK_BYTES + 7] {
            let plain: Vec<u8> = (0..length)
                .map(|at| random.u8(..=(at >> 14) as u8))
                .collect();
            let mut packed = Vec::new();
            let mut gzip = Gzip::new(&mut packed, HEAP_LEVEL).unwrap();
            gzip.write_all(&plain).unwrap();
            gzip.finish().unwrap();
            let mut unpacked = Vec::new();
            let mut member = flate2::read::GzDecoder::new(&*packed);
            member.read_to_end(&mut unpacked).unwrap();
            assert!(unpacked == plain);
        }
    }
}
