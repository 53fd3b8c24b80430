//! The target's memory, through `/proc/<pid>/mem`, which stays with the process even if its pid is reused.

use std::cell::{Cell, RefCell};
use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::IoSliceMut;
use std::os::unix::fs::FileExt;

use foldhash::HashMap;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use super::Read;
use super::tables::Field;

pub const UNREADABLE: &str = "a pointer leads to no memory";

const PAGE: usize = 4096;
const PAGES_KEPT: usize = 8192;

/// A page, and the round in which it was read.
type Page = (Box<[u8; PAGE]>, u32);

/// Reads go through a cache of pages, unless they are [`Memory::fresh`].
pub struct Memory {
    pub file: File,
    pid: Pid,
    pages: RefCell<HashMap<u64, Page>>,
    round: Cell<u32>,
}

impl Memory {
    pub fn new(file: File, pid: u32) -> Self {
        Self {
            file,
            pid: Pid::from_raw(pid as i32),
            pages: RefCell::default(),
            round: Cell::new(0),
        }
    }

    /// Fills many buffers with one system call, and tells which were filled. That call goes by pid, so whoever
    /// uses it must check afterwards that the process is still there.
    pub fn fresh_batch<'a>(&self, reads: impl Iterator<Item = (u64, &'a mut [u8])>) -> Vec<bool> {
        let (remote, mut local): (Vec<_>, Vec<_>) = reads
            .map(|(address, buffer)| {
                (
                    RemoteIoVec {
                        base: address as usize,
                        len: buffer.len(),
                    },
                    IoSliceMut::new(buffer),
                )
            })
            .unzip();
        // It stops at the first bad address, and may be forbidden altogether. The rest is read one by one.
        let mut delivered = process_vm_readv(self.pid, &mut local, &remote).ok();
        let is_filled = |(place, buffer): (&RemoteIoVec, &mut IoSliceMut)| {
            delivered = delivered.and_then(|bytes| bytes.checked_sub(place.len));
            delivered.is_some() || self.fresh(place.base as u64, buffer).is_ok()
        };
        remote.iter().zip(&mut local).map(is_filled).collect()
    }

    pub fn fresh(&self, address: u64, buffer: &mut [u8]) -> Read<()> {
        self.file
            .read_exact_at(buffer, address)
            .map_err(|_| UNREADABLE)
    }

    /// A field as it is now.
    pub fn get_fresh(&self, base: u64, field: Field) -> Read<u64> {
        let mut bytes = [0; 8];
        self.fresh(base.wrapping_add(field.at), &mut bytes[..field.size])
            .map(|()| u64::from_le_bytes(bytes))
    }

    /// Outdates the cached pages for [`Memory::current`] and its kin, which read what changes all the time.
    pub fn begin_round(&self) {
        self.round.set(self.round.get() + 1);
    }

    /// Makes sure that the page with this address is not from an earlier round.
    fn refresh(&self, address: u64) {
        if let Entry::Occupied(page) = self.pages.borrow_mut().entry(address / PAGE as u64)
            && page.get().1 != self.round.get()
        {
            page.remove();
        }
    }

    /// An aligned number, as it has been at some moment of this round.
    pub fn current(&self, address: u64, size: usize) -> Read<u64> {
        self.refresh(address);
        self.number(address, size)
    }

    pub fn current_word(&self, address: u64) -> Read<u64> {
        self.current(address, 8)
    }

    /// `length` comes from the target, so each caller bounds it first.
    pub fn current_bytes(&self, address: u64, length: u64) -> Read<Vec<u8>> {
        for offset in (0..length).step_by(PAGE).chain([length]) {
            self.refresh(address.wrapping_add(offset));
        }
        self.bytes(address, length)
    }

    pub fn forget_all(&self) {
        self.pages.borrow_mut().clear();
    }

    /// Calls `look` with the bytes from `address` to the end of its page.
    fn with_page<T>(&self, address: u64, look: impl FnOnce(&[u8]) -> T) -> Read<T> {
        let mut pages = self.pages.borrow_mut();
        let (number, offset) = (address / PAGE as u64, address as usize % PAGE);
        if let Some((page, _)) = pages.get(&number) {
            return Ok(look(&page[offset..]));
        }
        if pages.len() > PAGES_KEPT {
            pages.clear();
        }
        let mut page = Box::new([0; PAGE]);
        self.fresh(number * PAGE as u64, &mut *page)?;
        Ok(look(
            &pages.entry(number).or_insert((page, self.round.get())).0[offset..],
        ))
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
        if let Some(word) = self.with_page(address, |bytes| bytes.first_chunk().copied())? {
            return Ok(u64::from_le_bytes(word) & u64::MAX.unbounded_shr(64 - 8 * size as u32));
        }
        let mut bytes = [0; 8];
        self.fill(address, &mut bytes[..size])
            .map(|()| u64::from_le_bytes(bytes))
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
