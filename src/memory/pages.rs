//! Typed reads through a cache of pages. The cache lasts for one reading.
//!
//! There are three degrees of freshness. Plain reads take any cached page, and suit metadata,
//! which seldom changes. `current` reads take a page only from the present round, and suit the
//! heap. `fresh` reads bypass the cache.

use std::cell::{Cell, RefCell};

use foldhash::HashMap;

use super::address::Address;
use super::fault::Fault;
use super::layout::Field;
use super::source::Source;
use crate::sys::wait::Deadline;

pub const PAGE_SIZE: usize = 4096;
const MOST_PAGES: usize = 8192;
const PAGES_AT_ONCE: usize = 16;
const MOST_STRING_PAGES: usize = 16;
/// Every loop is bounded, but damaged counts in nested loops multiply. So the deadline is checked
/// here too, after so many reads that the clock costs nothing.
const READS_BETWEEN_DEADLINE_CHECKS: u32 = 1 << 20;

/// Fills a buffer from an address, as [`super::source::Source::read`] does.
pub type Fetch<'a> = &'a dyn Fn(u64, &mut [u8]) -> Result<(), Fault>;

struct Page {
    bytes: Box<[u8; PAGE_SIZE]>,
    round: u32,
    /// Whether a `current` read of that round has used it.
    is_used: bool,
}

/// Which cached pages a read may take.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Age {
    Any,
    ThisRound,
}

pub struct Memory<'a> {
    fetch: Fetch<'a>,
    /// The key is the page's address divided by its size.
    pages: RefCell<HashMap<u64, Page>>,
    round: Cell<u32>,
    /// The keys of the pages that the `current` reads of this round have used.
    used_pages: RefCell<Vec<u64>>,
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
            used_pages: RefCell::default(),
            deadline,
            reads_until_check: Cell::new(READS_BETWEEN_DEADLINE_CHECKS),
            is_out_of_time: Cell::new(false),
        }
    }

    /// An unsigned number of `size` bytes, which is 8 at most.
    pub fn number(&self, address: u64, size: usize) -> Result<u64, Fault> {
        self.number_of_age(address, size, Age::Any)
    }

    fn number_of_age(&self, address: u64, size: usize, age: Age) -> Result<u64, Fault> {
        if let Some(word) = self.with_page(address, age, |bytes| bytes.first_chunk().copied())? {
            let mask = u64::MAX.unbounded_shr(64 - 8 * size as u32);
            return Ok(u64::from_le_bytes(word) & mask);
        }
        let mut bytes = [0; 8];
        self.fill(address, age, &mut bytes[..size])?;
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
        self.fill(address, Age::Any, &mut bytes)?;
        Ok(bytes)
    }

    /// A C string of at most 64 kB. A null pointer gives the empty string.
    pub fn c_string(&self, address: u64) -> Result<String, Fault> {
        if address == 0 {
            return Ok(String::new());
        }
        let mut text = Vec::new();
        for _ in 0..MOST_STRING_PAGES {
            let has_ended = self.with_page(address.plus(text.len() as u64), Age::Any, |bytes| {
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
        self.used_pages.borrow_mut().clear();
    }

    pub fn round(&self) -> u32 {
        self.round.get()
    }

    /// Begins a new round, and tells whether every page that the `current` reads of `round` have
    /// used is still the same in the source. If so, those reads need no repeating.
    pub fn confirm_round(&self, round: u32, source: &dyn Source) -> bool {
        let used = self.used_pages.take();
        let is_one_round = round == self.round();
        self.begin_round();
        let mut pages = self.pages.borrow_mut();
        let mut earlier = Vec::with_capacity(used.len());
        for number in &used {
            earlier.extend(pages.remove(number));
        }
        if !is_one_round || earlier.len() < used.len() {
            return false;
        }
        let mut later = [[0; PAGE_SIZE]; PAGES_AT_ONCE];
        for (numbers, earlier) in used
            .chunks(PAGES_AT_ONCE)
            .zip(earlier.chunks(PAGES_AT_ONCE))
        {
            let mut reads = Vec::with_capacity(numbers.len());
            for (number, buffer) in numbers.iter().zip(&mut later) {
                reads.push((number * PAGE_SIZE as u64, &mut buffer[..]));
            }
            let is_read = !source.read_batch(&mut reads).contains(&false);
            if !is_read
                || earlier
                    .iter()
                    .zip(&later)
                    .any(|(page, now)| *page.bytes != *now)
            {
                return false;
            }
        }
        true
    }

    /// An aligned number, as it was at some moment of this round.
    pub fn current(&self, address: u64, size: usize) -> Result<u64, Fault> {
        self.number_of_age(address, size, Age::ThisRound)
    }

    pub fn current_word(&self, address: u64) -> Result<u64, Fault> {
        self.current(address, 8)
    }

    /// The caller bounds `length` if it comes from the target.
    pub fn current_bytes(&self, address: u64, length: u64) -> Result<Vec<u8>, Fault> {
        let mut bytes = vec![0; length as usize];
        self.fill(address, Age::ThisRound, &mut bytes)?;
        Ok(bytes)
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

    fn fill(&self, address: u64, age: Age, buffer: &mut [u8]) -> Result<(), Fault> {
        let mut done = 0;
        while done < buffer.len() {
            done += self.with_page(address.plus(done as u64), age, |bytes| {
                let length = bytes.len().min(buffer.len() - done);
                buffer[done..done + length].copy_from_slice(&bytes[..length]);
                length
            })?;
        }
        Ok(())
    }

    /// Calls `look` with the bytes from `address` to the end of its page.
    fn with_page<T>(
        &self,
        address: u64,
        age: Age,
        look: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, Fault> {
        match self.reads_until_check.get() {
            0 => self.ensure_in_time()?,
            reads => self.reads_until_check.set(reads - 1),
        }
        let number = address / PAGE_SIZE as u64;
        let offset = address as usize % PAGE_SIZE;
        let mut pages = self.pages.borrow_mut();
        let round = self.round.get();
        let is_used = age == Age::ThisRound;
        if let Some(page) = pages.get_mut(&number)
            && (age == Age::Any || page.round == round)
        {
            if is_used && !page.is_used {
                page.is_used = true;
                self.note_use(number);
            }
            return Ok(look(&page.bytes[offset..]));
        }
        if pages.len() > MOST_PAGES {
            pages.clear();
        }
        let mut bytes = Box::new([0; PAGE_SIZE]);
        (self.fetch)(number * PAGE_SIZE as u64, &mut *bytes)?;
        let seen = look(&bytes[offset..]);
        pages.insert(
            number,
            Page {
                bytes,
                round,
                is_used,
            },
        );
        if is_used {
            self.note_use(number);
        }
        Ok(seen)
    }

    /// A list that is cut here is longer than the cache, and so confirms no round.
    fn note_use(&self, number: u64) {
        let mut used = self.used_pages.borrow_mut();
        if used.len() < 2 * MOST_PAGES {
            used.push(number);
        }
    }
}
