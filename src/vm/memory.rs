//! The target's memory, through `/proc/<pid>/mem`, which stays with the process even if its pid is reused.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::os::unix::fs::FileExt;

use foldhash::HashMap;

use super::Read;
use super::tables::Field;

pub const UNREADABLE: &str = "a pointer leads to no memory";

const PAGE: usize = 4096;
const PAGES_KEPT: usize = 8192;

/// Reads go through a cache of pages, unless they are [`Memory::fresh`].
pub struct Memory {
    pub file: File,
    pages: RefCell<HashMap<u64, Box<[u8; PAGE]>>>,
}

impl Memory {
    pub fn new(file: File) -> Self {
        Self { file, pages: RefCell::default() }
    }

    pub fn fresh(&self, address: u64, buffer: &mut [u8]) -> Read<()> {
        self.file.read_exact_at(buffer, address).map_err(|_| UNREADABLE)
    }

    /// A field as it is now.
    pub fn get_fresh(&self, base: u64, field: Field) -> Read<u64> {
        let mut bytes = [0; 8];
        self.fresh(base.wrapping_add(field.at), &mut bytes[..field.size]).map(|()| u64::from_le_bytes(bytes))
    }

    /// Drops what is cached of the page with this address.
    pub fn forget(&self, address: u64) {
        self.pages.borrow_mut().remove(&(address / PAGE as u64));
    }

    pub fn forget_all(&self) {
        self.pages.borrow_mut().clear();
    }

    /// Calls `look` with the bytes from `address` to the end of its page.
    fn with_page<T>(&self, address: u64, look: impl FnOnce(&[u8]) -> T) -> Read<T> {
        let mut pages = self.pages.borrow_mut();
        if pages.len() > PAGES_KEPT {
            pages.clear();
        }
        let page = match pages.entry(address / PAGE as u64) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let mut page = Box::new([0; PAGE]);
                self.fresh(place.key() * PAGE as u64, &mut *page)?;
                place.insert(page)
            }
        };
        Ok(look(&page[address as usize % PAGE..]))
    }

    pub fn fill(&self, address: u64, buffer: &mut [u8]) -> Read<()> {
        let mut done = 0;
        while done < buffer.len() {
            done += self.with_page(address.wrapping_add(done as u64), |bytes| {
                let length = bytes.len().min(buffer.len() - done);
                buffer[done..done + length].copy_from_slice(&bytes[..length]);
                length
            })?;
        }
        Ok(())
    }

    /// `length` comes from the target, so each caller bounds it first.
    pub fn bytes(&self, address: u64, length: u64) -> Read<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.fill(address, &mut bytes).map(|()| bytes)
    }

    /// An unsigned number of `size` bytes.
    pub fn number(&self, address: u64, size: usize) -> Read<u64> {
        let mut bytes = [0; 8];
        self.fill(address, &mut bytes[..size]).map(|()| u64::from_le_bytes(bytes))
    }

    pub fn word(&self, address: u64) -> Read<u64> {
        self.number(address, 8)
    }

    /// A field of the struct at `base`. For a static field, `base` is 0.
    pub fn get(&self, base: u64, field: Field) -> Read<u64> {
        self.number(base.wrapping_add(field.at), field.size)
    }

    /// Appends a C string of at most 64 kB.
    pub fn append_c_string(&self, mut address: u64, text: &mut Vec<u8>) -> Read<()> {
        for _ in 0..16 {
            let (length, ended) = self.with_page(address, |bytes| {
                let end = memchr::memchr(0, bytes);
                text.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
                (bytes.len(), end.is_some())
            })?;
            if ended {
                return Ok(());
            }
            address = address.wrapping_add(length as u64);
        }
        Err("a string has no end")
    }

    /// A C string, which is empty if the pointer is null.
    pub fn c_string(&self, address: u64) -> Read<String> {
        let mut text = Vec::new();
        if address != 0 {
            self.append_c_string(address, &mut text)?;
        }
        Ok(String::from_utf8_lossy(&text).into_owned())
    }
}

/// Address arithmetic on values from the target, which may be anything.
pub trait Address {
    fn plus(self, bytes: u64) -> u64;
    /// The address of the word `index` words on, which may be negative.
    fn slot(self, index: i64) -> u64;
}

impl Address for u64 {
    fn plus(self, bytes: u64) -> u64 {
        self.wrapping_add(bytes)
    }

    fn slot(self, index: i64) -> u64 {
        self.wrapping_add_signed(index.wrapping_mul(8))
    }
}
