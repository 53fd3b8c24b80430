//! Answers from thread dumps. Everything here is pure, and linear in the number of threads.

mod findings;
mod graph;
mod groups;
mod progress;

use serde::Serialize;

pub(crate) use findings::outline;
pub use findings::{Finding, FindingKind};
pub use graph::{Blocker, Deadlock, Wait};
pub use groups::{Group, Pool};
pub(crate) use groups::{bucket, pool_key, pools};
pub use progress::{GrowingPool, StuckThread};

use crate::snapshot::{Snapshot, ThreadKind};
use graph::Graph;
use progress::Progress;

/// What a series of dumps of one JVM shows.
#[derive(Clone, Debug, Serialize)]
pub struct Analysis {
    /// The number of dumps.
    pub dumps: usize,
    /// The number of threads in the last dump.
    pub threads: usize,
    /// How many of those are virtual.
    pub virtual_threads: usize,
    /// Whether any dump was cut off.
    pub incomplete: bool,
    /// Whether the last dump was read from the JVM's memory.
    pub from_memory: bool,
    /// What is wrong, worst first. A healthy server has nothing here.
    pub findings: Vec<Finding>,
    /// What these dumps cannot show.
    pub unchecked: Vec<String>,
    /// The deadlocks of the latest dump that has any.
    pub deadlocks: Vec<Deadlock>,
    /// Every thread that holds up another, the worst first.
    pub blockers: Vec<Blocker>,
    /// Threads with work to do that stood still through the last dumps.
    pub stuck: Vec<StuckThread>,
    /// Pools that gained threads and never lost any.
    pub growing_pools: Vec<GrowingPool>,
    /// Threads with the same state and stack, the most common first.
    pub groups: Vec<Group>,
    /// The last dump.
    #[serde(skip)]
    pub last: Snapshot,
    /// For each of its threads, the index of the one that it waits for.
    #[serde(skip)]
    pub blocked_by: Vec<Option<usize>>,
}

/// Takes dumps one at a time, and keeps only the last.
#[derive(Debug, Default)]
pub struct Analyzer {
    dumps: usize,
    incomplete: bool,
    last: Option<(Snapshot, Graph)>,
    deadlocks: Vec<Deadlock>,
    progress: Progress,
}

impl Analyzer {
    /// Adds the next dump.
    pub fn add(&mut self, snapshot: Snapshot) {
        self.dumps += 1;
        self.incomplete |= snapshot.incomplete;
        let graph = Graph::of(&snapshot);
        let deadlocks = graph.deadlocks(&snapshot, self.dumps);
        if !deadlocks.is_empty() {
            self.deadlocks = deadlocks;
        }
        self.progress
            .advance(self.last.as_ref().map(|(earlier, _)| earlier), &snapshot);
        self.last = Some((snapshot, graph));
    }

    /// The number of dumps so far.
    pub fn dumps(&self) -> usize {
        self.dumps
    }

    /// Draws the conclusions.
    pub fn finish(self) -> Analysis {
        let (last, graph) = self.last.unwrap_or_default();
        let mut analysis = Analysis {
            dumps: self.dumps,
            threads: last.threads.len(),
            virtual_threads: last
                .threads
                .iter()
                .filter(|thread| thread.kind == ThreadKind::Virtual)
                .count(),
            incomplete: self.incomplete,
            from_memory: last
                .vm
                .as_ref()
                .is_some_and(|vm| vm.starts_with(crate::formats::thread_dump::FROM_MEMORY)),
            findings: Vec::new(),
            unchecked: findings::unchecked(&last, &graph),
            deadlocks: self.deadlocks,
            blockers: graph.blockers(&last),
            stuck: self.progress.stuck(&last, &graph),
            growing_pools: self.progress.growing_pools(),
            groups: groups::by_stack(&last.threads),
            blocked_by: (0..last.threads.len())
                .map(|thread| graph.owner(thread))
                .collect(),
            last,
        };
        analysis.findings = findings::of(&analysis, &graph);
        analysis
    }
}

impl Analysis {
    /// Analyses one dump.
    pub fn of(snapshot: Snapshot) -> Self {
        let mut analyzer = Analyzer::default();
        analyzer.add(snapshot);
        analyzer.finish()
    }
}

/// The cycles in a snapshot's graph of who waits for whom.
pub fn find_deadlocks(snapshot: &Snapshot) -> Vec<Deadlock> {
    Graph::of(snapshot).deadlocks(snapshot, 1)
}

/// A number and its noun.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
