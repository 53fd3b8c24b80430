//! Large files as memory.

use std::fs::File;
use std::io;
use std::ops::Deref;

use memmap2::{Mmap, MmapOptions};

/// A part of a file, mapped for reading. Its pages are the file's cache, and no memory of our own.
pub struct Mapping(Mmap);

impl Mapping {
    /// Fails if the file ends before that part does.
    pub fn of(file: &File, offset: u64, length: u64) -> io::Result<Self> {
        if offset.saturating_add(length) > file.metadata()?.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut options = MmapOptions::new();
        options.offset(offset).len(length as usize);
        // SAFETY: the mapping is read-only and lies within the file. rattach writes to no file
        // that it has mapped. If another process cuts the file, we end by SIGBUS; if it changes
        // the file, we read other plain bytes, of which every value is valid.
        unsafe { options.map(file) }.map(Self)
    }
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// Asks the processor to fetch the first of these bytes into its cache, without waiting for it.
#[inline(always)]
pub fn prefetch(bytes: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(bytes.as_ptr().cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no register.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) bytes.as_ptr(), options(nostack, readonly, preserves_flags));
    }
    let _ = bytes;
}
