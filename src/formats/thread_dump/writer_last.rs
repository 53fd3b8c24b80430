//! Giving the plain format of `Thread.dump_to_file` a recognisable end.
//!
//! The format has no end marker, but it always lists the thread that writes it. With that thread
//! last, a dump that is cut anywhere lacks it, and is still in the JVM's format for other readers.

use std::io::{self, Write};

use memchr::memmem;

/// The class that only the writing thread is in.
pub(super) const WRITER_CLASS: &str = "jdk.internal.vm.ThreadDumper.";
/// What stands between two threads, and the first byte of the second.
const BETWEEN_THREADS: &[u8] = b"\n\n#";

/// Passes a dump on, but holds back the thread that writes it until [`WriterLast::finish`].
pub struct WriterLast<W> {
    out: W,
    /// The text of the thread that has yet to end.
    open_thread: Vec<u8>,
    /// The text of the writing thread, once it has come.
    writer: Option<Vec<u8>>,
}

impl<W: Write> WriterLast<W> {
    pub fn new(out: W) -> Self {
        Self {
            out,
            open_thread: Vec::new(),
            writer: None,
        }
    }

    /// Writes the thread that was held back. Call this only if the dump is whole.
    pub fn finish(mut self) -> io::Result<()> {
        self.out.write_all(&self.open_thread)?;
        self.out.write_all(&self.writer.unwrap_or_default())?;
        self.out.flush()
    }
}

impl<W: Write> Write for WriterLast<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.writer.is_some() {
            return self.out.write(bytes);
        }
        let mut searched = self.open_thread.len().saturating_sub(BETWEEN_THREADS.len());
        self.open_thread.extend_from_slice(bytes);
        let mut start = 0;
        while let Some(found) = memmem::find(&self.open_thread[searched..], BETWEEN_THREADS) {
            let end = searched + found + BETWEEN_THREADS.len() - 1;
            let thread = &self.open_thread[start..end];
            start = end;
            searched = end;
            if is_writer(thread) {
                self.writer = Some(thread.to_owned());
                self.out.write_all(&self.open_thread[start..])?;
                start = self.open_thread.len();
                break;
            }
            self.out.write_all(thread)?;
        }
        self.open_thread.drain(..start);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

fn is_writer(thread: &[u8]) -> bool {
    let header = &thread[..memchr::memchr(b'\n', thread).unwrap_or(thread.len())];
    memmem::find(header, b" \"Attach Listener\"").is_some()
        && memmem::find(thread, WRITER_CLASS.as_bytes()).is_some()
}
