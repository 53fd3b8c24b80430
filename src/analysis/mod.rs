//! Answers from thread dumps. Everything here is pure, and linear in the number of threads.

mod blockers;
mod deadlocks;
mod finding;
mod findings;
mod graph;
mod groups;
mod growth;
pub(crate) mod holders;
mod progress;
mod unchecked;

use serde::Serialize;

pub use blockers::Blocker;
pub use deadlocks::{Deadlock, Wait, find_deadlocks};
pub use finding::{Finding, FindingKind, Severity};
pub use groups::{Group, Pool};
pub(crate) use groups::{bucket, outline};
#[cfg(feature = "html")]
pub(crate) use groups::{pool_key, pools};
pub use growth::GrowingPool;
pub use holders::{Holder, Holders};
pub use progress::StuckThread;

use crate::formats::thread_dump::is_from_memory;
use crate::snapshot::{Crash, Snapshot, Thread, ThreadKind};
use graph::Graph;
use growth::Growth;
use progress::Progress;

/// What a series of dumps of one JVM shows.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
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
    /// The fatal error, if the last dump is from the core of a JVM that crashed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crash: Option<Crash>,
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
    last: Snapshot,
    /// The waits in the last dump.
    graph: Graph,
    deadlocks: Vec<Deadlock>,
    progress: Progress,
    growth: Growth,
}

impl Analyzer {
    /// Adds the next dump.
    pub fn add(&mut self, snapshot: Snapshot) {
        self.dumps += 1;
        self.incomplete |= snapshot.incomplete;
        self.graph = Graph::of(&snapshot);
        let deadlocks = deadlocks::in_graph(&self.graph, &snapshot, self.dumps);
        if !deadlocks.is_empty() {
            self.deadlocks = deadlocks;
        }
        self.progress.advance(&self.last.threads, &snapshot.threads);
        self.growth.add(&snapshot);
        self.last = snapshot;
    }

    /// The number of dumps so far.
    pub fn dumps(&self) -> usize {
        self.dumps
    }

    /// Draws the conclusions.
    pub fn finish(self) -> Analysis {
        let Self { last, graph, .. } = self;
        let threads = &last.threads;
        let is_virtual = |thread: &&Thread| thread.kind == ThreadKind::Virtual;
        let mut analysis = Analysis {
            dumps: self.dumps,
            threads: threads.len(),
            virtual_threads: threads.iter().filter(is_virtual).count(),
            incomplete: self.incomplete,
            from_memory: is_from_memory(&last),
            findings: Vec::new(),
            crash: last.crash.clone(),
            unchecked: unchecked::of(&last, &graph),
            deadlocks: self.deadlocks,
            blockers: blockers::in_graph(&graph, &last),
            stuck: self.progress.stuck(&last, &graph),
            growing_pools: self.growth.growing_pools(),
            groups: groups::by_stack(threads),
            blocked_by: (0..threads.len()).map(|index| graph.owner(index)).collect(),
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

/// A number and its noun.
pub(crate) fn count(number: usize, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{plural}")
}
