//! Adding the owners of `java.util.concurrent` locks to an ordinary dump, without a pause.
//!
//! The JVM finds them by walking its whole heap at a safepoint. Each lock names its owner, though, in a field.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::threads::PlainDump;
use crate::analysis::find_deadlocks;
use crate::attach::Call;
use crate::error::{Error, Result};
use crate::jvm::Jvm;
use crate::snapshot::{Lock, LockRelation, Snapshot, Thread};

/// The most heap in use that a JVM walks in under 50 ms, at the 2 ms a megabyte of small objects on a busy machine.
const BRIEF_WALK_BYTES: u64 = 24 << 20;

/// For each thread's id, the lines that name the locks which it owns.
type Owned = BTreeMap<u64, BTreeSet<String>>;

impl Jvm {
    /// The dump with the owners of the locks that its threads wait for, or as it is if they cannot be had cheaply.
    pub(crate) fn with_owners(&self, call: &Call, dump: PlainDump) -> PlainDump {
        if !dump
            .snapshot
            .threads
            .iter()
            .any(|thread| awaited_lock(thread).is_some())
        {
            return dump;
        }
        let found = self.owners_from_memory(&dump).or_else(|unreadable| {
            call.ensure_brief_heap_walk().map_err(|_| unreadable)?;
            call.text("threaddump", &["-l"]).map(PlainDump::parse)
        });
        found.unwrap_or_else(|error| {
            self.client.options.note(format_args!(
                "the owners of java.util.concurrent locks are left out: {error}"
            ));
            dump
        })
    }

    fn owners_from_memory(&self, dump: &PlainDump) -> Result<PlainDump> {
        let by_id: HashMap<_, _> = dump
            .snapshot
            .threads
            .iter()
            .map(|thread| (thread.id, thread))
            .collect();
        let mut owners: HashMap<(&str, &str), Option<u64>> = HashMap::default();
        for found in self.lock_owners()? {
            let awaited = by_id
                .get(&Some(found.waiter))
                .and_then(|waiter| awaited_lock(waiter));
            if let Some(lock) = awaited.filter(|lock| *lock.class == found.class) {
                // Waiters that disagree have moved on since the dump.
                let owner = owners
                    .entry((&lock.id, &lock.class))
                    .or_insert(Some(found.owner));
                *owner = owner.filter(|&owner| owner == found.owner);
            }
        }
        let mut owned = Owned::new();
        for ((lock, class), owner) in owners {
            if let Some(owner) = owner {
                owned
                    .entry(owner)
                    .or_default()
                    .insert(format!("\t- <{lock}> (a {class})\n"));
            }
        }
        let completed = PlainDump::parse(insert_owned(dump, &owned));

        // Memory was read after the dump. The JVM has itself reported every true cycle of locks.
        let certain = threads_in_cycles(&dump.snapshot);
        let doubtful: Vec<_> = threads_in_cycles(&completed.snapshot)
            .difference(&certain)
            .copied()
            .collect();
        if doubtful.is_empty() {
            return Ok(completed);
        }
        owned.retain(|owner, _| !doubtful.contains(owner));
        Ok(PlainDump::parse(insert_owned(dump, &owned)))
    }
}

impl Call<'_> {
    /// Fails unless a walk over the heap, as for a histogram, would be a pause that nobody notices.
    pub(crate) fn ensure_brief_heap_walk(&self) -> Result<()> {
        match self.heap_used()? {
            ..=BRIEF_WALK_BYTES => Ok(()),
            heap_used => Err(Error::WouldPause { heap_used }),
        }
    }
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

/// Writes what `threaddump -l` would have: a section after each owner's stack, and after the first thread's
/// in any case, which tells a reader that owners were looked for.
fn insert_owned(dump: &PlainDump, owned: &Owned) -> String {
    let mut text = String::with_capacity(dump.text.len());
    let (mut open, mut is_first) = (None, true);
    for line in dump.text.split_inclusive('\n') {
        text += line;
        if let Some(id) = id_in_header(line) {
            open = Some(id);
        } else if line == "\n"
            && let Some(id) = open.take()
            && (std::mem::take(&mut is_first) || owned.contains_key(&id))
        {
            text += "   Locked ownable synchronizers:\n";
            match owned.get(&id) {
                Some(lines) => text.extend(lines.iter().map(String::as_str)),
                None => text += "\t- None\n",
            }
            text += "\n";
        }
    }
    text
}

/// A name may hold anything, so the id is found from the right.
fn id_in_header(line: &str) -> Option<u64> {
    let (before, _) = line.rsplit_once(" tid=")?;
    before.rsplit_once(" #")?.1.split(' ').next()?.parse().ok()
}
