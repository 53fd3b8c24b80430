//! Virtual threads, which only `Thread.dump_to_file` lists.
//!
//! That command looks at one thread after another while they run, and so can show a cycle of locks that
//! never was. A cycle counts only once it has stood still through several dumps.

use std::collections::BTreeSet;

use crate::analysis::find_deadlocks;
use crate::attach::Call;
use crate::attach::capabilities::Capabilities;
use crate::error::Result;
use crate::formats::{self, thread_dump};
use crate::snapshot::{LockRelation, Snapshot};
use crate::transfer::dump_all_threads;

/// In how many dumps in a row a cycle must stand, unchanged, to be a deadlock.
const CONFIRMATIONS: usize = 3;
const MOST_DUMPS: usize = 6;
/// Virtual threads came as a preview in this version.
const FIRST_JAVA: u32 = 19;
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

/// Adds the virtual threads to an ordinary dump, if the JVM has any to list.
pub fn add(call: &Call, ordinary: &mut Snapshot) -> Result<()> {
    let is_too_old = ordinary
        .version()
        .is_some_and(|version| version.feature() < FIRST_JAVA);
    if is_too_old || !Capabilities::of(call).lists_virtual_threads()? {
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

/// The text of `Thread.dump_to_file`, such that it shows no false deadlock when it is added to `ordinary`.
pub fn text(call: &Call, ordinary: &Snapshot) -> Result<String> {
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
