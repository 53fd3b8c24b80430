//! One pass over the memory: every wanted page is hashed, and those that have changed are stored.

use std::collections::btree_map::IterMut;
use std::fs::File;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, mpsc};
use std::thread::{Builder, scope};
use std::time::Duration;

use twox_hash::XxHash3_128;

use super::backlog::{Backlog, lock};
use super::store::{
    BLOCK, BLOCK_PAGES, Block, Contents, Places, SPAN, SPAN_PAGES, Span, Store, runs,
};
use crate::error::{Doing, Error, Result};
use crate::memory::source::Source;
use crate::memory::source::live::LiveSource;
use crate::process::pagemap::{PAGE, Pagemap};
use crate::sys::thread::join;

/// More threads than this only wait for the memory bus.
const MOST_WORKERS: usize = 16;
const WATCH_INTERVAL: Duration = Duration::from_millis(2);
const PAGE_BYTES: usize = PAGE as usize;

/// What a pass has done, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub hashed: u64,
    pub changed: u64,
    /// A page can vanish under a pass only while the process runs.
    pub unreadable: u64,
    pub is_whole: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blocks {
    All,
    Lively,
}

pub struct Pass<'a> {
    pub blocks: Blocks,
    pub memory: &'a LiveSource,
    pub pagemap: &'a Pagemap,
    pub backlog: &'a Backlog,
}

struct Work<'a> {
    pass: &'a Pass<'a>,
    file: &'a File,
    places: &'a Places,
    spans: Mutex<IterMut<'a, u64, Span>>,
    is_ended: AtomicBool,
    hashed: AtomicU64,
    changed: AtomicU64,
    unreadable: AtomicU64,
}

impl Pass<'_> {
    /// Meanwhile this thread asks `should_go_on` every few milliseconds, and tells it how many
    /// bytes have been hashed.
    pub fn run(
        &self,
        store: &mut Store,
        mut should_go_on: impl FnMut(u64) -> bool,
    ) -> Result<Tally> {
        let work = Work {
            pass: self,
            file: &store.file,
            places: &store.places,
            spans: Mutex::new(store.spans.iter_mut()),
            is_ended: AtomicBool::new(false),
            hashed: AtomicU64::new(0),
            changed: AtomicU64::new(0),
            unreadable: AtomicU64::new(0),
        };
        scope(|scope| {
            // Nothing is sent. The channel closes when the last worker ends.
            let (at_work, all_done) = mpsc::channel::<()>();
            let mut workers = Vec::new();
            for _ in 0..worker_count() {
                let (work, at_work) = (&work, at_work.clone());
                let spawned = Builder::new().spawn_scoped(scope, move || {
                    let _at_work = at_work;
                    work.take_spans().inspect_err(|_| work.end())
                });
                match spawned {
                    Err(_) if !workers.is_empty() => break,
                    spawned => workers.push(spawned.doing("start a thread")?),
                }
            }
            drop(at_work);
            while all_done.recv_timeout(WATCH_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                if !work.is_ended.load(Relaxed) && !should_go_on(work.hashed.load(Relaxed)) {
                    work.end();
                }
            }
            workers.into_iter().try_for_each(join)
        })?;
        Ok(Tally {
            hashed: work.hashed.into_inner(),
            changed: work.changed.into_inner(),
            unreadable: work.unreadable.into_inner(),
            is_whole: !work.is_ended.into_inner(),
        })
    }
}

/// Finding this out takes several files, so the first pass does it for the pause too.
fn worker_count() -> usize {
    static COUNT: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    *COUNT.get_or_init(|| cores().min(MOST_WORKERS))
}

impl Work<'_> {
    fn end(&self) {
        self.is_ended.store(true, Relaxed);
    }

    fn take_spans(&self) -> Result<()> {
        let mut buffer = vec![0; BLOCK as usize];
        while !self.is_ended.load(Relaxed) {
            let Some((&start, span)) = lock(&self.spans).next() else {
                break;
            };
            let is_due = |block: &Block| self.pass.blocks == Blocks::All || block.is_lively();
            // A page of the heap that is in use stays the process's own, and asking takes a tenth
            // of a pass.
            let is_heap =
                self.places.heap.contains(&start) && self.places.heap.contains(&(start + SPAN - 1));
            let is_known =
                |block: &Block| block.wanted & !(if is_heap { block.exclusive } else { 0 }) == 0;
            if span.iter().any(|block| is_due(block) && !is_known(block)) {
                self.ask_kernel(start, span)?;
            }
            for (address, block) in (start..).step_by(BLOCK as usize).zip(span) {
                if !is_due(block) {
                    continue;
                }
                self.read(address, block, &mut buffer);
                if block.taken != 0 {
                    self.store_changes(address, block, &buffer)?;
                }
            }
        }
        Ok(())
    }

    fn ask_kernel(&self, start: u64, span: &mut Span) -> Result<()> {
        let states = self.pass.pagemap.states::<SPAN_PAGES>(start);
        let states = states.doing("read the JVM's pagemap")?;
        for (block, states) in span.iter_mut().zip(states.chunks(BLOCK_PAGES)) {
            (block.own, block.exclusive) = (0, 0);
            for (page, state) in states.iter().enumerate() {
                block.own |= u64::from(state.is_own()) << page;
                block.exclusive |= u64::from(state.is_own() && state.is_exclusive()) << page;
            }
        }
        Ok(())
    }

    /// Reads the pages of a block into their places in `buffer`, and marks them as taken.
    fn read(&self, address: u64, block: &mut Block, buffer: &mut [u8]) {
        let Block { own, exclusive, .. } = *block;
        block.taken = block.wanted & own | block.forced;
        let memory = self.pass.memory;
        let address_of = |page: usize| address + page as u64 * PAGE;
        // The quick way pins each page, for which the kernel gives the process its own copy of one
        // that it shares with a child or through KSM.
        let mut slow = block.taken & !exclusive;
        for run in runs(block.taken & exclusive) {
            let bytes = &mut buffer[run.start * PAGE_BYTES..run.end * PAGE_BYTES];
            if memory.read_batch(&mut [(address_of(run.start), bytes)]) != [true] {
                slow |= u64::MAX >> (BLOCK_PAGES - run.len()) << run.start;
            }
        }
        for page in runs(slow).flatten() {
            let bytes = &mut buffer[page * PAGE_BYTES..][..PAGE_BYTES];
            if memory.read(address_of(page), bytes).is_err() {
                block.taken &= !(1 << page);
                // A mapping may reach beyond the end of its file.
                self.unreadable.fetch_add((own >> page & 1) * PAGE, Relaxed);
            }
        }
    }

    fn store_changes(&self, address: u64, block: &mut Block, buffer: &[u8]) -> Result<()> {
        let contents = block.contents.get_or_insert_with(|| {
            Box::new(Contents {
                offset: self.places.allot(address),
                hashes: [0; BLOCK_PAGES],
            })
        });
        let mut changed = block.taken & !block.stored;
        for page in runs(block.taken).flatten() {
            let hash = XxHash3_128::oneshot(&buffer[page * PAGE_BYTES..][..PAGE_BYTES]);
            changed |= u64::from(hash != contents.hashes[page]) << page;
            contents.hashes[page] = hash;
        }
        block.stored |= changed;
        block.has_changed = changed != 0;
        for run in runs(changed) {
            let offset = contents.offset + run.start as u64 * PAGE;
            let bytes = &buffer[run.start * PAGE_BYTES..run.end * PAGE_BYTES];
            let stored = self.pass.backlog.put(self.file, offset, bytes);
            stored.map_err(Error::Output)?;
        }
        let bytes_of = |mask: u64| u64::from(mask.count_ones()) * PAGE;
        self.hashed.fetch_add(bytes_of(block.taken), Relaxed);
        self.changed.fetch_add(bytes_of(changed), Relaxed);
        Ok(())
    }
}
