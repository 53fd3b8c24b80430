//! Adding the owners of `java.util.concurrent` locks to an ordinary dump, without a pause.
//!
//! The JVM finds them by walking its whole heap at a safepoint. Each lock names its owner, though,
//! in a field.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::Inspector;
use super::threads::PlainDump;
use crate::analysis::find_deadlocks;
use crate::attach::Call;
use crate::error::{Error, Result};
use crate::snapshot::{Lock, LockRelation, Snapshot, Thread};

/// The most heap in use that a JVM walks in under 50 ms, at the 2 ms a megabyte of small objects on
/// a busy machine.
const BRIEF_WALK_BYTES: u64 = 24 << 20;

/// For each thread's id, the lines that name the locks which it owns.
type Owned = BTreeMap<u64, BTreeSet<String>>;

impl Inspector {
    /// The dump with the owners of the locks that its threads wait for, or as it is if they cannot
    /// be had cheaply.
    pub fn with_owners(&self, call: &Call, dump: PlainDump) -> PlainDump {
        let threads = &dump.snapshot.threads;
        if threads.iter().all(|thread| awaited_lock(thread).is_none()) {
            return dump;
        }
        let mut found = self.with_owners_from_memory(&dump);
        if found.is_err() && ensure_brief_heap_walk(call).is_ok() {
            found = call.text("threaddump", &["-l"]).map(PlainDump::parse);
        }
        found.unwrap_or_else(|error| {
            self.client.options.note(format_args!(
                "the owners of java.util.concurrent locks are left out: {error}"
            ));
            dump
        })
    }

    fn with_owners_from_memory(&self, dump: &PlainDump) -> Result<PlainDump> {
        let mut owned = self.owned_locks(&dump.snapshot)?;
        let completed = PlainDump::parse(insert_owned(dump, &owned));

        // Memory was read after the dump. The JVM has itself reported every true cycle of locks.
        let certain = threads_in_cycles(&dump.snapshot);
        let doubtful = &threads_in_cycles(&completed.snapshot) - &certain;
        if doubtful.is_empty() {
            return Ok(completed);
        }
        owned.retain(|owner, _| !doubtful.contains(owner));
        Ok(PlainDump::parse(insert_owned(dump, &owned)))
    }

    fn owned_locks(&self, snapshot: &Snapshot) -> Result<Owned> {
        let by_id: HashMap<_, _> = snapshot
            .threads
            .iter()
            .map(|thread| (thread.id, thread))
            .collect();
        let mut owners_by_line: HashMap<String, BTreeSet<u64>> = HashMap::default();
        for found in self.lock_owners()? {
            if let Some(waiter) = by_id.get(&Some(found.waiter))
                && let Some(lock) = awaited_lock(waiter)
                && *lock.class == found.class
            {
                let line = format!("\t- <{}> (a {})\n", lock.id, lock.class);
                owners_by_line.entry(line).or_default().insert(found.owner);
            }
        }
        let mut owned = Owned::new();
        for (line, owners) in owners_by_line {
            // Waiters that disagree about the owner have moved on since the dump.
            if let [owner] = Vec::from_iter(owners)[..] {
                owned.entry(owner).or_default().insert(line);
            }
        }
        Ok(owned)
    }
}

/// Fails unless a walk over the heap, as for a histogram, would be a pause that nobody notices.
pub fn ensure_brief_heap_walk(call: &Call) -> Result<()> {
    let heap_used = call.heap_used()?;
    if heap_used > BRIEF_WALK_BYTES {
        return Err(Error::WouldPause { heap_used });
    }
    Ok(())
}

fn awaited_lock(thread: &Thread) -> Option<&Lock> {
    thread
        .locks
        .first()
        .filter(|lock| lock.relation == LockRelation::ParksOn && lock.is_contended())
}

fn threads_in_cycles(snapshot: &Snapshot) -> BTreeSet<u64> {
    find_deadlocks(snapshot)
        .iter()
        .flat_map(|deadlock| &deadlock.waits)
        .filter_map(|wait| wait.thread_id)
        .collect()
}

/// Writes what `threaddump -l` would have: a section after each owner's stack, and after the first
/// thread's in any case, which tells a reader that owners were looked for.
fn insert_owned(dump: &PlainDump, owned: &Owned) -> String {
    let mut text = String::with_capacity(dump.text.len());
    let mut current_thread = None;
    let mut is_first = true;
    for line in dump.text.split_inclusive('\n') {
        text += line;
        if let Some(id) = id_in_header(line) {
            current_thread = Some(id);
        }
        // An empty line ends a stack.
        if line != "\n" {
            continue;
        }
        let Some(id) = current_thread.take() else {
            continue;
        };
        let lines = match owned.get(&id) {
            Some(lines) => lines.iter().map(String::as_str).collect(),
            None if is_first => "\t- None\n".to_owned(),
            None => continue,
        };
        text += &format!("   Locked ownable synchronizers:\n{lines}\n");
        is_first = false;
    }
    text
}

/// A name may hold anything, so the id is found from the right.
fn id_in_header(line: &str) -> Option<u64> {
    let (before, _) = line.rsplit_once(" tid=")?;
    before.rsplit_once(" #")?.1.split(' ').next()?.parse().ok()
}
