//! A buffered view of any part of a file.

use std::io::{self, Read, Seek, SeekFrom};

/// This much is read at a time, which stays in the processor's cache.
const READ_BYTES: usize = 256 << 10;
/// The largest part that is needed in one piece is a class or an instance, and the limits of class
/// files keep those far below this.
const LARGEST_PART: usize = 16 << 20;

/// Where a dump is read from.
pub trait Source: Read + Seek {}

impl<T: Read + Seek> Source for T {}

pub struct Window<'a> {
    source: &'a mut dyn Source,
    buffer: Vec<u8>,
    /// Where in the file the buffer starts.
    start: u64,
}

impl<'a> Window<'a> {
    pub fn new(source: &'a mut dyn Source) -> Self {
        Self {
            source,
            buffer: Vec::new(),
            start: 0,
        }
    }

    #[inline(always)]
    pub fn at(&mut self, offset: u64, length: usize) -> io::Result<&[u8]> {
        let mut from = offset.wrapping_sub(self.start) as usize;
        if from > self.buffer.len() || self.buffer.len() - from < length {
            self.move_to(offset, length)?;
            from = 0;
        }
        Ok(&self.buffer[from..from + length])
    }

    #[cold]
    fn move_to(&mut self, offset: u64, length: usize) -> io::Result<()> {
        if length > LARGEST_PART {
            return Err(damaged(format!("the record at byte {offset} is too long")));
        }
        self.source.seek(SeekFrom::Start(offset))?;
        self.start = offset;
        self.buffer.resize(length + READ_BYTES, 0);
        let mut filled = 0;
        while filled < length {
            match self.source.read(&mut self.buffer[filled..])? {
                0 => break,
                read => filled += read,
            }
        }
        self.buffer.truncate(filled);
        if filled < length {
            return Err(damaged(format!("it stops in the record at byte {offset}")));
        }
        Ok(())
    }
}

/// The error for a file that breaks the format.
#[cold]
pub fn damaged(reason: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}
