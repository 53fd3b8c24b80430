//! Telling whether a word without an oop map is the address of an object.
//!
//! A header alone proves little, since an array may hold the same bytes, and freed memory keeps its
//! old objects. So the heap is parsed up to the word, from the nearest object that is known.

use std::ops::Range;

use super::bitmap::Bitmap;
use super::heap::{Heap, Object};

/// A thread's allocation buffer. It has objects up to `top`, and stale bytes from there on.
#[derive(Clone, Copy)]
pub struct Tlab {
    pub start: u64,
    pub top: u64,
    pub end: u64,
    /// Whether its thread may have been in the middle of making the last object.
    pub is_in_use: bool,
}

pub struct Locator<'a> {
    heap: &'a Heap<'a>,
    /// The buffers in the order of their addresses.
    tlabs: Vec<Tlab>,
    /// The start of the latest parse and how far it came, so that rising addresses cost one pass.
    parsed: Range<u64>,
}

impl<'a> Locator<'a> {
    pub fn new(heap: &'a Heap<'a>, mut tlabs: Vec<Tlab>) -> Self {
        tlabs.sort_unstable_by_key(|tlab| tlab.start);
        Self {
            heap,
            tlabs,
            parsed: 0..0,
        }
    }

    /// The latest buffer that starts at this address or before it.
    fn tlab_before(&self, address: u64) -> Option<Tlab> {
        let index = self.tlabs.partition_point(|tlab| tlab.start <= address);
        Some(self.tlabs[index.checked_sub(1)?])
    }

    /// Whether the fields of an object may still hold what was in that memory before.
    pub fn may_be_unfinished(&self, object: &Object) -> bool {
        let tlab = self.tlab_before(object.address);
        tlab.is_some_and(|tlab| tlab.is_in_use && tlab.top == object.end())
    }

    /// The object, dead or alive, that has the byte at this address.
    pub fn object_around(&mut self, address: u64, marks: &Bitmap) -> Option<Object<'a>> {
        let mut known = self.heap.image.bottom(address)?;
        let mut limit = address + self.heap.image.bytes_from(address).len() as u64;
        // The parse cannot pass the unused part of a buffer that lies in between.
        let mut gap = u64::MAX;
        if let Some(tlab) = self.tlab_before(address).filter(|tlab| tlab.start >= known) {
            if (tlab.top..tlab.end).contains(&address) {
                return None;
            }
            known = tlab.start;
            match address < tlab.top {
                true => limit = tlab.top,
                false => gap = tlab.top,
            }
        }
        if (known..=address).contains(&self.parsed.end) && self.parsed.start == known {
            known = self.parsed.end;
        } else {
            self.parsed.start = known;
        }
        if let Some(marked) = marks.last_in(known..address + 1) {
            known = marked;
        }
        if known > gap {
            gap = u64::MAX;
        }

        let fitting = |at| self.heap.object(at).filter(|object| object.end() <= limit);
        while known < gap
            && let Some(object) = fitting(known)
        {
            if object.end() <= address {
                known = object.end();
                continue;
            }
            // A dead object may have lost its class, so a parse counts only if it could go on.
            let is_confirmed = known == address
                || marks.contains(known)
                || object.end() == limit
                || fitting(object.end()).is_some();
            if is_confirmed {
                self.parsed.end = known;
                return Some(object);
            }
            break;
        }
        self.parsed.end = known;
        fitting(address)
    }
}
