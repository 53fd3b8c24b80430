//! Virtual threads, which an ordinary dump leaves out.
//!
//! The JVM's memory comes first: it tells who owns each lock, and reading it runs no Java code.
//! `Thread.dump_to_file` serves where memory cannot be read. It looks at one thread after another
//! while they run, and so can show a cycle of locks that never was.
//! A cycle counts only once it has stood still through several dumps.

use std::collections::BTreeSet;
use std::io::Write;

use super::Inspector;
use super::forced::write_dump;
use crate::analysis::find_deadlocks;
use crate::attach::Call;
use crate::attach::capabilities::Capabilities;
use crate::error::{Error, Result};
use crate::formats::{self, thread_dump};
use crate::memory::{ForcedDump, Reader};
use crate::snapshot::{LockRelation, Snapshot};
use crate::transfer::dump_all_threads;

/// In how many dumps in a row a cycle must stand, unchanged, to be a deadlock.
const CONFIRMATIONS: usize = 3;
const MOST_DUMPS: usize = 6;
/// Virtual threads came as a preview in this version.
const FIRST_JAVA: u32 = 19;
/// The JDK starts a platform thread with such a name to wake virtual threads.
const HELPER_THREAD: &str = "VirtualT";
const WAIT_LINES: [&str; 2] = ["- parking to wait for", "- waiting to lock"];

/// For each thread of a cycle, its id and the lock that it waits for.
type Cycle = BTreeSet<(Option<u64>, Box<str>)>;

/// The last of the dumps that were taken.
struct Confirmed {
    /// The ordinary dump with the virtual threads added.
    whole: Snapshot,
    /// The threads of the cycles that have not stood still.
    doubtful: BTreeSet<u64>,
}

impl Inspector {
    pub fn forced_threads_with_virtual(&self) -> Result<Snapshot> {
        Ok(self.read(Reader::dump_with_virtual_threads)?.to_snapshot())
    }

    /// The threads from memory, with the virtual ones unless only those cannot be read.
    pub fn forced_threads_for_analysis(&self) -> Result<Snapshot> {
        match self.forced_threads_with_virtual() {
            Err(error @ Error::UnknownLayout { .. }) => {
                let snapshot = self.forced_threads()?;
                self.note_virtual_threads_left_out(&error);
                Ok(snapshot)
            }
            outcome => outcome,
        }
    }

    /// Whether the JVM has virtual threads. If its memory cannot be read, the names of its threads
    /// tell whether it has had some.
    pub fn has_virtual_threads(&self) -> bool {
        self.read(Reader::has_virtual_threads).unwrap_or_else(|_| {
            let process = &self.client.process;
            let mut names = process.task_ids().filter_map(|tid| process.task_name(tid));
            names.any(|name| name.starts_with(HELPER_THREAD))
        })
    }

    /// Writes a dump that has the virtual threads, for a JVM whose own command can crash it.
    pub(super) fn dump_in_place_of_command(&self, risk: Error, out: impl Write) -> Result<()> {
        match self.read(Reader::dump_with_virtual_threads) {
            Ok(dump) => {
                self.note_memory_was_read(&risk);
                write_dump(&dump, out)
            }
            Err(memory) => Err(refusal(risk, memory)),
        }
    }

    /// Adds the virtual threads to an ordinary dump, if the JVM has any to list.
    pub fn add_virtual_threads(&self, call: &Call, ordinary: &mut Snapshot) -> Result<()> {
        if is_too_old(ordinary) {
            return Ok(());
        }
        match self.virtual_threads_from_memory() {
            Ok(Some(dump)) => ordinary.add_virtual_threads(dump.to_snapshot()),
            Ok(None) => ordinary.coverage.virtual_threads = true,
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(memory) => add(call, ordinary).map_err(|error| refusal(error, memory))?,
        }
        Ok(())
    }

    /// The text of a dump that can be added to `ordinary`. Without a call, only memory is tried.
    pub fn virtual_threads_text(&self, call: Option<&Call>, ordinary: &Snapshot) -> Result<String> {
        let dump = match (self.virtual_threads_from_memory(), call) {
            (Ok(Some(dump)), _) => dump,
            (Ok(None), _) => {
                let pid = self.client.pid();
                return Err(Error::NoVirtualThreads { pid });
            }
            (Err(memory), None) => return Err(memory),
            (Err(memory), Some(call)) => {
                return text(call, ordinary).map_err(|error| refusal(error, memory));
            }
        };
        Ok(dump.to_string())
    }

    pub(super) fn note_virtual_threads_left_out(&self, why: &Error) {
        let options = &self.client.options;
        options.note(format_args!("virtual threads are left out: {why}"));
    }

    /// Gives nothing if the JVM has no virtual thread, and then no thread has been stopped.
    fn virtual_threads_from_memory(&self) -> Result<Option<ForcedDump>> {
        if !self.read(Reader::has_virtual_threads)? {
            return Ok(None);
        }
        let dump = self.read(Reader::dump_with_virtual_threads)?;
        let pid = self.client.pid();
        let options = &self.client.options;
        options.note(format_args!(
            "read the virtual threads of JVM {pid} from its memory"
        ));
        Ok(Some(dump))
    }
}

/// The error for a JVM whose command has failed or is unsafe, and whose memory was no help.
fn refusal(command: Error, memory: Error) -> Error {
    match command {
        Error::UnsafeVirtualDump { pid, version, .. } => Error::UnsafeVirtualDump {
            pid,
            version,
            memory: Some(Box::new(memory)),
        },
        other => other,
    }
}

fn is_too_old(ordinary: &Snapshot) -> bool {
    let version = ordinary.version();
    version.is_some_and(|version| version.feature() < FIRST_JAVA)
}

/// Adds the virtual threads that the JVM's own command lists.
fn add(call: &Call, ordinary: &mut Snapshot) -> Result<()> {
    if !Capabilities::of(call).lists_virtual_threads()? {
        return Ok(());
    }
    let take = || thread_dump::parse_written(|parser| dump_all_threads(call, parser));
    let Confirmed {
        mut whole,
        doubtful,
    } = confirm(ordinary, take)?;
    for thread in &mut whole.threads {
        if thread.id.is_some_and(|id| doubtful.contains(&id)) {
            thread
                .locks
                .retain(|lock| lock.relation == LockRelation::Holds);
        }
    }
    *ordinary = whole;
    Ok(())
}

/// The text of `Thread.dump_to_file`, such that it shows no false deadlock when it is added to
/// `ordinary`.
fn text(call: &Call, ordinary: &Snapshot) -> Result<String> {
    Capabilities::of(call).ensure_lists_virtual_threads()?;
    let mut bytes = Vec::new();
    let take = || {
        bytes.clear();
        dump_all_threads(call, &mut bytes)?;
        Ok(thread_dump::parse_one(&bytes))
    };
    let doubtful = confirm(ordinary, take)?.doubtful;

    let mut kept = String::new();
    let mut is_doubtful = false;
    for line in formats::text(&bytes).split_inclusive('\n') {
        if let Some((id, _)) = line
            .strip_prefix('#')
            .and_then(|header| header.split_once(" \""))
        {
            is_doubtful = id.parse().is_ok_and(|id| doubtful.contains(&id));
        }
        let is_wait = WAIT_LINES
            .iter()
            .any(|start| line.trim_start().starts_with(start));
        if !(is_doubtful && is_wait) {
            kept += line;
        }
    }
    Ok(kept)
}

/// Takes dumps until one has only cycles that have stood still, or there have been enough.
fn confirm(ordinary: &Snapshot, mut take: impl FnMut() -> Result<Snapshot>) -> Result<Confirmed> {
    let certain = cycles(ordinary);
    let mut history: Vec<Vec<Cycle>> = Vec::new();
    loop {
        let mut whole = ordinary.clone();
        whole.add_virtual_threads(take()?);
        let found = cycles(&whole);
        history.push(found.clone());
        let mut doubtful = BTreeSet::new();
        for cycle in found {
            let times_seen = history
                .iter()
                .rev()
                .take_while(|cycles| cycles.contains(&cycle))
                .count();
            if times_seen < CONFIRMATIONS && !certain.contains(&cycle) {
                doubtful.extend(cycle.into_iter().filter_map(|(thread, _)| thread));
            }
        }
        if doubtful.is_empty() || history.len() == MOST_DUMPS {
            return Ok(Confirmed { whole, doubtful });
        }
    }
}

fn cycles(snapshot: &Snapshot) -> Vec<Cycle> {
    let mut cycles = Vec::new();
    for deadlock in find_deadlocks(snapshot) {
        let waits = deadlock.waits.into_iter();
        cycles.push(waits.map(|wait| (wait.thread_id, wait.lock.id)).collect());
    }
    cycles
}
