//! Answers from the JVM's memory, for when it cannot give them itself.

use std::io::Write;

use crate::analysis::Deadlock;
use crate::error::{Error, Result};
use crate::formats::flags::Flag;
use crate::formats::thread_dump;
use crate::jvm::Jvm;
pub(crate) use crate::memory::LockOwner;
use crate::memory::{Dump, Vm};
use crate::snapshot::{LockRelation, Snapshot};
use crate::sys::wait::Deadline;

impl Jvm {
    /// Writes a thread dump in the JVM's own layout, read from its memory.
    ///
    /// Sends no signal and writes nothing to the JVM's memory. A thread that is running Java code is stopped, alone,
    /// for as long as it takes to copy its stack. A short-lived child process does that, and raises no SIGCHLD.
    pub fn forced_thread_dump(&self, mut out: impl Write) -> Result<()> {
        let (dump, deadlocks) = self.forced_dump()?;
        write!(out, "{dump}{}", deadlock_report(&deadlocks)).map_err(Error::Output)
    }

    /// A [forced thread dump](Jvm::forced_thread_dump), parsed.
    pub fn forced_threads(&self) -> Result<Snapshot> {
        self.forced_dump().map(|(dump, _)| parse(&dump))
    }

    /// The same as [`Jvm::flags`], read from the JVM's memory.
    pub fn forced_flags(&self) -> Result<Vec<Flag>> {
        self.read_memory(|vm| vm.flags())
    }

    /// The owner of each `java.util.concurrent` lock that a platform thread is parked on. Stops no thread.
    pub(crate) fn lock_owners(&self) -> Result<Vec<LockOwner>> {
        self.read_memory(|vm| vm.lock_owners())
    }

    fn forced_dump(&self) -> Result<(Dump, Vec<Deadlock>)> {
        let (dump, stop) = self.read_memory(|vm| Ok((vm.thread_dump()?, vm.longest_stop.get())))?;
        self.client.options.step(format_args!(
            "read the stacks; no thread stood for more than {} µs",
            stop.as_micros()
        ));
        let deadlocks = if dump.has_contention() {
            crate::analysis::find_deadlocks(&parse(&dump))
        } else {
            Vec::new()
        };
        Ok((dump, deadlocks))
    }

    fn read_memory<T>(&self, read: impl FnOnce(&Vm) -> Result<T>) -> Result<T> {
        let deadline = Deadline::after(
            self.client
                .options
                .timeout
                .unwrap_or(crate::attach::REPLY_TIMEOUT),
        );
        // A process that is no JVM deserves to be called that.
        Vm::open(self.process(), deadline)
            .and_then(|vm| read(&vm))
            .map_err(|error| match self.ensure_hotspot() {
                Err(other @ (Error::NotJvm { .. } | Error::NoVm { .. } | Error::OpenJ9 { .. })) => {
                    other
                }
                _ => error,
            })
    }
}

fn parse(dump: &Dump) -> Snapshot {
    thread_dump::parse_written(|parser| write!(parser, "{dump}")).unwrap_or_default()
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
            report += &format!(
                "\"{}\":\n  waiting {what},\n  which is held by \"{}\"\n\n",
                wait.thread, wait.owner
            );
        }
    }
    if !deadlocks.is_empty() {
        report += &format!(
            "Found {}.\n\n",
            crate::analysis::count(deadlocks.len(), "deadlock")
        );
    }
    report
}
