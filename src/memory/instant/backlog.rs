//! Where changed pages wait during the pause, so that the pause does not wait for the disk.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::process::Process;

/// Pages on their way to the file. Those that do not fit go to the file at once, which takes no
/// longer as long as the kernel only caches them.
#[derive(Default)]
pub struct Backlog {
    capacity: usize,
    waiting: Mutex<Waiting>,
    /// One thread writes at a time, so that a writer that sleeps is waiting for the disk.
    turn: Mutex<()>,
    /// The tid of that thread, or 0.
    writer: AtomicU32,
}

#[derive(Default)]
struct Waiting {
    bytes: Vec<u8>,
    /// The offset in the file and the length of each piece of `bytes`.
    pieces: Vec<(u64, usize)>,
}

impl Backlog {
    /// The memory's page faults are taken now, and not during the pause.
    pub fn with_capacity(capacity: usize) -> Self {
        let mut bytes = vec![1; capacity];
        std::hint::black_box(&mut bytes).clear();
        let pieces = Vec::new();
        Self {
            capacity,
            waiting: Mutex::new(Waiting { bytes, pieces }),
            ..Self::default()
        }
    }

    pub fn put(&self, file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut waiting = lock(&self.waiting);
        if waiting.bytes.len() + bytes.len() <= self.capacity {
            waiting.bytes.extend_from_slice(bytes);
            waiting.pieces.push((offset, bytes.len()));
            return Ok(());
        }
        drop(waiting);
        let _turn = lock(&self.turn);
        let tid = nix::unistd::gettid().as_raw();
        self.writer.store(tid as u32, Ordering::Relaxed);
        let written = file.write_all_at(bytes, offset);
        self.writer.store(0, Ordering::Relaxed);
        written
    }

    /// Whether a write is waiting for anything but a core just now.
    pub fn is_stalled(&self, this: &Process) -> bool {
        let writer = self.writer.load(Ordering::Relaxed);
        writer != 0
            && this.task_stat(writer).is_ok_and(|stat| stat.state != 'R')
            && self.writer.load(Ordering::Relaxed) == writer
    }

    pub fn flush(&self, file: &File) -> io::Result<()> {
        let mut waiting = lock(&self.waiting);
        let mut rest = &waiting.bytes[..];
        for &(offset, length) in &waiting.pieces {
            let (piece, later) = rest.split_at(length);
            file.write_all_at(piece, offset)?;
            rest = later;
        }
        waiting.bytes.clear();
        waiting.pieces.clear();
        Ok(())
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
