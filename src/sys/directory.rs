//! Listing a directory in small steps.

use std::ffi::{CStr, OsStr, OsString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

/// The names in a directory, ending early if it vanishes.
///
/// `readdir` fetches 32 kB at a time, which in `/proc/<pid>/task` costs a millisecond before the
/// first name. The threads that we look for are among the first few.
pub struct Names {
    dir: OwnedFd,
    buffer: [u8; 1024],
    start: usize,
    end: usize,
}

impl Names {
    pub fn new(dir: OwnedFd) -> Self {
        Self {
            dir,
            buffer: [0; 1024],
            start: 0,
            end: 0,
        }
    }

    /// The directory and its next name. Does not allocate.
    pub fn next_borrowed(&mut self) -> Option<(BorrowedFd<'_>, &CStr)> {
        if self.start == self.end {
            let (fd, buffer) = (self.dir.as_raw_fd(), &mut self.buffer);
            // SAFETY: the kernel writes at most `buffer.len()` bytes to the buffer.
            let filled = unsafe {
                libc::syscall(libc::SYS_getdents64, fd, buffer.as_mut_ptr(), buffer.len())
            };
            (self.start, self.end) = (0, usize::try_from(filled).ok().filter(|&bytes| bytes > 0)?);
        }
        // A record is an inode, an offset, its own length, a type and the name.
        let record = &self.buffer[self.start..self.end];
        self.start += usize::from(u16::from_ne_bytes([record[16], record[17]]));
        Some((
            self.dir.as_fd(),
            CStr::from_bytes_until_nul(&record[19..]).ok()?,
        ))
    }
}

impl Iterator for Names {
    type Item = OsString;

    fn next(&mut self) -> Option<OsString> {
        let (_, name) = self.next_borrowed()?;
        Some(OsStr::from_bytes(name.to_bytes()).to_owned())
    }
}
