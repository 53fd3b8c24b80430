//! Answers from the JVM's memory, for when it cannot give them itself.

use std::io::Write;

use super::{Jvm, threads};
use crate::analysis::Deadlock;
use crate::error::{Error, Result};
use crate::formats::flags::Flag;
use crate::formats::thread_dump;
use crate::threads::{LockRelation, Snapshot};
use crate::vm::Vm;
use crate::wait::Deadline;

impl Jvm {
    /// Writes a thread dump in the JVM's own layout, read from its memory.
    ///
    /// Sends no signal and writes nothing to the JVM. A thread that is running Java code is stopped, alone,
    /// for as long as it takes to copy its stack.
    pub fn forced_thread_dump(&self, mut out: impl Write) -> Result<()> {
        out.write_all(self.forced_text()?.as_bytes()).map_err(Error::Output)
    }

    /// A [forced thread dump](Jvm::forced_thread_dump), parsed.
    pub fn forced_threads(&self) -> Result<Snapshot> {
        Ok(thread_dump::parse_one(self.forced_text()?.as_bytes()))
    }

    /// The same as [`Jvm::flags`], read from the JVM's memory.
    pub fn forced_flags(&self) -> Result<Vec<Flag>> {
        self.read_memory(|vm| vm.flags())
    }

    pub(super) fn forced_text(&self) -> Result<String> {
        let take = || {
            let dump = self.read_memory(|vm| vm.thread_dump())?;
            let deadlocks = dump.has_contention.then(|| thread_dump::parse_one(dump.text.as_bytes()).deadlocks());
            Ok((dump.text, deadlocks.unwrap_or_default()))
        };
        let (text, deadlocks) = threads::confirmed(0, take, |(_, deadlocks)| deadlocks.len())?;
        Ok(text + &deadlock_report(&deadlocks))
    }

    fn read_memory<T>(&self, read: impl FnOnce(&Vm) -> Result<T>) -> Result<T> {
        let deadline = Deadline::after(self.client.options.timeout.unwrap_or(crate::attach::REPLY_TIMEOUT));
        // A process that is no JVM deserves to be called that.
        Vm::open(self.process(), deadline).and_then(|vm| read(&vm)).map_err(|error| match self.ensure_hotspot() {
            Err(other @ (Error::NotJvm { .. } | Error::NoVm { .. } | Error::OpenJ9 { .. })) => other,
            _ => error,
        })
    }
}

/// The end of a dump, in the words that people and tools search for.
fn deadlock_report(deadlocks: &[Deadlock]) -> String {
    let mut report = String::new();
    for deadlock in deadlocks {
        report += "Found one Java-level deadlock:\n=============================\n";
        for wait in &deadlock.waits {
            let (id, class) = (&wait.lock.id, &wait.lock.class);
            let what = match wait.lock.relation {
                LockRelation::ParksOn => format!("for ownable synchronizer {id}, (a {class})"),
                _ => format!("to lock monitor (object {id}, a {class})"),
            };
            report += &format!("\"{}\":\n  waiting {what},\n  which is held by \"{}\"\n\n", wait.thread, wait.owner);
        }
    }
    if !deadlocks.is_empty() {
        report += &format!("Found {}.\n\n", crate::analysis::count(deadlocks.len(), "deadlock"));
    }
    report
}
