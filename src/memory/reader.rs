//! The reader that lasts over many readings.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt;
use std::io::Write;
use std::time::SystemTime;

use super::fault::{Failure, Fault};
use super::flags::FlagTable;
use super::footprint::Footprint;
use super::heap::HeapSpaces;
use super::heap::Objects;
use super::heap::collections::{Collections, State};
use super::heap_dump;
use super::layout::Layout;
use super::pages::Memory;
use super::source::Source;
use super::threads::{self, ForcedDump, LockOwner, ProfileReader};
use super::vm::Vm;
use crate::error::Error;
use crate::formats::flags::Flag;
use crate::formats::heap_room::HeapRoom;
use crate::formats::heap_usage::HeapUsage;
use crate::formats::perfdata::Counters;
use crate::snapshot::Executor;
use crate::sys::cancel::Cancel;
use crate::sys::wait::Deadline;

/// Reads one JVM. It keeps what cannot change while that JVM lives: what the symbols and tables of
/// libjvm.so say, and the flags that are fixed at start-up.
pub struct Reader {
    source: Box<dyn Source>,
    layout: Layout,
    startup_flags: OnceCell<FlagTable>,
}

impl Reader {
    pub fn open(source: impl Source + 'static, deadline: Deadline) -> Result<Self, Error> {
        let layout = with_memory(&source, deadline, |memory| Layout::read(&source, memory))?;
        Ok(Self {
            source: Box::new(source),
            layout,
            startup_flags: OnceCell::new(),
        })
    }

    /// The Java threads, with their stacks and locks.
    pub fn thread_dump(&mut self, deadline: Deadline) -> Result<ForcedDump, Error> {
        self.read(deadline, |vm| ForcedDump::read(vm, false))
    }

    /// The same with the virtual threads, each as a thread of its own.
    pub fn dump_with_virtual_threads(&mut self, deadline: Deadline) -> Result<ForcedDump, Error> {
        self.read(deadline, |vm| ForcedDump::read(vm, true))
    }

    /// Whether any virtual thread is alive. No thread is stopped for this.
    pub fn has_virtual_threads(&mut self, deadline: Deadline) -> Result<bool, Error> {
        self.read(deadline, threads::has_virtual_threads)
    }

    /// The owner of each `java.util.concurrent` lock that a platform thread is parked on. No
    /// thread is stopped for this.
    pub fn lock_owners(&mut self, deadline: Deadline) -> Result<Vec<LockOwner>, Error> {
        self.read(deadline, threads::lock_owners)
    }

    /// The flags that `VM.flags -all` lists, as they are now.
    pub fn flags(&mut self, deadline: Deadline) -> Result<Vec<Flag>, Error> {
        self.read(deadline, |vm| {
            Ok(FlagTable::read(vm)?.into_listed(vm.version))
        })
    }

    /// The counters, unless the JVM keeps none.
    pub fn counters(&mut self, deadline: Deadline) -> Result<Option<Counters>, Error> {
        self.read(deadline, super::counters::read)
    }

    /// How full the heap is under Serial, Parallel or ZGC.
    pub fn heap_usage(&mut self, deadline: Deadline) -> Result<HeapUsage, Error> {
        self.read(deadline, super::heap::heap_usage)
    }

    /// How much of the heap is left for new objects, under those collectors or G1.
    pub fn heap_room(&mut self, deadline: Deadline) -> Result<HeapRoom, Error> {
        self.read(deadline, super::heap::heap_room)
    }

    /// Whether a collection runs, and how many there have been.
    pub(super) fn collector_state(&mut self, deadline: Deadline) -> Result<State, Error> {
        self.read(deadline, |vm| Ok(Collections::new(vm)?.state()))
    }

    /// The address of the byte that is set during a collection.
    pub(super) fn collector_flag(&mut self, deadline: Deadline) -> Result<u64, Error> {
        self.read(deadline, |vm| Ok(Collections::new(vm)?.flag_address()))
    }

    /// The executors of the threads with these ids. No thread is stopped for this.
    pub fn executors(
        &mut self,
        workers: &[u64],
        deadline: Deadline,
    ) -> Result<Vec<Executor>, Error> {
        self.read(deadline, |vm| threads::executors(vm, workers))
    }

    /// Where the heap, the code and the stacks lie, and what direct buffers take.
    pub fn footprint(&mut self, deadline: Deadline) -> Result<Footprint, Error> {
        self.read(deadline, Footprint::read)
    }

    /// The system properties.
    pub fn properties(&mut self, deadline: Deadline) -> Result<BTreeMap<String, String>, Error> {
        self.read(deadline, super::properties::read)
    }

    /// The parts of the heap that hold objects. A heap that cannot be dumped is refused by name.
    pub fn heap_spaces(&mut self, deadline: Deadline) -> Result<HeapSpaces, Error> {
        self.read(deadline, heap_dump::spaces)
    }

    /// What the JVM is in the middle of, if no heap dump can be made of this instant.
    pub fn unfinished_work(&mut self, deadline: Deadline) -> Result<Option<&'static str>, Error> {
        self.read(deadline, heap_dump::unfinished_work)
    }

    /// Writes the reachable objects as HPROF. The source must not change meanwhile.
    pub fn write_heap_dump(
        &mut self,
        out: &mut dyn Write,
        time: SystemTime,
        cancel: &Cancel,
        deadline: Deadline,
    ) -> Result<(), Error> {
        self.read(deadline, |vm| heap_dump::write(vm, out, time, cancel))
    }

    /// Makes the one long reading of a profile.
    pub fn profile(
        &mut self,
        deadline: Deadline,
        sample: impl FnOnce(&mut ProfileReader) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.read(deadline, |vm| {
            vm.arch()?;
            let objects = Objects::new(vm)?;
            Ok(sample(&mut ProfileReader::new(vm, &objects)?)?)
        })
    }

    /// Makes one reading.
    fn read<T>(
        &mut self,
        deadline: Deadline,
        read: impl FnOnce(&Vm) -> Result<T, Failure>,
    ) -> Result<T, Error> {
        self.source.begin_reading()?;
        let source = &*self.source;
        with_memory(source, deadline, |memory| {
            let vm = Vm::new(source, memory, &self.layout, &self.startup_flags, deadline);
            read(&vm)
        })
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Reader({})", self.source.pid())
    }
}

/// Runs `read` with an empty cache of pages, and turns its failure into the library's error.
fn with_memory<T>(
    source: &dyn Source,
    deadline: Deadline,
    read: impl FnOnce(&Memory) -> Result<T, Failure>,
) -> Result<T, Error> {
    let fetch = |address, buffer: &mut [u8]| source.read(address, buffer);
    let memory = Memory::new(&fetch, deadline);
    let mut outcome = read(&memory);
    if memory.is_out_of_time() {
        outcome = Err(Fault::OutOfTime.into());
    }
    let pid = source.pid();
    outcome.map_err(|failure| match failure {
        Failure::Source(error) => error,
        Failure::Fault(Fault::OutOfTime) => Error::MemoryTimeout {
            pid,
            waited: deadline.waited(),
        },
        // A dying process fails in odd ways, and its death is the better explanation.
        _ if source.has_exited() => Error::Exited { pid },
        _ => Error::UnknownLayout {
            pid,
            what: failure.to_string(),
        },
    })
}
