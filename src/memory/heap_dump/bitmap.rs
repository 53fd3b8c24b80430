//! Sets of addresses on the heap, which take a 64th of it at most.

use std::ops::Range;

const BLOCK_WORDS: usize = 512;
/// A bit stands for 8 bytes, so a word stands for 512.
const WORD_SHIFT: u32 = 9;
const BLOCK_SHIFT: u32 = WORD_SHIFT + BLOCK_WORDS.trailing_zeros();
/// How many addresses a [`Backlog`] keeps as they are.
const MOST_RECENT: usize = 1 << 18;

type Block = [u64; BLOCK_WORDS];

/// A block is made when its first bit is set.
pub struct Bitmap {
    start: u64,
    blocks: Vec<Option<Box<Block>>>,
}

impl Bitmap {
    pub fn new(span: &Range<u64>) -> Self {
        let count = ((span.end - span.start) >> BLOCK_SHIFT) + 1;
        Self {
            start: span.start,
            blocks: vec![None; count as usize],
        }
    }

    /// The indices of the block and of the word, and the bit.
    #[inline(always)]
    fn place(&self, address: u64) -> (usize, usize, u64) {
        let offset = address.wrapping_sub(self.start);
        let word = (offset >> WORD_SHIFT) as usize % BLOCK_WORDS;
        (
            (offset >> BLOCK_SHIFT) as usize,
            word,
            1 << (offset / 8 % 64),
        )
    }

    fn word_start(&self, block: usize, word: usize) -> u64 {
        self.start + ((block as u64) << BLOCK_SHIFT) + ((word as u64) << WORD_SHIFT)
    }

    #[inline(always)]
    pub fn contains(&self, address: u64) -> bool {
        let (block, word, bit) = self.place(address);
        match self.blocks.get(block) {
            Some(Some(block)) => block[word] & bit != 0 && address.is_multiple_of(8),
            _ => false,
        }
    }

    /// Tells whether the address is new, or nothing if no object can have it.
    #[inline(always)]
    pub fn insert(&mut self, address: u64) -> Option<bool> {
        let (block, word, bit) = self.place(address);
        let block = self
            .blocks
            .get_mut(block)
            .filter(|_| address.is_multiple_of(8))?;
        let block = match block {
            Some(block) => block,
            None => new_block(block),
        };
        let is_new = block[word] & bit == 0;
        block[word] |= bit;
        Some(is_new)
    }

    pub fn remove(&mut self, address: u64) {
        let (block, word, bit) = self.place(address);
        if let Some(Some(block)) = self.blocks.get_mut(block) {
            block[word] &= !bit;
        }
    }

    /// The highest of these addresses that is in the set.
    pub fn last_in(&self, addresses: Range<u64>) -> Option<u64> {
        let mut end = addresses.end;
        while end > addresses.start.max(self.start) {
            let (block, word, bit) = self.place(end - 1);
            let Some(words) = self.blocks.get(block)? else {
                end = self.word_start(block, 0);
                continue;
            };
            end = self.word_start(block, word);
            if let Some(index) = (words[word] & (bit | (bit - 1))).checked_ilog2() {
                return Some(end + 8 * u64::from(index)).filter(|&found| found >= addresses.start);
            }
        }
        None
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// Appends the addresses of one block, in rising order.
    pub fn list_block(&self, block: usize, addresses: &mut Vec<u64>) {
        let Some(words) = &self.blocks[block] else {
            return;
        };
        for (index, &word) in words.iter().enumerate() {
            let start = self.word_start(block, index);
            let mut bits = word;
            while bits != 0 {
                addresses.push(start + 8 * u64::from(bits.trailing_zeros()));
                bits &= bits - 1;
            }
        }
    }
}

#[cold]
fn new_block(block: &mut Option<Box<Block>>) -> &mut Box<Block> {
    block.insert(Box::new([0; BLOCK_WORDS]))
}

/// A stack of distinct addresses whose older part goes into a bitmap, where its order is lost.
pub struct Backlog {
    recent: Vec<u64>,
    spilled: Bitmap,
    spilled_blocks: Vec<usize>,
}

impl Backlog {
    pub fn new(span: &Range<u64>) -> Self {
        Self {
            recent: Vec::new(),
            spilled: Bitmap::new(span),
            spilled_blocks: Vec::new(),
        }
    }

    /// The address must be one that a [`Bitmap`] of the same span has taken.
    #[inline(always)]
    pub fn push(&mut self, address: u64) {
        if self.recent.len() == MOST_RECENT {
            self.spill();
        }
        self.recent.push(address);
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<u64> {
        if self.recent.is_empty() && !self.spilled_blocks.is_empty() {
            self.refill();
        }
        self.recent.pop()
    }

    /// All the addresses, unless they are too many to be kept as they are.
    pub fn if_few(&self) -> Option<&[u64]> {
        self.spilled_blocks.is_empty().then_some(&self.recent)
    }

    pub fn clear(&mut self) {
        self.recent.clear();
        for block in self.spilled_blocks.drain(..) {
            self.spilled.blocks[block] = None;
        }
    }

    #[cold]
    fn spill(&mut self) {
        for address in self.recent.drain(..MOST_RECENT / 2) {
            let (block, ..) = self.spilled.place(address);
            if self.spilled.blocks[block].is_none() {
                self.spilled_blocks.push(block);
            }
            self.spilled.insert(address);
        }
    }

    #[cold]
    fn refill(&mut self) {
        if let Some(block) = self.spilled_blocks.pop() {
            self.spilled.list_block(block, &mut self.recent);
            self.spilled.blocks[block] = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::formats::for_any;

    const SPAN: Range<u64> = 4096..8 << 20;

    #[test]
    fn a_bitmap_is_a_set() {
        let words = prop::collection::btree_set(SPAN.start / 8..SPAN.end / 8, 0..40);
        for_any((words, 0..SPAN.end, SPAN), |(words, start, end)| {
            let set: BTreeSet<_> = words.into_iter().map(|word| word * 8).collect();
            let mut bitmap = Bitmap::new(&SPAN);
            for &address in &set {
                assert_eq!(bitmap.insert(address), Some(true));
                assert_eq!(bitmap.last_in(0..address + 1), Some(address));
                assert!(bitmap.contains(address) && !bitmap.contains(address + 4));
            }
            let last = set.iter().rfind(|address| (start..end).contains(address));
            assert_eq!(bitmap.last_in(start..end), last.copied());
            assert_eq!(bitmap.insert(0), None);
        });
    }

    #[test]
    fn a_backlog_that_spills_loses_nothing() {
        let mut backlog = Backlog::new(&SPAN);
        let pushed: Vec<_> = SPAN.step_by(16).collect();
        pushed.iter().for_each(|&address| backlog.push(address));
        assert_eq!(backlog.if_few(), None);
        let mut popped: Vec<_> = std::iter::from_fn(|| backlog.pop()).collect();
        popped.sort_unstable();
        assert!(popped == pushed);
    }
}
