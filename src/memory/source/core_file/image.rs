//! What the core file itself holds.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::SystemTime;

use super::headers::{Defect, Headers, Segment};
use super::notes::Notes;
use crate::memory::arch::KernelAbi;

pub struct Image {
    pub file: File,
    pub headers: Headers,
    pub notes: Notes,
    pub abi: &'static KernelAbi,
    /// A core does not note when it was taken, so this is the time of its file.
    pub modified: SystemTime,
}

impl Image {
    pub fn open(path: &Path) -> Result<Self, Defect> {
        // Opening a FIFO would wait for its writer.
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(Defect::NotRegular);
        }
        let file = File::open(path)?;
        let headers = Headers::read(&file)?;
        let abi = KernelAbi::of_machine(headers.machine).ok_or(Defect::UnknownMachine)?;
        if headers.notes.end > headers.length {
            return Err(headers.cut());
        }
        Ok(Self {
            notes: Notes::read(&file, headers.notes.clone(), abi)?,
            modified: metadata.modified()?.max(SystemTime::UNIX_EPOCH),
            file,
            headers,
            abi,
        })
    }

    /// Reads from an address in a segment, and tells how many bytes the segment had for the buffer.
    /// Gives nothing if the file is cut off before them.
    pub fn read_in(&self, segment: &Segment, address: u64, buffer: &mut [u8]) -> Option<usize> {
        let length = buffer.len().min((segment.addresses.end - address) as usize);
        let offset = segment.offset + (address - segment.addresses.start);
        let outcome = self.file.read_exact_at(&mut buffer[..length], offset);
        outcome.ok().map(|()| length)
    }

    /// At most `length` bytes from an address on, as far as one segment has them.
    pub fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        let length = self.read_in(self.headers.segment_at(address)?, address, &mut bytes)?;
        bytes.truncate(length);
        Some(bytes)
    }
}
