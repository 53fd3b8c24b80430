//! Who waits for whom. A thread waits for one other at most, so the graph is trees that end in a running
//! thread or in a cycle, and peeling it from the leaves needs no recursion.

use foldhash::HashMap;
use serde::Serialize;

use crate::snapshot::{Frame, Lock, LockRelation, Snapshot, Thread, ThreadState};

/// Threads that wait for each other, and always will.
#[derive(Clone, Debug, Serialize)]
pub struct Deadlock {
    /// Their names. Each waits for the next, and the last for the first.
    pub threads: Vec<String>,
    /// What each of them waits for, where the dump shows it.
    pub waits: Vec<Wait>,
    /// How many other threads are stuck behind them.
    pub blocks: usize,
    /// The number of the dump that shows it, from 1.
    pub dump: usize,
}

/// One thread's wait for another.
#[derive(Clone, Debug, Serialize)]
pub struct Wait {
    /// The thread that waits.
    pub thread: String,
    /// That thread's id.
    #[serde(skip)]
    pub(crate) thread_id: Option<u64>,
    /// What it waits for.
    pub lock: Lock,
    /// The thread that has it.
    pub owner: String,
    /// Where it waits.
    pub frame: Option<String>,
}

/// A thread that holds up others.
#[derive(Clone, Debug, Serialize)]
pub struct Blocker {
    /// Its name.
    pub thread: String,
    /// How many threads it holds up, directly or through others. The rest of its own deadlock does not count.
    pub blocks: usize,
    /// How many of those wait for a lock of its own.
    pub directly: usize,
    /// Its state.
    pub state: Option<ThreadState>,
    /// Where it is: its innermost frame outside the JDK.
    pub frame: Option<String>,
    /// The lock of its own behind which most threads wait.
    pub lock: String,
    /// Where it took that lock, if it is a monitor.
    pub locked_in: Option<String>,
    /// Its place in the dump.
    #[serde(skip)]
    pub index: usize,
}

#[derive(Debug, Default)]
pub struct Graph {
    /// For each thread: the thread that it waits for, and which of its own locks that wait is.
    edges: Vec<Option<(usize, usize)>>,
    /// For each thread, how many outside any cycle wait for it, directly or not.
    behind: Vec<usize>,
    in_cycle: Vec<bool>,
}

impl Graph {
    pub fn of(snapshot: &Snapshot) -> Self {
        let threads = &snapshot.threads;
        let owners = owners(threads);
        let edge = |(waiter, thread): (usize, &Thread)| {
            thread.locks.iter().enumerate().find_map(|(place, lock)| {
                let key = match lock.relation {
                    LockRelation::Holds | LockRelation::WaitsOn => return None,
                    LockRelation::AwaitsClass => (&*lock.id, "<clinit>"),
                    LockRelation::Enters | LockRelation::ParksOn => (&*lock.id, &*lock.class),
                };
                let &(owner, is_monitor) = owners.get(&key)?;
                // Holding an object's monitor does not keep a thread parked on that object.
                let is_real = if lock.relation == LockRelation::ParksOn {
                    !is_monitor || lock.is_contended()
                } else {
                    owner != waiter
                };
                is_real.then_some((owner, place))
            })
        };
        let edges: Vec<_> = threads.iter().enumerate().map(edge).collect();

        let mut unpeeled = vec![0; edges.len()];
        edges
            .iter()
            .flatten()
            .for_each(|&(owner, _)| unpeeled[owner] += 1);
        let mut leaves: Vec<_> = (0..edges.len())
            .filter(|&thread| unpeeled[thread] == 0)
            .collect();
        let mut behind = vec![0; edges.len()];
        while let Some(leaf) = leaves.pop() {
            if let Some((owner, _)) = edges[leaf] {
                behind[owner] += behind[leaf] + 1;
                unpeeled[owner] -= 1;
                leaves.extend((unpeeled[owner] == 0).then_some(owner));
            }
        }
        Self {
            edges,
            behind,
            in_cycle: unpeeled.iter().map(|&waiters| waiters > 0).collect(),
        }
    }

    pub fn owner(&self, thread: usize) -> Option<usize> {
        self.edges[thread].map(|(owner, _)| owner)
    }

    pub fn holds_up_others(&self, thread: usize) -> bool {
        self.behind[thread] > 0 || self.in_cycle[thread]
    }

    /// What a thread cannot go on without, if the dump does not show who has it.
    pub fn unowned_wait<'a>(&self, index: usize, thread: &'a Thread) -> Option<&'a Lock> {
        thread
            .locks
            .first()
            .filter(|lock| self.edges[index].is_none() && lock.is_contended())
    }

    pub fn deadlocks(&self, snapshot: &Snapshot, dump: usize) -> Vec<Deadlock> {
        let mut unvisited = self.in_cycle.clone();
        let mut deadlocks = Vec::new();
        for start in 0..unvisited.len() {
            let (mut waits, mut blocks, mut at) = (Vec::new(), 0, start);
            while let Some((owner, place)) =
                self.edges[at].filter(|_| std::mem::take(&mut unvisited[at]))
            {
                let thread = &snapshot.threads[at];
                let frame = thread.own_frame().map(Frame::to_string);
                waits.push(Wait {
                    thread: thread.label(),
                    thread_id: thread.id,
                    lock: thread.locks[place].clone(),
                    owner: snapshot.threads[owner].label(),
                    frame,
                });
                (blocks, at) = (blocks + self.behind[at], owner);
            }
            if !waits.is_empty() {
                deadlocks.push(Deadlock {
                    threads: waits.iter().map(|wait| wait.thread.clone()).collect(),
                    waits,
                    blocks,
                    dump,
                });
            }
        }
        deadlocks.extend(snapshot.reported_deadlocks.iter().map(|threads| Deadlock {
            threads: threads.clone(),
            waits: Vec::new(),
            blocks: 0,
            dump,
        }));
        deadlocks
            .sort_by_key(|deadlock| std::cmp::Reverse(deadlock.blocks + deadlock.threads.len()));
        deadlocks
    }

    pub fn blockers(&self, snapshot: &Snapshot) -> Vec<Blocker> {
        // For each owner: its direct waiters, and the lock with the most threads behind it.
        let mut queues: HashMap<(usize, &str), usize> = HashMap::default();
        let mut directly = vec![0; self.edges.len()];
        let mut worst: Vec<Option<(usize, &Lock)>> = vec![None; self.edges.len()];
        for (waiter, edge) in self
            .edges
            .iter()
            .enumerate()
            .filter(|(waiter, _)| !self.in_cycle[*waiter])
        {
            let Some((owner, place)) = *edge else {
                continue;
            };
            let lock = &snapshot.threads[waiter].locks[place];
            let queue = queues.entry((owner, &lock.id)).or_default();
            *queue += self.behind[waiter] + 1;
            directly[owner] += 1;
            worst[owner] = worst[owner]
                .filter(|(length, _)| length >= queue)
                .or(Some((*queue, lock)));
        }
        let blocker = |(index, thread): (usize, &Thread)| {
            let (_, lock) = worst[index]?;
            let held = thread
                .locks
                .iter()
                .rfind(|held| held.relation == LockRelation::Holds && held.id == lock.id);
            Some(Blocker {
                thread: thread.label(),
                blocks: self.behind[index],
                directly: directly[index],
                state: thread.state,
                frame: thread.own_frame().map(Frame::to_string),
                lock: lock.to_string(),
                locked_in: held
                    .and_then(|held| thread.frames.get(held.frame?))
                    .map(Frame::to_string),
                index,
            })
        };
        let mut blockers: Vec<_> = snapshot
            .threads
            .iter()
            .enumerate()
            .filter_map(blocker)
            .collect();
        blockers.sort_by_key(|blocker| std::cmp::Reverse(blocker.blocks));
        blockers
    }
}

/// Who has each lock, and whether as a monitor. An id may be a short hash, so the class is part of the key.
fn owners(threads: &[Thread]) -> HashMap<(&str, &str), (usize, bool)> {
    let awaits_class = threads
        .iter()
        .flat_map(|thread| &thread.locks)
        .any(|lock| lock.relation == LockRelation::AwaitsClass);
    let mut owners = HashMap::default();
    for (index, thread) in threads.iter().enumerate() {
        // Old JVMs sometimes print "locked" for the very monitor that a thread is blocked on.
        let is_doubtful = thread.state == Some(ThreadState::Blocked)
            && thread.locks.first().is_some_and(|lock| lock.is_held());
        for lock in thread.locks.iter().filter(|lock| lock.is_held()) {
            let claim = (index, lock.frame.is_some());
            let owner = owners.entry((&*lock.id, &*lock.class)).or_insert(claim);
            if !is_doubtful {
                *owner = claim;
            }
        }
        let initialising = thread
            .frames
            .iter()
            .take_while(|_| awaits_class)
            .filter(|frame| frame.method_name() == "<clinit>");
        owners.extend(initialising.filter_map(|frame| {
            Some((
                (frame.method().strip_suffix(".<clinit>")?, "<clinit>"),
                (index, false),
            ))
        }));
    }
    owners
}
