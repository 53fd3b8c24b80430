//! Answers from thread dumps. Everything here is pure, and linear in the number of threads.

mod activity;
mod blockers;
mod code;
mod deadlocks;
mod finding;
mod graph;
mod groups;
mod growth;
mod history;
pub(crate) mod holders;
mod known;
mod observations;
pub(crate) mod profile;
mod progress;
mod rules;
mod unchecked;
pub(crate) mod vitals;

use std::time::Duration;

use serde::Serialize;

pub use blockers::Blocker;
pub use deadlocks::{Deadlock, Wait, find_deadlocks};
pub use finding::{Finding, FindingKind, Severity};
pub use groups::{Group, Pool};
pub(crate) use groups::{bucket, outline, pools};
pub use growth::GrowingPool;
pub(crate) use history::Standing;
pub use holders::{Holder, Holders};
#[cfg(feature = "html")]
pub(crate) use progress::{Identity, identity};
pub use rules::stuck::StuckThread;

use crate::formats::thread_dump::is_from_memory;
use crate::snapshot::{Crash, Snapshot, Thread, ThreadKind, Vitals};
use code::AppCode;
use growth::Growth;
use history::{EarlierDump, History};
use observations::{Observations, Step, WINDOW};
use progress::Moment;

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
    /// The vital signs, if the dumps are of a live JVM or from a bundle.
    pub vitals: Option<Vitals>,
    /// What is wrong, and then what is worth knowing. A healthy server has only notes here.
    pub findings: Vec<Finding>,
    /// The latest fatal error that a core or an `hs_err` file shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crash: Option<Crash>,
    /// Who holds the memory, if there was a heap dump.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub heap: Option<Holders>,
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
    /// For each of its threads, what has been worked out.
    #[serde(skip)]
    pub(crate) standings: Vec<Standing>,
    /// The dumps before it, if they were kept.
    #[serde(skip)]
    #[cfg_attr(not(feature = "html"), allow(dead_code))]
    pub(crate) history: History,
    /// Whether the dumps were far enough apart to show what lasts.
    #[serde(skip)]
    pub(crate) is_series: bool,
    #[serde(skip)]
    pub(crate) app: AppCode,
}

/// Takes dumps one at a time, and keeps only the last unless it is told otherwise.
#[derive(Debug, Default)]
pub struct Analyzer {
    dumps: usize,
    incomplete: bool,
    app: AppCode,
    last: Moment,
    /// The last few dumps, the oldest first.
    steps: Vec<Step>,
    deadlocks: Vec<Deadlock>,
    growth: Growth,
    crashes: rules::crash::Crashes,
    history: Option<History>,
}

impl Analyzer {
    /// An analyzer to which only the classes whose names begin with one of `prefixes` are the
    /// application's. By default those are all that belong neither to the JDK nor to a known library.
    pub fn for_app(prefixes: Vec<String>) -> Self {
        Self {
            app: AppCode { prefixes },
            ..Self::default()
        }
    }

    /// Keeps the earlier dumps too, for the page to show. Beyond 500,000 threads in all, the oldest
    /// are forgotten.
    pub fn keeping_dumps(mut self) -> Self {
        self.history = Some(History::default());
        self
    }

    /// Adds the next dump.
    pub fn add(&mut self, snapshot: Snapshot) {
        let gap = progress::gap(&self.last.snapshot, &snapshot);
        self.add_after(snapshot, gap);
    }

    /// Adds a dump that was taken `gap` after the one before it.
    pub(crate) fn add_after(&mut self, snapshot: Snapshot, gap: Option<Duration>) {
        let mut now = Moment::of(snapshot, &self.app);
        self.crashes.add(&now);
        // A crash report has one stack only, so it stands for the threads only until a dump comes.
        if self.last.snapshot.is_crash_report {
            *self = Self {
                app: std::mem::take(&mut self.app),
                history: self.history.take(),
                crashes: std::mem::take(&mut self.crashes),
                ..Self::default()
            };
        } else if now.snapshot.is_crash_report && self.dumps > 0 {
            return;
        }
        self.dumps += 1;
        self.incomplete |= now.snapshot.incomplete;
        self.growth.add(&now.snapshot);
        // A deadlock in any dump counts, and so does one that could have been overlooked.
        if let Some(reason) = self.last.snapshot.unread_locks.take() {
            now.snapshot.unread_locks.get_or_insert(reason);
            now.snapshot.coverage.monitors = false;
        }
        now.follow(&self.last, gap);
        let deadlocks = deadlocks::in_graph(&now.graph, &now.snapshot, &self.app, self.dumps);
        if !deadlocks.is_empty() {
            self.deadlocks = deadlocks;
        }
        self.retire_last();
        if self.steps.len() == WINDOW {
            self.steps.remove(0);
        }
        self.steps.push(Step::of(&now, gap));
        self.last = now;
    }

    /// Moves the dump before the one that is being added to the history.
    fn retire_last(&mut self) {
        let number = self.dumps - 1;
        let Some(history) = self.history.as_mut().filter(|_| number > 0) else {
            return;
        };
        let seen = Observations::new(&self.last, &self.app, &self.steps, number);
        let dump = EarlierDump {
            number,
            standings: Standing::of_all(&seen),
            snapshot: std::mem::take(&mut self.last.snapshot),
        };
        history.add(dump, self.deadlocks.first().map(|deadlock| deadlock.dump));
    }

    /// The number of dumps so far.
    pub fn dumps(&self) -> usize {
        self.dumps
    }

    /// Draws the conclusions.
    pub fn finish(self) -> Analysis {
        let Self {
            last,
            mut deadlocks,
            ..
        } = self;
        let seen = Observations::new(&last, &self.app, &self.steps, self.dumps);
        deadlocks.extend(rules::likely::deadlocks(&seen));
        let growing_pools = self.growth.growing_pools();
        let threads = &last.snapshot.threads;
        let is_virtual = |thread: &&Thread| thread.kind == ThreadKind::Virtual;
        Analysis {
            dumps: self.dumps,
            threads: threads.len(),
            virtual_threads: threads.iter().filter(is_virtual).count(),
            incomplete: self.incomplete,
            from_memory: is_from_memory(&last.snapshot),
            vitals: seen.vitals().cloned(),
            findings: rules::apply(&seen, &self.crashes, &deadlocks, &growing_pools),
            crash: self.crashes.latest(),
            heap: None,
            unchecked: unchecked::of(&seen),
            deadlocks,
            blockers: blockers::of(&seen),
            stuck: rules::stuck::threads(&seen),
            growing_pools,
            groups: groups::by_stack(threads, &last.conduct),
            blocked_by: (0..threads.len())
                .map(|index| last.graph.owner(index))
                .collect(),
            standings: Standing::of_all(&seen),
            history: self.history.unwrap_or_default(),
            is_series: seen.is_series,
            app: self.app,
            last: last.snapshot,
        }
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

/// The id of one worker of each pool that has none free.
pub(crate) fn workers_of_busy_pools(snapshot: &Snapshot) -> Vec<u64> {
    let threads = &snapshot.threads;
    let conduct = activity::of_all(threads, &AppCode::default());
    let pools = rules::saturation::without_free_worker(threads, &conduct);
    pools
        .iter()
        .filter_map(|pool| threads[pool[0]].id)
        .collect()
}

/// A number and its noun.
pub(crate) fn count(number: usize, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{plural}")
}
