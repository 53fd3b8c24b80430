//! The rules that draw findings from what was observed, a file for each.

mod borrowers;
pub mod crash;
mod deadlock;
mod growth;
mod hot;
pub mod likely;
pub mod pinned;
mod queues;
mod resources;
mod safepoint;
pub mod saturation;
pub mod stuck;

use std::cmp::Reverse;

use super::finding::{Finding, FindingKind, Severity};
use super::observations::{Observations, Observed};
use super::{Deadlock, GrowingPool};

/// The findings so far, and the threads whose waits they explain.
pub struct Findings {
    /// Each with its rank, and the number of threads that it holds up.
    found: Vec<(Finding, u8, usize)>,
    is_explained: Vec<bool>,
}

/// The findings, worst first.
pub fn apply(
    seen: &Observations,
    crashes: &crash::Crashes,
    deadlocks: &[Deadlock],
    growing: &[GrowingPool],
) -> Vec<Finding> {
    let mut findings = Findings {
        found: Vec::new(),
        is_explained: vec![false; seen.threads.len()],
    };
    for crash in crashes.findings() {
        findings.add(crash);
    }
    deadlock::find(seen, deadlocks, &mut findings);
    resources::find(seen, &mut findings);
    // While the JVM is held up, every thread stands still, and that says nothing about any.
    if !safepoint::find(seen, &mut findings) {
        pinned::find(seen, &mut findings);
        borrowers::find(seen, &mut findings);
        queues::find(seen, &mut findings);
        saturation::find(seen, &mut findings);
        hot::find(seen, &mut findings);
        stuck::find(seen, &mut findings);
    }
    growth::find(seen, growing, &mut findings);

    let mut found = findings.found;
    found.sort_by_key(|(finding, rank, weight)| (finding.severity, *rank, Reverse(*weight)));
    found.into_iter().map(|(finding, ..)| finding).collect()
}

/// Causes come before their effects. Among queues of any kind, the longest comes first.
fn rank(finding: &Finding) -> u8 {
    use FindingKind::*;
    match finding.kind {
        Crash => 0,
        Deadlock => 1,
        Safepoint => 2,
        Gc => 3,
        Memory | Holder => 4,
        Hot => 5,
        Pinned => 6,
        PoolExhausted | Blocker | Contention => 7,
        Growth => 8,
        Limit => 9,
        Saturation => 10,
        Stuck => 11,
    }
}

impl Findings {
    fn add(&mut self, finding: Finding) {
        self.add_weighing(finding, 0);
    }

    fn add_weighing(&mut self, finding: Finding, weight: usize) {
        let rank = rank(&finding);
        self.found.push((finding, rank, weight));
    }

    fn add_last(&mut self, finding: Finding) {
        self.found.push((finding, u8::MAX, 0));
    }

    fn explain(&mut self, threads: &[Observed]) {
        for seen in threads {
            self.is_explained[seen.index] = true;
        }
    }

    fn explains(&self, seen: &Observed) -> bool {
        self.is_explained[seen.index]
    }
}

impl Severity {
    fn problem_if(is_wrong: bool) -> Self {
        if is_wrong { Self::Problem } else { Self::Note }
    }
}

/// The arguments with which a wait is watched for long enough to judge it.
const LOOK_LONGER: &str = "analyze --interval 5s";
