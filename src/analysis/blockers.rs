//! The threads that hold up others.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;

use super::observations::Observations;
use crate::snapshot::{Frame, Lock, Thread, ThreadState};

/// A thread that holds up others.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Blocker {
    /// Its name.
    pub thread: String,
    /// How many threads it holds up, directly or through others.
    /// The rest of its own deadlock does not count.
    pub blocks: usize,
    /// How many of those wait for a lock of its own.
    pub directly: usize,
    /// Its state.
    pub state: Option<ThreadState>,
    /// Where it is: its innermost frame of the application, or else outside the JDK.
    pub frame: Option<String>,
    /// The lock of its own behind which most threads wait.
    pub lock: String,
    /// Where it took that lock, if it is a monitor.
    pub locked_in: Option<String>,
    /// Its place in the dump.
    #[serde(skip)]
    pub index: usize,
}

/// The threads that wait for one owner.
#[derive(Clone, Copy, Default)]
struct Waiters<'a> {
    direct: usize,
    /// The owner's lock with the most threads behind it, and their number.
    worst_lock: Option<&'a Lock>,
    behind_worst_lock: usize,
}

/// Every thread that holds up another, the worst first.
pub fn of(seen: &Observations) -> Vec<Blocker> {
    let mut blockers = Vec::new();
    for (index, waiters) in waiters_by_owner(seen).iter().enumerate() {
        let Some(lock) = waiters.worst_lock else {
            continue;
        };
        let thread = seen.threads[index].thread;
        blockers.push(Blocker {
            thread: thread.label(),
            blocks: seen.graph.behind(index),
            directly: waiters.direct,
            state: thread.state,
            frame: seen.threads[index].place().map(Frame::without_module),
            lock: lock.to_string(),
            locked_in: locking_frame(thread, lock).map(Frame::without_module),
            index,
        });
    }
    blockers.sort_by_cached_key(|blocker| Reverse(blocker.blocks));
    blockers
}

fn waiters_by_owner<'a>(seen: &Observations<'a>) -> Vec<Waiters<'a>> {
    let Observations {
        graph, snapshot, ..
    } = *seen;
    let mut by_owner = vec![Waiters::default(); snapshot.threads.len()];
    let mut behind_lock: HashMap<(usize, &str), usize> = HashMap::default();
    for (index, thread) in snapshot.threads.iter().enumerate() {
        let Some(edge) = graph.edge(index) else {
            continue;
        };
        if graph.is_in_cycle(index) || seen.threads[index].activity().is_idle() {
            continue;
        }
        let lock = &thread.locks[edge.lock];
        let behind = behind_lock.entry((edge.owner, &lock.id)).or_default();
        *behind += graph.behind(index) + 1;

        let waiters = &mut by_owner[edge.owner];
        waiters.direct += 1;
        if *behind > waiters.behind_worst_lock {
            waiters.worst_lock = Some(lock);
            waiters.behind_worst_lock = *behind;
        }
    }
    by_owner
}

/// The outermost frame in which a thread has entered a monitor.
pub fn locking_frame<'a>(thread: &'a Thread, lock: &Lock) -> Option<&'a Frame> {
    let is_same = |held: &&Lock| held.is_held() && held.id == lock.id;
    let held = thread.locks.iter().rfind(is_same)?;
    thread.frames.get(held.frame?)
}
