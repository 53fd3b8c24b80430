//! A queue between the JVM and a slow reader, which overflows from memory into an unnamed file.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use super::reply::CHUNK_BYTES;
use crate::error::{Doing, Error, Result};
use crate::sys::cancel::Cancel;
use crate::sys::pending_file::unnamed_in;
use crate::sys::thread::join;

const CHUNKS_IN_MEMORY: usize = 128;

enum Chunk {
    InMemory(Vec<u8>),
    OnDisk {
        file: Arc<File>,
        offset: u64,
        length: usize,
    },
}

/// A writer that never waits.
pub struct Spool {
    queue: Sender<Chunk>,
    /// Buffers come back to be used again, since new memory costs more than the copy does.
    spent: Receiver<Vec<u8>>,
    buffers: usize,
    file: Option<Arc<File>>,
    file_length: u64,
}

/// Runs `produce` with a spool that leads to `out`, and returns when `out` has everything.
pub fn decouple<T>(
    cancel: &Cancel,
    out: &mut (impl Write + Send + ?Sized),
    produce: impl FnOnce(&mut Spool) -> Result<T>,
) -> Result<T> {
    let (queue, queued) = channel();
    let (give_back, spent) = channel();
    thread::scope(|scope| {
        let write = move || write_chunks(queued, give_back, cancel, out);
        let writer = thread::Builder::new()
            .spawn_scoped(scope, write)
            .doing("start a thread")?;
        let mut spool = Spool {
            queue,
            spent,
            buffers: 0,
            file: None,
            file_length: 0,
        };
        let produced = produce(&mut spool);
        // Closing the queue ends the writer.
        drop(spool);
        join(writer).map_err(Error::Output)?;
        cancel.check()?;
        produced
    })
}

fn write_chunks(
    queued: Receiver<Chunk>,
    give_back: Sender<Vec<u8>>,
    cancel: &Cancel,
    out: &mut (impl Write + ?Sized),
) -> io::Result<()> {
    for chunk in queued {
        if cancel.is_cancelled() {
            break;
        }
        match chunk {
            Chunk::InMemory(bytes) => {
                out.write_all(&bytes)?;
                let _ = give_back.send(bytes);
            }
            Chunk::OnDisk {
                file,
                offset,
                length,
            } => {
                let mut bytes = vec![0; length];
                file.read_exact_at(&mut bytes, offset)?;
                out.write_all(&bytes)?;
            }
        }
    }
    Ok(())
}

impl Spool {
    fn store(&mut self, bytes: &[u8]) -> Chunk {
        if let Ok(mut buffer) = self.spent.try_recv() {
            bytes.clone_into(&mut buffer);
            return Chunk::InMemory(buffer);
        }
        // With no room on disk, memory is still better than a blocked JVM or a lost reply.
        if self.buffers >= CHUNKS_IN_MEMORY
            && let Ok(chunk) = self.on_disk(bytes)
        {
            return chunk;
        }
        self.buffers += 1;
        Chunk::InMemory(bytes.to_vec())
    }

    fn on_disk(&mut self, bytes: &[u8]) -> io::Result<Chunk> {
        let file = match &self.file {
            Some(file) => file,
            None => self
                .file
                .insert(Arc::new(unnamed_in(&std::env::temp_dir())?)),
        };
        let offset = self.file_length;
        file.write_all_at(bytes, offset)?;
        self.file_length += bytes.len() as u64;
        Ok(Chunk::OnDisk {
            file: file.clone(),
            offset,
            length: bytes.len(),
        })
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(CHUNK_BYTES)];
        let chunk = self.store(bytes);
        // The writer has ended if `out` has failed.
        self.queue
            .send(chunk)
            .map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
