//! Who waits for whom.
//!
//! A thread waits for one other at most, so the graph consists of trees that end in a running
//! thread or in a cycle. Removing leaves until none is left finds the cycles with no recursion.

use foldhash::HashMap;

use crate::snapshot::{Lock, LockRelation, Snapshot, Thread, ThreadState};

/// The name of a class's static initialiser.
pub const CLINIT: &str = "<clinit>";

/// The waits in one snapshot. A thread is known by its index there.
#[derive(Debug, Default)]
pub struct Graph {
    edges: Vec<Option<Edge>>,
    behind: Vec<usize>,
    in_cycle: Vec<bool>,
}

/// A thread's wait for another.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    /// The thread that is waited for.
    pub owner: usize,
    /// The index of the awaited lock among the waiter's locks.
    pub lock: usize,
}

/// A lock's id and class. The id alone will not do, because it may be a short hash.
type LockKey<'a> = (&'a str, &'a str);

#[derive(Clone, Copy)]
struct Owner {
    thread: usize,
    /// Whether it holds the object's monitor, as opposed to owning it as a synchronizer.
    is_monitor: bool,
}

impl Graph {
    pub fn of(snapshot: &Snapshot) -> Self {
        let owners = owners(&snapshot.threads);
        let mut edges = Vec::with_capacity(snapshot.threads.len());
        for (index, thread) in snapshot.threads.iter().enumerate() {
            edges.push(edge_from(index, thread, &owners));
        }

        let mut waiters_left = vec![0; edges.len()];
        for edge in edges.iter().flatten() {
            waiters_left[edge.owner] += 1;
        }
        let mut leaves: Vec<_> = (0..edges.len()).collect();
        leaves.retain(|&thread| waiters_left[thread] == 0);
        let mut behind = vec![0; edges.len()];
        while let Some(leaf) = leaves.pop() {
            let Some(Edge { owner, .. }) = edges[leaf] else {
                continue;
            };
            behind[owner] += behind[leaf] + 1;
            waiters_left[owner] -= 1;
            if waiters_left[owner] == 0 {
                leaves.push(owner);
            }
        }
        Self {
            edges,
            behind,
            in_cycle: waiters_left.iter().map(|&waiters| waiters > 0).collect(),
        }
    }

    pub fn edge(&self, thread: usize) -> Option<Edge> {
        self.edges[thread]
    }

    /// The thread that `thread` waits for.
    pub fn owner(&self, thread: usize) -> Option<usize> {
        Some(self.edges[thread]?.owner)
    }

    /// How many threads outside any cycle wait for `thread`, directly or through others.
    pub fn behind(&self, thread: usize) -> usize {
        self.behind[thread]
    }

    pub fn is_in_cycle(&self, thread: usize) -> bool {
        self.in_cycle[thread]
    }

    pub fn holds_up_others(&self, thread: usize) -> bool {
        self.behind[thread] > 0 || self.in_cycle[thread]
    }
}

fn edge_from(waiter: usize, thread: &Thread, owners: &HashMap<LockKey, Owner>) -> Option<Edge> {
    for (index, lock) in thread.locks.iter().enumerate() {
        let key = match lock.relation {
            LockRelation::Holds | LockRelation::WaitsOn => continue,
            LockRelation::AwaitsClass => (&*lock.id, CLINIT),
            LockRelation::Enters | LockRelation::ParksOn => (&*lock.id, &*lock.class),
        };
        let Some(owner) = owners.get(&key) else {
            continue;
        };
        let is_held_up = if lock.relation == LockRelation::ParksOn {
            // Holding an object's monitor does not keep a thread parked on that object.
            !owner.is_monitor || lock.is_contended()
        } else {
            // Monitors and class initialisation are reentrant.
            owner.thread != waiter
        };
        if is_held_up {
            return Some(Edge {
                owner: owner.thread,
                lock: index,
            });
        }
    }
    None
}

/// Who has each lock. A class that is being initialised counts as a lock of the class `<clinit>`.
fn owners(threads: &[Thread]) -> HashMap<LockKey<'_>, Owner> {
    let mut all_locks = threads.iter().flat_map(|thread| &thread.locks);
    let is_class_awaited = all_locks.any(|lock| lock.relation == LockRelation::AwaitsClass);

    let mut owners = HashMap::default();
    for (index, thread) in threads.iter().enumerate() {
        // Old JVMs sometimes print "locked" for the very monitor that a thread is blocked on. Such
        // a thread's claim yields to any other.
        let is_doubtful = thread.state == Some(ThreadState::Blocked)
            && thread.locks.first().is_some_and(Lock::is_held);
        for lock in thread.locks.iter().filter(|lock| lock.is_held()) {
            let key = (&*lock.id, &*lock.class);
            if !is_doubtful || !owners.contains_key(&key) {
                let is_monitor = lock.frame.is_some();
                owners.insert(
                    key,
                    Owner {
                        thread: index,
                        is_monitor,
                    },
                );
            }
        }
        if !is_class_awaited {
            continue;
        }
        for frame in &thread.frames {
            if frame.method_name() == CLINIT {
                let owner = Owner {
                    thread: index,
                    is_monitor: false,
                };
                owners.insert((frame.class(), CLINIT), owner);
            }
        }
    }
    owners
}
