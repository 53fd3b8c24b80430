//! A dense number for each object's id.
//!
//! Ids are addresses, so a bit for every 8 bytes of the heap marks where objects start. An object's
//! index is the number of marks before it.

use std::io;

use foldhash::HashMap;

use super::budget::Budget;

const MARKS_PER_WORD: u64 = 32;
const WORDS_PER_PAGE: usize = 128;
const MARKS_PER_PAGE: u64 = MARKS_PER_WORD * WORDS_PER_PAGE as u64;
/// The highest bit of an index is kept for a flag.
const MOST_OBJECTS: u64 = 2_000_000_000;
/// This many pages are found without hashing, which covers 128 MB of the heap.
const RECENT_PAGES: usize = 4096;

#[derive(Clone, Copy, Default)]
struct Word {
    marks: u32,
    marks_before: u32,
}

pub struct Index {
    /// Where the words of each page start.
    pages: HashMap<u64, usize>,
    recent: Box<[(u64, usize); RECENT_PAGES]>,
    /// The same, in the order of addresses.
    sorted: Vec<(u64, usize)>,
    words: Vec<Word>,
    count: usize,
}

/// An id's page, its word there and its bit in that. Ids that are not aligned get pages of their own.
#[inline(always)]
fn locate(id: u64) -> (u64, usize, u32) {
    let mark = id.rotate_right(3);
    let word = mark % MARKS_PER_PAGE / MARKS_PER_WORD;
    (
        mark / MARKS_PER_PAGE,
        word as usize,
        1 << (mark % MARKS_PER_WORD),
    )
}

fn id_at(page: u64, word: usize, bit: u32) -> u64 {
    (page * MARKS_PER_PAGE + word as u64 * MARKS_PER_WORD + u64::from(bit)).rotate_left(3)
}

impl Index {
    pub fn new() -> Self {
        Self {
            pages: HashMap::default(),
            recent: Box::new([(u64::MAX, 0); RECENT_PAGES]),
            sorted: Vec::new(),
            words: Vec::new(),
            count: 0,
        }
    }

    #[inline(always)]
    pub fn insert(&mut self, id: u64, budget: &Budget) -> io::Result<()> {
        let (page, word, bit) = locate(id);
        let start = match self.start_of(page) {
            Some(start) => start,
            None => self.add_page(page, budget)?,
        };
        self.words[start + word].marks |= bit;
        Ok(())
    }

    /// Numbers the objects, once all have been inserted.
    pub fn seal(&mut self) -> io::Result<()> {
        self.sorted.sort_unstable();
        let mut count = 0;
        for &(_, start) in &self.sorted {
            for word in &mut self.words[start..start + WORDS_PER_PAGE] {
                word.marks_before = count as u32;
                count += u64::from(word.marks.count_ones());
            }
        }
        if count > MOST_OBJECTS {
            let reason = format!("it has more than {MOST_OBJECTS} objects");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, reason));
        }
        self.count = count as usize;
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Gives nothing for null, and for an object that the dump leaves out.
    #[inline(always)]
    pub fn get(&mut self, id: u64) -> Option<u32> {
        if id == 0 {
            return None;
        }
        let (page, word, bit) = locate(id);
        let start = self.start_of(page)?;
        let Word {
            marks,
            marks_before,
        } = self.words[start + word];
        (marks & bit != 0).then_some(marks_before + (marks & (bit - 1)).count_ones())
    }

    /// Calls `visit` with each index and its id, in order.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize, u64)) {
        let mut index = 0;
        for &(page, start) in &self.sorted {
            for word in 0..WORDS_PER_PAGE {
                let mut marks = self.words[start + word].marks;
                while marks != 0 {
                    visit(index, id_at(page, word, marks.trailing_zeros()));
                    index += 1;
                    marks &= marks - 1;
                }
            }
        }
    }

    #[inline(always)]
    fn start_of(&mut self, page: u64) -> Option<usize> {
        let recent = &mut self.recent[page as usize % RECENT_PAGES];
        if recent.0 != page {
            *recent = (page, *self.pages.get(&page)?);
        }
        Some(recent.1)
    }

    #[cold]
    fn add_page(&mut self, page: u64, budget: &Budget) -> io::Result<usize> {
        let start = self.words.len();
        budget.reserve(&mut self.words, WORDS_PER_PAGE)?;
        self.words.resize(start + WORDS_PER_PAGE, Word::default());
        budget.push(&mut self.sorted, (page, start))?;
        budget.take_entry::<(u64, usize)>()?;
        self.pages.insert(page, start);
        Ok(start)
    }
}
