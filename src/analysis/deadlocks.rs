//! The cycles in the graph of waits.

use std::cmp::Reverse;

use serde::Serialize;

use super::code::AppCode;
use super::graph::Graph;
use crate::snapshot::{Frame, Lock, Snapshot};

/// Threads that wait for each other, and always will.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Deadlock {
    /// Their names. Each waits for the next, and the last for the first.
    pub threads: Vec<String>,
    /// What each of them waits for, where the dump shows it.
    pub waits: Vec<Wait>,
    /// How many other threads are stuck behind them.
    pub blocks: usize,
    /// The number of the dump that shows it, from 1.
    pub dump: usize,
    /// The evidence, if the dump does not show every wait, so that this is only likely.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub likely: Option<Vec<String>>,
    /// The places of the threads in that dump, where they are known.
    #[serde(skip)]
    pub(crate) places: Vec<usize>,
}

/// One thread's wait for another.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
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

/// The cycles in a snapshot's graph of who waits for whom, those that stop most threads first.
pub fn find_deadlocks(snapshot: &Snapshot) -> Vec<Deadlock> {
    in_graph(&Graph::of(snapshot), snapshot, &AppCode::default(), 1)
}

/// The deadlocks of the snapshot that has the number `dump` in its series.
pub(super) fn in_graph(
    graph: &Graph,
    snapshot: &Snapshot,
    app: &AppCode,
    dump: usize,
) -> Vec<Deadlock> {
    let mut deadlocks = Vec::new();
    let mut is_visited = vec![false; snapshot.threads.len()];
    for start in 0..snapshot.threads.len() {
        if !graph.is_in_cycle(start) || is_visited[start] {
            continue;
        }
        let mut deadlock = Deadlock::between(Vec::new(), dump);
        let mut current = start;
        while !is_visited[current]
            && let Some(edge) = graph.edge(current)
        {
            is_visited[current] = true;
            let thread = &snapshot.threads[current];
            deadlock.threads.push(thread.label());
            deadlock.places.push(current);
            deadlock.waits.push(Wait {
                thread: thread.label(),
                thread_id: thread.id,
                lock: thread.locks[edge.lock].clone(),
                owner: snapshot.threads[edge.owner].label(),
                frame: app.place(&thread.frames).map(Frame::to_string),
            });
            deadlock.blocks += graph.behind(current);
            current = edge.owner;
        }
        deadlocks.push(deadlock);
    }
    for threads in &snapshot.reported_deadlocks {
        deadlocks.push(Deadlock::between(threads.clone(), dump));
    }
    deadlocks.sort_by_key(|deadlock| Reverse(deadlock.blocks + deadlock.threads.len()));
    deadlocks
}

impl Deadlock {
    pub(super) fn between(threads: Vec<String>, dump: usize) -> Self {
        Self {
            threads,
            waits: Vec::new(),
            blocks: 0,
            dump,
            likely: None,
            places: Vec::new(),
        }
    }
}
