//! A queue between the JVM and a slow reader, which overflows from memory into an unnamed file.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;

use crate::error::{Doing, Error, Result};

const MEMORY_BYTES: usize = 8 << 20;

enum Chunk {
    InMemory(Vec<u8>),
    OnDisk { file: Arc<File>, offset: u64, length: usize },
}

/// Runs `produce` with a sink that never waits for `out`, and returns when `out` has everything.
pub fn decouple<T>(
    out: &mut (impl Write + Send + ?Sized),
    produce: impl FnOnce(&mut (dyn FnMut(Vec<u8>) -> Result<()> + Send)) -> Result<T>,
) -> Result<T> {
    let in_memory = &AtomicUsize::new(0);
    let (queue, queued) = mpsc::channel();
    let write = move || {
        queued.iter().try_for_each(|chunk| match chunk {
            Chunk::InMemory(bytes) => {
                in_memory.fetch_sub(bytes.capacity(), Relaxed);
                out.write_all(&bytes)
            }
            Chunk::OnDisk { file, offset, length } => {
                let mut bytes = vec![0; length];
                file.read_exact_at(&mut bytes, offset).and_then(|()| out.write_all(&bytes))
            }
        })
    };
    thread::scope(|scope| {
        let writer = thread::Builder::new().spawn_scoped(scope, write).doing("start a thread")?;
        let mut overflow = Overflow::default();
        let produced = produce(&mut |bytes| {
            let is_full = in_memory.load(Relaxed) > MEMORY_BYTES;
            // With no room on disk, memory is still better than a blocked JVM or a lost reply.
            let chunk = is_full.then(|| overflow.store(&bytes).ok()).flatten().unwrap_or_else(|| {
                in_memory.fetch_add(bytes.capacity(), Relaxed);
                Chunk::InMemory(bytes)
            });
            queue.send(chunk).map_err(|_| Error::Output(io::ErrorKind::BrokenPipe.into()))
        });
        drop(queue);
        writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(Error::Output)?;
        produced
    })
}

#[derive(Default)]
struct Overflow {
    file: Option<Arc<File>>,
    length: u64,
}

impl Overflow {
    fn store(&mut self, bytes: &[u8]) -> io::Result<Chunk> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(tempfile::tempfile()?)),
        };
        let offset = self.length;
        file.write_all_at(bytes, offset)?;
        self.length += bytes.len() as u64;
        Ok(Chunk::OnDisk { file: file.clone(), offset, length: bytes.len() })
    }
}
