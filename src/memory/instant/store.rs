//! The copy: an unnamed file, and what is known of each page in it.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::process::pagemap::PAGE;

/// The pages of a block fit a mask, and its bytes a core's cache.
pub const BLOCK_PAGES: usize = u64::BITS as usize;
pub const BLOCK: u64 = BLOCK_PAGES as u64 * PAGE;
const SPAN_BLOCKS: usize = 8;
/// The kernel is asked about the pages of a span at once.
pub const SPAN_PAGES: usize = SPAN_BLOCKS * BLOCK_PAGES;
pub const SPAN: u64 = SPAN_PAGES as u64 * PAGE;

pub type Span = [Block; SPAN_BLOCKS];

/// Each mask has a bit for each page.
#[derive(Default)]
pub struct Block {
    /// The pages that the next pass takes if the process has written them.
    pub wanted: u64,
    /// Those of them that it takes in any case.
    pub forced: u64,
    /// The pages that the last pass has taken.
    pub taken: u64,
    /// The pages that are in the file, as some pass has found them.
    pub stored: u64,
    /// The pages that the process had written when the kernel was last asked.
    pub own: u64,
    /// Those of them that were in memory and that it shared with no other.
    pub exclusive: u64,
    /// The pages that the pass before wanted.
    was_wanted: u64,
    /// Whether the last pass that read it found a change.
    pub has_changed: bool,
    pub contents: Option<Box<Contents>>,
}

impl Block {
    /// Whether the block has probably changed: it did before, or the heap has grown into it.
    pub fn is_lively(&self) -> bool {
        self.has_changed || self.wanted & !self.was_wanted != 0
    }
}

pub struct Contents {
    pub offset: u64,
    pub hashes: [u128; BLOCK_PAGES],
}

pub struct Store {
    pub file: File,
    pub places: Places,
    /// The key is the span's address.
    pub spans: BTreeMap<u64, Span>,
}

/// Gives each block its place in the file. The Java heap comes first and in one piece, with holes
/// where it is empty, so that it can be mapped.
pub struct Places {
    pub heap: Range<u64>,
    end: AtomicU64,
}

impl Places {
    pub fn allot(&self, block: u64) -> u64 {
        if self.heap.contains(&block) {
            return block - self.heap.start;
        }
        self.end.fetch_add(BLOCK, Ordering::Relaxed)
    }

    pub fn end(&self) -> u64 {
        self.end.load(Ordering::Relaxed)
    }
}

impl Store {
    pub fn new(file: File, heap: &Range<u64>) -> Self {
        let heap = heap.start / BLOCK * BLOCK..heap.end.next_multiple_of(BLOCK);
        let end = AtomicU64::new(heap.end - heap.start);
        Self {
            file,
            places: Places { heap, end },
            spans: BTreeMap::new(),
        }
    }

    pub fn want_nothing(&mut self) {
        for block in self.spans.values_mut().flatten() {
            block.was_wanted = std::mem::take(&mut block.wanted);
            block.forced = 0;
        }
    }

    /// Has the next pass take every page that has one of these addresses.
    pub fn want(&mut self, addresses: Range<u64>, is_forced: bool) {
        let mut page = addresses.start / PAGE;
        let end = addresses.end.div_ceil(PAGE);
        while page < end {
            let first = page % BLOCK_PAGES as u64;
            let count = (end - page).min(BLOCK_PAGES as u64 - first);
            let mask = u64::MAX >> (BLOCK_PAGES as u64 - count) << first;
            let address = page * PAGE;
            let span = self.spans.entry(address / SPAN * SPAN).or_default();
            let block = &mut span[(address % SPAN / BLOCK) as usize];
            block.wanted |= mask;
            if is_forced {
                block.forced |= mask;
            }
            page += count;
        }
    }

    /// Where an address is in the file, if the last pass has taken its page.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let span = self.spans.get(&(address / SPAN * SPAN))?;
        let block = &span[(address % SPAN / BLOCK) as usize];
        let is_taken = block.taken >> (address % BLOCK / PAGE) & 1 == 1;
        is_taken.then_some(block.contents.as_ref()?.offset + address % BLOCK)
    }

    /// Each block with its address.
    pub fn blocks(&self) -> impl Iterator<Item = (u64, &Block)> {
        let spans = self.spans.iter();
        spans.flat_map(|(&start, span)| (start..).step_by(BLOCK as usize).zip(span))
    }
}

/// The runs of set bits in a mask, as ranges of pages.
pub fn runs(mut mask: u64) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        if mask == 0 {
            return None;
        }
        let start = mask.trailing_zeros();
        let end = start + (mask >> start).trailing_ones();
        mask &= u64::MAX.unbounded_shl(end);
        Some(start as usize..end as usize)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn just_the_pages_of_a_range_are_wanted(start in 0..3 * SPAN, length in 1..3 * SPAN) {
            let mut store = Store::new(tempfile::tempfile().unwrap(), &(0..0));
            store.want(start..start + length, false);
            let mut pages = Vec::new();
            for (address, block) in store.blocks() {
                let wanted = runs(block.wanted).flatten();
                pages.extend(wanted.map(|page| address / PAGE + page as u64));
            }
            let expected: Vec<_> = (start / PAGE..=(start + length - 1) / PAGE).collect();
            prop_assert_eq!(pages, expected);
        }
    }
}
