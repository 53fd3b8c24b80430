//! Where the memory comes from. The rest of the reader knows a JVM only through [`Source`].

pub mod core_file;
pub mod live;
#[cfg(test)]
pub mod recording;
pub mod untouched;

use std::fs::File;
use std::ops::Range;
use std::time::Duration;

use super::fault::Fault;
use crate::error::Error;
pub use crate::process::MappedFile;
pub use crate::sys::capture::{CapturedThread, ThreadCopy};
pub use crate::sys::registers::Registers;

/// The memory and the threads of one JVM: a live process, a core file or a copy.
///
/// A thread is named by its `nid`, the id that it has in the JVM's own pid namespace. The methods
/// that have a default suit a source that never changes.
pub trait Source: Send {
    /// The pid by which errors name the JVM.
    fn pid(&self) -> u32;

    /// The ELF machine whose registers [`Source::capture_thread`] gives.
    fn machine(&self) -> u16;

    /// The auxiliary vector as the kernel lays it out, or nothing if it cannot be had.
    fn auxv(&self) -> Vec<u8>;

    fn mapped_files(&self) -> Result<Vec<MappedFile>, Error>;

    /// Fills the whole buffer, or fails.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Fault>;

    /// Fills many buffers in their order, each from its address, and tells which were filled.
    fn read_batch(&self, reads: &mut [(u64, &mut [u8])]) -> Vec<bool> {
        let mut filled = Vec::with_capacity(reads.len());
        for (address, buffer) in reads {
            filled.push(self.read(*address, buffer).is_ok());
        }
        filled
    }

    /// Takes a thread's registers, its `JavaThread` and its stack, all of one moment.
    ///
    /// Gives `None` if the thread could not be held just now, and another attempt may succeed.
    fn capture_thread(&self, request: CaptureRequest) -> Result<Option<CapturedThread>, Fault>;

    /// The low word of each vector register of the thread whose stack pointer is in this range.
    fn vector_registers(&self, _stack: Range<u64>) -> Vec<u64> {
        Vec::new()
    }

    /// Where the memory at these addresses lies in files that do not change, in rising order.
    fn file_extents(&self, _addresses: Range<u64>) -> Vec<FileExtent<'_>> {
        Vec::new()
    }

    fn has_thread(&self, nid: u32) -> bool;

    /// The kernel's name for a thread, or `None` if there is no such thread.
    fn thread_name(&self, nid: u32) -> Option<String>;

    /// How often a thread has left the CPU, or `None` if it is running or ready to. A thread that
    /// gives the same number twice has not run in between.
    fn switches_if_asleep(&self, _nid: u32) -> Option<u64> {
        Some(0)
    }

    /// Drops what the source knows about the state of the JVM, which may be old by now.
    fn begin_reading(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// Whether the memory can change during this reading. If not, waiting gains nothing.
    fn can_change(&self) -> bool {
        false
    }

    /// Whether the JVM has gone, so that what was read last may not have been its memory.
    fn has_exited(&self) -> bool {
        false
    }
}

pub struct FileExtent<'a> {
    pub addresses: Range<u64>,
    pub file: &'a File,
    /// Where the first of the addresses lies in the file.
    pub offset: u64,
}

/// What to copy of a thread.
pub struct CaptureRequest<'a> {
    pub nid: u32,
    /// A live thread is not stopped while the int at `state_address` equals `native_state`.
    pub state_address: u64,
    pub native_state: u32,
    /// The record is the `JavaThread`.
    pub copy: ThreadCopy<'a>,
}

impl CaptureRequest<'_> {
    /// Serves the request from a source in which the thread already holds still.
    pub fn serve_from(
        mut self,
        source: &dyn Source,
        registers: Registers,
        stack_pointer: u64,
    ) -> Result<Option<CapturedThread>, Fault> {
        let read = |address, buffer: &mut [u8]| source.read(address, buffer);
        Ok(Some(CapturedThread {
            registers,
            stack_length: self.copy.fill(stack_pointer, read)?,
            stood: Duration::ZERO,
        }))
    }
}
