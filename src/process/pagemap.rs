//! Which pages a process has. Asking faults none of them in.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use nix::fcntl::OFlag;

use super::{Process, Status};
use crate::error::Result;

/// The unit in which pages are told of here. The kernel's pages may be larger.
pub const PAGE: u64 = 4096;

// These are the bits of an entry (Documentation/admin-guide/mm/pagemap.rst).
const PRESENT: u64 = 1 << 63;
const SWAPPED: u64 = 1 << 62;
const OF_FILE: u64 = 1 << 61;
const GUARD: u64 = 1 << 58;
const EXCLUSIVE: u64 = 1 << 56;

pub struct Pagemap {
    file: File,
    kernel_page: u64,
}

#[derive(Clone, Copy, Default)]
pub struct PageState(u64);

impl PageState {
    /// Whether the page holds what the process has written. If not, a private mapping has zeros or
    /// the bytes of its file there.
    pub fn is_own(self) -> bool {
        self.0 & (PRESENT | SWAPPED) != 0 && self.0 & (OF_FILE | GUARD) == 0
    }

    /// Whether the page is in memory, and no other process has it too.
    pub fn is_exclusive(self) -> bool {
        self.0 & EXCLUSIVE != 0
    }
}

impl Pagemap {
    pub fn open(process: &Process, status: &Status) -> Result<Self> {
        Ok(Self {
            file: process.open_guarded(status, &status.entry("pagemap"), OFlag::O_RDONLY)?,
            kernel_page: procfs::page_size(),
        })
    }

    /// The states of `N` pages. Unless `N` is 1, `address` is aligned to the kernel's pages.
    pub fn states<const N: usize>(&self, address: u64) -> io::Result<[PageState; N]> {
        let pages_per_entry = (self.kernel_page / PAGE) as usize;
        let mut entries = [[0; 8]; N];
        let wanted = entries[..N.div_ceil(pages_per_entry)].as_flattened_mut();
        self.file
            .read_exact_at(wanted, address / self.kernel_page * 8)?;
        let shift = pages_per_entry.trailing_zeros();
        Ok(std::array::from_fn(|page| {
            PageState(u64::from_ne_bytes(entries[page >> shift]))
        }))
    }
}
