//! Whatever a JVM's memory holds, the reader does not panic, hang or allocate without bound.
//!
//! `PROPTEST_CASES` sets the number of cases, and `JAVA_TOOL_OPTIONS` can choose a collector.

use std::cell::RefCell;
use std::io::Cursor;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;

use super::{Scene, deadline};
use crate::error::Error;
use crate::memory::Reader;
use crate::memory::address::words;
use crate::memory::pages::PAGE_SIZE;
use crate::memory::source::Source;
use crate::memory::source::recording::Recording;
use crate::sys::cancel::Cancel;

const MOST_ALLOCATED_BYTES: u64 = 128 << 20;
const LONGEST_CASE: Duration = Duration::from_secs(90);

/// What becomes of one word.
#[derive(Clone, Debug)]
enum Change {
    Set(u64),
    /// One half is set, which hits an int or a narrow oop and spares its neighbour.
    SetHalf {
        is_upper: bool,
        value: u32,
    },
    FlipBit(u32),
    /// The word points so many words before itself, which is often the start of its own struct.
    PointBack(u64),
    /// The word gets the value of another in its page, which is often a pointer of the same kind.
    CopyNeighbour(Index),
    CopyFrom {
        page: Index,
        word: Index,
    },
}

/// Changes to the words of one page that are not zero.
#[derive(Clone, Debug)]
struct Damage {
    page: Index,
    changes: Vec<(Index, Change)>,
}

/// Which pages are damaged, and so what is read.
#[derive(Clone, Copy, Debug)]
enum Part {
    /// The symbols, tables and flags, which a new reader reads.
    Opening,
    /// The pages that a lasting reader reads for each thread dump.
    Threads,
    /// The objects, the classes and the roots.
    Heap,
}

#[derive(Clone, Debug)]
struct Case {
    part: Part,
    damage: Vec<Damage>,
}

fn change() -> impl Strategy<Value = Change> {
    let extremes = vec![
        0,
        1,
        0xffff,
        0x7fff_ffff,
        0xffff_ffff,
        1 << 63,
        u64::MAX >> 1,
        u64::MAX,
    ];
    let value = prop_oneof![any::<u64>(), proptest::sample::select(extremes)];
    prop_oneof![
        value.clone().prop_map(Change::Set),
        (any::<bool>(), value).prop_map(|(is_upper, value)| Change::SetHalf {
            is_upper,
            value: value as u32
        }),
        (0..64u32).prop_map(Change::FlipBit),
        (0..32u64).prop_map(Change::PointBack),
        any::<Index>().prop_map(Change::CopyNeighbour),
        any::<(Index, Index)>().prop_map(|(page, word)| Change::CopyFrom { page, word }),
    ]
}

fn case(part: impl Strategy<Value = Part>) -> impl Strategy<Value = Case> {
    let changes = vec((any::<Index>(), change()), 1..48);
    let damage = (any::<Index>(), changes).prop_map(|(page, changes)| Damage { page, changes });
    (part, vec(damage, 1..12)).prop_map(|(part, damage)| Case { part, damage })
}

/// A recorded page as it was before any damage.
struct Page {
    /// The address and the value of each word that is not zero.
    words: Vec<(u64, u64)>,
}

struct Victim {
    recording: Recording,
    lasting_reader: RefCell<Reader>,
    opening_pages: Vec<Page>,
    dump_pages: Vec<Page>,
    heap_pages: Vec<Page>,
}

impl Victim {
    fn record() -> Self {
        let scene = Scene::start();
        let recording = scene.record();
        let mut reader = Reader::open(recording.clone(), deadline()).unwrap();
        reader.flags(deadline()).unwrap();
        let opening = recording.page_addresses();
        reader.thread_dump(deadline()).unwrap();
        reader.properties(deadline()).unwrap();
        let mut dump = recording.page_addresses();
        dump_heap(&mut reader).unwrap();
        recording.finish();
        let mut heap = recording.page_addresses();
        heap.retain(|address| !opening.contains(address));
        dump.retain(|address| !opening.contains(address));
        Self {
            opening_pages: read_pages(&recording, &opening),
            dump_pages: read_pages(&recording, &dump),
            heap_pages: read_pages(&recording, &heap),
            lasting_reader: RefCell::new(reader),
            recording,
        }
    }

    fn try_case(&self, case: &Case) -> Result<(), TestCaseError> {
        let pages = match case.part {
            Part::Opening => &self.opening_pages,
            Part::Threads => &self.dump_pages,
            Part::Heap => &self.heap_pages,
        };
        let _repair = self.inflict(&case.damage, pages);
        let mut errors = Vec::new();
        let allocated = allocation_counter::measure(|| {
            if let Part::Heap = case.part {
                errors.extend(dump_heap(&mut self.lasting_reader.borrow_mut()).err());
                return;
            }
            if let Part::Threads = case.part {
                let mut reader = self.lasting_reader.borrow_mut();
                errors = read_threads(&mut reader);
                errors.extend(reader.properties(deadline()).err());
                return;
            }
            match Reader::open(self.recording.clone(), deadline()) {
                Ok(mut reader) => {
                    errors = read_threads(&mut reader);
                    errors.extend(reader.flags(deadline()).err());
                    errors.extend(dump_heap(&mut reader).err());
                }
                Err(error) => errors.push(error),
            }
        });
        prop_assert!(allocated.bytes_max < MOST_ALLOCATED_BYTES, "{allocated:?}");
        for error in errors {
            prop_assert!(
                matches!(
                    error,
                    Error::UnknownLayout { .. } | Error::NoHeapDump { .. }
                ),
                "{error}"
            );
        }
        Ok(())
    }

    fn inflict(&self, damage: &[Damage], pages: &[Page]) -> Repair<'_> {
        let mut originals = Vec::new();
        for Damage { page, changes } in damage {
            let page = page.get(pages);
            for (word, change) in changes {
                let &(address, old) = word.get(&page.words);
                let new = match *change {
                    Change::Set(value) => value,
                    Change::SetHalf {
                        is_upper: true,
                        value,
                    } => old & 0xffff_ffff | u64::from(value) << 32,
                    Change::SetHalf {
                        is_upper: false,
                        value,
                    } => old & !0xffff_ffff | u64::from(value),
                    Change::FlipBit(bit) => old ^ 1 << bit,
                    Change::PointBack(words) => address - 8 * words,
                    Change::CopyNeighbour(other) => other.get(&page.words).1,
                    Change::CopyFrom { page, word } => word.get(&page.get(pages).words).1,
                };
                self.recording.set_word(address, new);
                originals.push((address, old));
            }
        }
        Repair {
            recording: &self.recording,
            originals,
        }
    }
}

/// Undoes the damage when it is dropped, so that a panic does not spoil the cases that follow.
struct Repair<'a> {
    recording: &'a Recording,
    originals: Vec<(u64, u64)>,
}

impl Drop for Repair<'_> {
    fn drop(&mut self) {
        for &(address, value) in &self.originals {
            self.recording.set_word(address, value);
        }
    }
}

fn read_pages(recording: &Recording, addresses: &[u64]) -> Vec<Page> {
    let mut pages = Vec::new();
    for &address in addresses {
        let mut bytes = [0; PAGE_SIZE];
        recording.read(address, &mut bytes).unwrap();
        let all_words = (address..).step_by(8).zip(words(&bytes));
        let words: Vec<_> = all_words.filter(|&(_, value)| value != 0).collect();
        if !words.is_empty() {
            pages.push(Page { words });
        }
    }
    pages
}

fn read_threads(reader: &mut Reader) -> Vec<Error> {
    let mut errors = Vec::new();
    match reader.thread_dump(deadline()) {
        Ok(dump) => {
            assert!(!dump.to_string().is_empty());
            crate::analysis::find_deadlocks(&dump.to_snapshot());
        }
        Err(error) => errors.push(error),
    }
    errors.extend(reader.lock_owners(deadline()).err());
    errors
}

/// Whatever is written without an error is a whole dump.
fn dump_heap(reader: &mut Reader) -> Result<(), Error> {
    let mut dump = Vec::new();
    reader.write_heap_dump(
        &mut dump,
        SystemTime::UNIX_EPOCH,
        &Cancel::new(),
        deadline(),
    )?;
    crate::formats::hprof::check(Cursor::new(dump)).map(drop)
}

#[test]
fn corrupt_memory_gives_an_answer_or_an_error() {
    run_cases(
        1,
        || prop_oneof![3 => Just(Part::Opening), 17 => Just(Part::Threads)],
    );
}

#[test]
fn a_corrupt_heap_gives_a_dump_or_an_error() {
    // A case takes longer, so there are fewer.
    run_cases(8, || Just(Part::Heap));
}

fn run_cases<S: Strategy<Value = Part> + 'static>(divisor: u32, part: fn() -> S) {
    let victim = Victim::record();
    // The cases run on a thread of their own, so that one that never ends fails the test.
    let (progress, watchdog) = mpsc::channel();
    let cases = std::thread::spawn(move || {
        let mut config = crate::formats::seeded();
        config.cases = config.cases.div_ceil(divisor);
        TestRunner::new(config).run(&case(part()), |case| {
            progress.send(()).unwrap();
            victim.try_case(&case)
        })
    });
    loop {
        match watchdog.recv_timeout(LONGEST_CASE) {
            Ok(()) => {}
            Err(RecvTimeoutError::Timeout) => panic!("the reader hangs"),
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    if let Err(failure) = cases.join().unwrap() {
        panic!("{failure}");
    }
}
