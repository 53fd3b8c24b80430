//! Answers from the JVM's memory, for when it cannot give them itself.

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::analysis::{self, Deadlock};
use crate::attach::{Client, REPLY_TIMEOUT};
use crate::error::{Error, Result};
use crate::formats::flags::Flag;
use crate::jvm::Jvm;
pub(crate) use crate::memory::LockOwner;
use crate::memory::{Dump, LiveSource, Reader};
use crate::snapshot::{LockRelation, Snapshot};
use crate::sys::wait::Deadline;

impl Jvm {
    /// Writes a thread dump in the JVM's own layout, read from its memory.
    ///
    /// Sends no signal and writes nothing to the JVM's memory. A thread that is running Java code is stopped, alone,
    /// for as long as it takes to copy its stack. A short-lived child process does that, and raises no SIGCHLD.
    pub fn forced_thread_dump(&self, out: impl Write) -> Result<()> {
        self.forced.thread_dump(&self.client, out)
    }

    /// A [forced thread dump](Jvm::forced_thread_dump), parsed.
    pub fn forced_threads(&self) -> Result<Snapshot> {
        self.forced.threads(&self.client)
    }

    /// The same as [`Jvm::flags`], read from the JVM's memory.
    pub fn forced_flags(&self) -> Result<Vec<Flag>> {
        self.forced.flags(&self.client)
    }

    /// The owner of each `java.util.concurrent` lock that a platform thread is parked on. Stops no thread.
    pub(crate) fn lock_owners(&self) -> Result<Vec<LockOwner>> {
        self.forced.lock_owners(&self.client)
    }
}

/// Keeps the reader of one JVM's memory between calls. It is opened by the first of them.
#[derive(Debug, Default)]
pub struct Forced {
    /// A call takes the reader out and puts it back. A second call at the same time opens its own,
    /// so that it does not spend its timeout on waiting.
    idle: Mutex<Option<Reader>>,
}

impl Forced {
    pub fn thread_dump(&self, client: &Client, mut out: impl Write) -> Result<()> {
        let dump = self.dump(client)?;
        let mut deadlocks = Vec::new();
        if dump.has_contention() {
            deadlocks = analysis::find_deadlocks(&dump.to_snapshot());
        }
        write!(out, "{dump}").map_err(Error::Output)?;
        write_deadlocks(&mut out, &deadlocks).map_err(Error::Output)
    }

    pub fn threads(&self, client: &Client) -> Result<Snapshot> {
        Ok(self.dump(client)?.to_snapshot())
    }

    pub fn flags(&self, client: &Client) -> Result<Vec<Flag>> {
        self.read(client, Reader::flags)
    }

    pub fn lock_owners(&self, client: &Client) -> Result<Vec<LockOwner>> {
        self.read(client, Reader::lock_owners)
    }

    fn dump(&self, client: &Client) -> Result<Dump> {
        let dump = self.read(client, Reader::thread_dump)?;
        client.options.step(format_args!(
            "read the stacks; no thread stood for more than {} µs",
            dump.longest_stop.as_micros()
        ));
        Ok(dump)
    }

    /// Makes one reading. A reader that fails is dropped, so the next call starts afresh.
    fn read<T>(
        &self,
        client: &Client,
        read: impl FnOnce(&mut Reader, Deadline) -> Result<T>,
    ) -> Result<T> {
        let deadline = Deadline::after(client.options.timeout.unwrap_or(REPLY_TIMEOUT));
        let explain = |error| unless_no_hotspot(client, error);
        let mut reader = self.take_or_open(client, deadline).map_err(explain)?;
        let found = read(&mut reader, deadline).map_err(explain)?;
        *self.idle() = Some(reader);
        Ok(found)
    }

    fn take_or_open(&self, client: &Client, deadline: Deadline) -> Result<Reader> {
        if let Some(reader) = self.idle().take() {
            return Ok(reader);
        }
        Reader::open(LiveSource::open(client.process.clone())?, deadline)
    }

    fn idle(&self) -> MutexGuard<'_, Option<Reader>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// If the process runs no HotSpot, that explains a failure better than what its memory lacks.
fn unless_no_hotspot(client: &Client, error: Error) -> Error {
    match client.ensure_hotspot() {
        Err(better @ (Error::NotJvm { .. } | Error::NoVm { .. } | Error::OpenJ9 { .. })) => better,
        _ => error,
    }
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
