//! What each thread did in each dump, for the page.
#![cfg_attr(not(feature = "html"), allow(dead_code))]

use std::collections::VecDeque;

use foldhash::HashSet;

use super::graph::Edge;
use super::observations::Observations;
use super::rules::stuck;
use crate::snapshot::Snapshot;

/// The earlier dumps that are kept have this many threads at most.
const MOST_THREADS: usize = 500_000;
/// This many frames take as much memory as a thread, and count as one.
const FRAMES_PER_THREAD: usize = 32;

/// What has been worked out about one thread of one dump.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub wait: Option<Edge>,
    pub is_deadlocked: bool,
    pub is_idle: bool,
    /// Through how many dumps it has been stuck, or 0.
    pub stuck_for: usize,
    /// The milliseconds of CPU time that it has used since the dump before.
    pub cpu_used: Option<f64>,
}

impl Standing {
    pub fn of_all(seen: &Observations) -> Vec<Self> {
        let mut all = Vec::with_capacity(seen.threads.len());
        for thread in &seen.threads {
            all.push(Self {
                wait: seen.graph.edge(thread.index),
                is_deadlocked: seen.graph.is_in_cycle(thread.index),
                is_idle: thread.activity().is_idle(),
                stuck_for: 0,
                cpu_used: thread.track.cpu_millis[0],
            });
        }
        for thread in stuck::threads(seen) {
            all[thread.index].stuck_for = thread.dumps;
        }
        all
    }
}

#[derive(Clone, Debug)]
pub struct EarlierDump {
    /// Its place in the series, from 1.
    pub number: usize,
    pub snapshot: Snapshot,
    pub standings: Vec<Standing>,
}

/// The dumps before the last, the oldest first.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// Each dump with its size.
    dumps: VecDeque<(EarlierDump, usize)>,
    size: usize,
}

impl History {
    /// Makes room by forgetting the oldest dumps, but never the one with the number `needed`.
    pub fn add(&mut self, dump: EarlierDump, needed: Option<usize>) {
        let threads = &dump.snapshot.threads;
        let stacks: HashSet<_> = threads.iter().map(|thread| &thread.frames).collect();
        let frames: usize = stacks.iter().map(|stack| stack.len()).sum();
        let size = 1 + threads.len() + frames / FRAMES_PER_THREAD;
        self.size += size;
        self.dumps.push_back((dump, size));
        while self.size > MOST_THREADS {
            let spare = self.iter().position(|dump| Some(dump.number) != needed);
            let Some((_, size)) = spare.and_then(|index| self.dumps.remove(index)) else {
                break;
            };
            self.size -= size;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &EarlierDump> {
        self.dumps.iter().map(|(dump, _)| dump)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::Thread;

    #[test]
    fn the_oldest_dumps_make_room_but_for_the_needed_one() {
        let mut history = History::default();
        for number in 1..=4 {
            let snapshot = Snapshot {
                threads: vec![Thread::default(); MOST_THREADS * 2 / 5],
                ..Snapshot::default()
            };
            let dump = EarlierDump {
                number,
                snapshot,
                standings: Vec::new(),
            };
            history.add(dump, Some(2));
        }
        let kept: Vec<_> = history.iter().map(|dump| dump.number).collect();
        assert_eq!(kept, [2, 4]);
    }
}
