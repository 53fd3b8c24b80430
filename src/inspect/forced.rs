//! Answers from the JVM's memory, for when it cannot give them itself.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::Inspector;
use crate::analysis::{self, Deadlock};
use crate::attach::REPLY_TIMEOUT;
use crate::attach::operations::ThreadDumpOptions;
use crate::error::{Error, Result};
use crate::formats::flags::Flag;
use crate::memory::{ForcedDump, LockOwner, Reader};
use crate::snapshot::{LockRelation, Snapshot};
use crate::sys::wait::Deadline;

impl Inspector {
    pub fn forced_thread_dump(&self, out: impl Write) -> Result<()> {
        write_dump(&self.forced_dump(ThreadDumpOptions::default())?, out)
    }

    pub fn forced_threads(&self) -> Result<Snapshot> {
        Ok(self
            .forced_dump(ThreadDumpOptions::default())?
            .to_snapshot())
    }

    pub fn forced_flags(&self) -> Result<Vec<Flag>> {
        self.read(Reader::flags)
    }

    pub fn forced_properties(&self) -> Result<BTreeMap<String, String>> {
        self.read(Reader::properties)
    }

    /// The owner of each `java.util.concurrent` lock that a platform thread is parked on. Stops no
    /// thread.
    pub fn lock_owners(&self) -> Result<Vec<LockOwner>> {
        self.read(Reader::lock_owners)
    }

    pub(super) fn forced_dump(&self, options: ThreadDumpOptions) -> Result<ForcedDump> {
        let dump = self.read(reading_for(options)?)?;
        self.client.options.step(format_args!(
            "read the stacks; no thread stood for more than {} µs",
            dump.longest_stop.as_micros()
        ));
        Ok(dump)
    }

    /// Makes one reading, within the timeout of the options.
    pub(super) fn read<T>(
        &self,
        read: impl FnOnce(&mut Reader, Deadline) -> Result<T>,
    ) -> Result<T> {
        self.client.options.cancel.check()?;
        let deadline = Deadline::after(self.client.options.timeout.unwrap_or(REPLY_TIMEOUT));
        let outcome = self.client.memory.read(deadline, read);
        outcome.map_err(|error| self.client.unless_no_hotspot(error))
    }
}

/// The reading that gives a dump with these options.
pub(super) fn reading_for(
    options: ThreadDumpOptions,
) -> Result<fn(&mut Reader, Deadline) -> Result<ForcedDump>> {
    if options.extended {
        let refusal = "a JVM's memory does not give the threads' allocation and class counts";
        return Err(Error::BadArgument(refusal.into()));
    }
    Ok(if options.virtual_threads {
        Reader::dump_with_virtual_threads
    } else {
        Reader::thread_dump
    })
}

/// Writes the threads, and then their deadlocks.
pub(super) fn write_dump(dump: &ForcedDump, mut out: impl Write) -> Result<()> {
    let mut deadlocks = Vec::new();
    if dump.has_contention() {
        deadlocks = analysis::find_deadlocks(&dump.to_snapshot());
    }
    write!(out, "{dump}").map_err(Error::Output)?;
    write_deadlocks(&mut out, &deadlocks).map_err(Error::Output)?;
    out.flush().map_err(Error::Output)
}

/// Writes the end of a dump in the JVM's own words, which people and tools search for.
fn write_deadlocks(out: &mut impl Write, deadlocks: &[Deadlock]) -> io::Result<()> {
    if deadlocks.is_empty() {
        return Ok(());
    }
    for deadlock in deadlocks {
        writeln!(out, "Found one Java-level deadlock:")?;
        writeln!(out, "=============================")?;
        for wait in &deadlock.waits {
            let id = &wait.lock.id;
            let class = &wait.lock.class;
            writeln!(out, "\"{}\":", wait.thread)?;
            if wait.lock.relation == LockRelation::ParksOn {
                writeln!(out, "  waiting for ownable synchronizer {id}, (a {class}),")?;
            } else {
                writeln!(out, "  waiting to lock monitor (object {id}, a {class}),")?;
            }
            writeln!(out, "  which is held by \"{}\"\n", wait.owner)?;
        }
    }
    let found = analysis::count(deadlocks.len(), "deadlock");
    writeln!(out, "Found {found}.\n")
}
