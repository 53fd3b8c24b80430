//! Typed reads through a cache of pages. The cache lasts for one reading.
//!
//! There are three degrees of freshness. Plain reads take any cached page, and suit metadata,
//! which seldom changes. `current` reads take a page only from the present round, and suit the
//! heap. `fresh` reads bypass the cache.

use std::cell::{Cell, RefCell};
use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::address::Address;
use super::fault::Fault;
use super::layout::Field;
use crate::sys::wait::Deadline;

pub const PAGE_SIZE: usize = 4096;
const MOST_PAGES: usize = 8192;
const MOST_STRING_PAGES: usize = 16;
/// Every loop is bounded, but damaged counts in nested loops multiply. So the deadline is checked
/// here too, after so many reads that the clock costs nothing.
const READS_BETWEEN_DEADLINE_CHECKS: u32 = 1 << 20;

/// Fills a buffer from an address, as [`super::source::Source::read`] does.
pub type Fetch<'a> = &'a dyn Fn(u64, &mut [u8]) -> Result<(), Fault>;

struct Page {
    bytes: Box<[u8; PAGE_SIZE]>,
    round: u32,
}

pub struct Memory<'a> {
    fetch: Fetch<'a>,
    /// The key is the page's address divided by its size.
    pages: RefCell<HashMap<u64, Page>>,
    round: Cell<u32>,
    deadline: Deadline,
    reads_until_check: Cell<u32>,
    is_out_of_time: Cell<bool>,
}

impl<'a> Memory<'a> {
    pub fn new(fetch: Fetch<'a>, deadline: Deadline) -> Self {
        Self {
            fetch,
            pages: RefCell::default(),
            round: Cell::new(0),
            deadline,
            reads_until_check: Cell::new(READS_BETWEEN_DEADLINE_CHECKS),
            is_out_of_time: Cell::new(false),
        }
    }

    /// An unsigned number of `size` bytes, which is 8 at most.
    pub fn number(&self, address: u64, size: usize) -> Result<u64, Fault> {
        if let Some(word) = self.with_page(address, |bytes| bytes.first_chunk().copied())? {
            let mask = u64::MAX.unbounded_shr(64 - 8 * size as u32);
            return Ok(u64::from_le_bytes(word) & mask);
        }
        let mut bytes = [0; 8];
        self.fill(address, &mut bytes[..size])?;
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn word(&self, address: u64) -> Result<u64, Fault> {
        self.number(address, 8)
    }

    /// A field of the struct at `base`. For a static field, `base` is 0.
    pub fn get(&self, base: u64, field: Field) -> Result<u64, Fault> {
        self.number(base.plus(field.offset), field.size)
    }

    /// The caller bounds `length` if it comes from the target.
    pub fn bytes(&self, address: u64, length: u64) -> Result<Vec<u8>, Fault> {
        let mut bytes = vec![0; length as usize];
        self.fill(address, &mut bytes)?;
        Ok(bytes)
    }

    /// A C string of at most 64 kB. A null pointer gives the empty string.
    pub fn c_string(&self, address: u64) -> Result<String, Fault> {
        if address == 0 {
            return Ok(String::new());
        }
        let mut text = Vec::new();
        for _ in 0..MOST_STRING_PAGES {
            let has_ended = self.with_page(address.plus(text.len() as u64), |bytes| {
                let end = memchr::memchr(0, bytes);
                text.extend_from_slice(&bytes[..end.unwrap_or(bytes.len())]);
                end.is_some()
            })?;
            if has_ended {
                return Ok(String::from_utf8_lossy(&text).into_owned());
            }
        }
        Err(Fault::EndlessString)
    }

    /// Makes every cached page too old for the `current` reads.
    pub fn begin_round(&self) {
        self.round.set(self.round.get().wrapping_add(1));
    }

    /// An aligned number, as it was at some moment of this round.
    pub fn current(&self, address: u64, size: usize) -> Result<u64, Fault> {
        self.drop_page_if_old(address);
        self.number(address, size)
    }

    pub fn current_word(&self, address: u64) -> Result<u64, Fault> {
        self.current(address, 8)
    }

    /// The caller bounds `length` if it comes from the target.
    pub fn current_bytes(&self, address: u64, length: u64) -> Result<Vec<u8>, Fault> {
        for offset in (0..length).step_by(PAGE_SIZE) {
            self.drop_page_if_old(address.plus(offset));
        }
        self.drop_page_if_old(address.plus(length));
        self.bytes(address, length)
    }

    /// A field as it is at this moment.
    pub fn get_fresh(&self, base: u64, field: Field) -> Result<u64, Fault> {
        let mut bytes = [0; 8];
        (self.fetch)(base.plus(field.offset), &mut bytes[..field.size])?;
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn forget_all(&self) {
        self.pages.borrow_mut().clear();
    }

    /// Once this has failed, every cached read fails too.
    pub fn ensure_in_time(&self) -> Result<(), Fault> {
        if self.deadline.passed() {
            self.is_out_of_time.set(true);
            self.reads_until_check.set(0);
            return Err(Fault::OutOfTime);
        }
        self.reads_until_check.set(READS_BETWEEN_DEADLINE_CHECKS);
        Ok(())
    }

    /// Whether anything has failed because of the deadline. The result of the reading is then void.
    pub fn is_out_of_time(&self) -> bool {
        self.is_out_of_time.get()
    }

    fn drop_page_if_old(&self, address: u64) {
        if let Entry::Occupied(page) = self.pages.borrow_mut().entry(address / PAGE_SIZE as u64)
            && page.get().round != self.round.get()
        {
            page.remove();
        }
    }

    fn fill(&self, address: u64, buffer: &mut [u8]) -> Result<(), Fault> {
        let mut done = 0;
        while done < buffer.len() {
            done += self.with_page(address.plus(done as u64), |bytes| {
                let length = bytes.len().min(buffer.len() - done);
                buffer[done..done + length].copy_from_slice(&bytes[..length]);
                length
            })?;
        }
        Ok(())
    }

    /// Calls `look` with the bytes from `address` to the end of its page.
    fn with_page<T>(&self, address: u64, look: impl FnOnce(&[u8]) -> T) -> Result<T, Fault> {
        match self.reads_until_check.get() {
            0 => self.ensure_in_time()?,
            reads => self.reads_until_check.set(reads - 1),
        }
        let number = address / PAGE_SIZE as u64;
        let offset = address as usize % PAGE_SIZE;
        let mut pages = self.pages.borrow_mut();
        if let Some(page) = pages.get(&number) {
            return Ok(look(&page.bytes[offset..]));
        }
        if pages.len() > MOST_PAGES {
            pages.clear();
        }
        let mut bytes = Box::new([0; PAGE_SIZE]);
        (self.fetch)(number * PAGE_SIZE as u64, &mut *bytes)?;
        let seen = look(&bytes[offset..]);
        let round = self.round.get();
        pages.insert(number, Page { bytes, round });
        Ok(seen)
    }
}
