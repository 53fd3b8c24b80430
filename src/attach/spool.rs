//! A queue between the JVM and a slow reader, which overflows from memory into an unnamed file.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use crate::error::{Doing, Error, Result};

const CHUNK_BYTES: usize = 64 << 10;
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
    out: &mut (impl Write + Send + ?Sized),
    produce: impl FnOnce(&mut Spool) -> Result<T>,
) -> Result<T> {
    let ((queue, queued), (give_back, spent)) = (channel(), channel());
    let write = move || {
        queued.iter().try_for_each(|chunk| match chunk {
            Chunk::InMemory(bytes) => out.write_all(&bytes).map(|()| _ = give_back.send(bytes)),
            Chunk::OnDisk {
                file,
                offset,
                length,
            } => {
                let mut bytes = vec![0; length];
                file.read_exact_at(&mut bytes, offset)
                    .and_then(|()| out.write_all(&bytes))
            }
        })
    };
    thread::scope(|scope| {
        let writer = thread::Builder::new()
            .spawn_scoped(scope, write)
            .doing("start a thread")?;
        let produced = produce(&mut Spool {
            queue,
            spent,
            buffers: 0,
            file: None,
            file_length: 0,
        });
        writer
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            .map_err(Error::Output)?;
        produced
    })
}

impl Spool {
    fn in_memory(&mut self, spent: Option<Vec<u8>>, bytes: &[u8]) -> Chunk {
        self.buffers += usize::from(spent.is_none());
        let mut buffer = spent.unwrap_or_default();
        bytes.clone_into(&mut buffer);
        Chunk::InMemory(buffer)
    }

    fn on_disk(&mut self, bytes: &[u8]) -> io::Result<Chunk> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(tempfile::tempfile()?)),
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
        let chunk = match self.spent.try_recv().ok() {
            // With no room on disk, memory is still better than a blocked JVM or a lost reply.
            None if self.buffers >= CHUNKS_IN_MEMORY => self
                .on_disk(bytes)
                .unwrap_or_else(|_| self.in_memory(None, bytes)),
            spent => self.in_memory(spent, bytes),
        };
        self.queue
            .send(chunk)
            .map(|()| bytes.len())
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
