//! One instant of a running JVM's memory, for the price of a short pause.
//!
//! The memory is copied to a file while the JVM runs, with a hash for each page. Then every thread
//! is stopped, the pages are hashed again, and only those that have changed are taken.

mod backlog;
mod census;
mod frozen;
mod moment;
mod pass;
mod pause;
mod plan;
mod store;

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytesize::ByteSize;

pub use frozen::FrozenSource;

use super::Reader;
use super::source::live::LiveSource;
use super::source::untouched::AddressSpace;
use crate::error::{Doing, Error, Result};
use crate::options::{Event, Options};
use crate::process::pagemap::Pagemap;
use crate::process::{Identity, Process, Status};
use crate::sys::hold::may_trace;
use crate::sys::wait::Deadline;
use backlog::Backlog;
use pass::{Blocks, Pass, Tally};
use store::Store;

/// How long a moment for the pause is waited for, unless the options have a timeout.
const PATIENCE: Duration = Duration::from_secs(60);

/// How much there is to copy, in bytes.
#[derive(Clone, Copy)]
pub struct Sizes {
    /// What is in use on the heap, garbage included.
    pub heap_used: u64,
    /// The most that the copy takes on disk, unless the JVM grows.
    pub copy: u64,
}

pub struct Copied {
    pub source: FrozenSource,
    pub time: SystemTime,
    pub heap_used: u64,
    /// The sum of all pauses, also of those that came to nothing.
    pub paused: Duration,
}

struct Copier<'a> {
    process: Arc<Process>,
    options: &'a Options,
    /// The caller's bound on the whole dump.
    timeout: Deadline,
    /// This reads the JVM as it is now.
    reader: Reader,
    memory: Arc<LiveSource>,
    pagemap: Pagemap,
    space: AddressSpace,
    store: Store,
    sizes: Sizes,
    traces_as_its_user: bool,
    max_pause: Duration,
    paused: Duration,
    last_pass: Tally,
}

/// Copies a JVM's memory into the unnamed file that `make_file` gives. All pauses together last at
/// most `max_pause`.
pub fn copy_instant(
    process: &Arc<Process>,
    options: &Options,
    timeout: Deadline,
    max_pause: Duration,
    make_file: impl FnOnce(Sizes) -> Result<File>,
) -> Result<Copied> {
    let status = process.status()?;
    let memory = Arc::new(LiveSource::open(process.clone())?);
    let mut space = AddressSpace::default();
    space.update(process)?;
    space.open_files(process)?;
    let deadline = patience(timeout);
    let sparing = LiveSource::open(process.clone())?.sparing(space.clone())?;
    let mut reader = Reader::open(sparing, deadline)?;
    let heap = reader.heap_spaces(deadline)?;
    let traces_as_its_user = must_trace_as_its_user(process, &status)?;
    ensure_swap_fits(process, &status, options)?;

    let heap_used = heap.used.iter().map(|used| used.end - used.start).sum();
    let sizes = Sizes {
        heap_used,
        copy: status.private_memory.max(heap_used),
    };
    let mut copier = Copier {
        process: process.clone(),
        options,
        timeout,
        reader,
        memory,
        pagemap: Pagemap::open(process, &status)?,
        space,
        store: Store::new(make_file(sizes)?, &heap.reserved),
        sizes,
        traces_as_its_user,
        max_pause,
        paused: Duration::ZERO,
        last_pass: Tally::default(),
    };
    let found = copier.find_instant();
    let (threads, census) = found.map_err(|error| process.unless_exited(error))?;
    let time = SystemTime::now();
    let paused = copier.paused;
    Ok(Copied {
        source: FrozenSource::new(copier, threads, census)?,
        time,
        heap_used,
        paused,
    })
}

impl Copier<'_> {
    fn deadline(&self) -> Deadline {
        patience(self.timeout)
    }

    /// Brings the copy up to date while the JVM runs.
    fn catch_up(&mut self, blocks: Blocks) -> Result<()> {
        self.plan()?;
        self.space.open_files(&self.process)?;
        let (options, timeout) = (self.options, self.timeout);
        let expected = self.sizes.heap_used;
        let should_go_on = |done: u64| {
            options.tell(Event::Transfer {
                stage: "reading",
                done,
                expected: expected.max(done),
            });
            !options.cancel.is_cancelled() && !timeout.passed()
        };
        self.last_pass = self.pass(blocks, &Backlog::default(), should_go_on)?;
        options.cancel.check()?;
        if timeout.passed() {
            return Err(Error::MemoryTimeout {
                pid: self.process.pid(),
                waited: timeout.waited(),
            });
        }
        options.step(format_args!(
            "read {} while the JVM ran, and copied {}",
            ByteSize(self.last_pass.hashed),
            ByteSize(self.last_pass.changed)
        ));
        Ok(())
    }

    fn pass(
        &mut self,
        blocks: Blocks,
        backlog: &Backlog,
        should_go_on: impl FnMut(u64) -> bool,
    ) -> Result<Tally> {
        let pass = Pass {
            blocks,
            memory: &self.memory,
            pagemap: &self.pagemap,
            backlog,
        };
        pass.run(&mut self.store, should_go_on)
    }

    fn refusal(&self, reason: impl ToString) -> Error {
        Error::NoHeapDump {
            pid: self.process.pid(),
            reason: reason.to_string(),
        }
    }
}

fn patience(timeout: Deadline) -> Deadline {
    match timeout.left() {
        Some(_) => timeout,
        None => Deadline::after(PATIENCE),
    }
}

/// Root without CAP_SYS_PTRACE may trace only as the JVM's user. Fails if nobody may.
fn must_trace_as_its_user(process: &Process, status: &Status) -> Result<bool> {
    let tids: Vec<_> = process.task_ids().take(8).collect();
    if may_trace(&tids).doing("start a helper process")? {
        return Ok(false);
    }
    if let Ok(Ok(true)) = Identity::of(process, status).run(|| may_trace(&tids)) {
        return Ok(true);
    }
    Err(process.unless_exited(Error::CannotStop { pid: process.pid() }))
}

/// Only the JVM can take its pages out of swap, so reading them makes them resident again.
fn ensure_swap_fits(process: &Process, status: &Status, options: &Options) -> Result<()> {
    if status.swapped == 0 {
        return Ok(());
    }
    let swapped = ByteSize(status.swapped);
    if status.swapped > process.spare_memory() {
        return Err(Error::NoHeapDump {
            pid: process.pid(),
            reason: format!("{swapped} of it is in swap, and its memory has no room for that"),
        });
    }
    options.note(format_args!(
        "{swapped} of the JVM is in swap, and reading it brings it back into memory"
    ));
    Ok(())
}
