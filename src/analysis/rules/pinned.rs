//! Virtual threads that wait without giving up their carriers.

use foldhash::HashSet;

use super::Findings;
use crate::analysis::activity::Activity;
use crate::analysis::groups::executor_key;
use crate::analysis::observations::{Observations, Observed, count_still, doings};
use crate::analysis::{Finding, FindingKind, Severity, count};
use crate::snapshot::{ThreadKind, ThreadState};

const RUNS_VIRTUAL_THREAD: &str = "java.lang.VirtualThread.runContinuation";
const PARKS_PINNED: &str = "java.lang.VirtualThread.parkOnCarrierThread";

pub fn find(seen: &Observations, findings: &mut Findings) {
    let carriers: Vec<_> = seen
        .threads
        .iter()
        .filter(|seen| is_carrier(seen))
        .collect();
    let Some(first) = carriers.first() else {
        return;
    };
    let mounted: HashSet<_> = carriers
        .iter()
        .filter_map(|seen| seen.thread.carrying)
        .collect();
    let is_mounted = |seen: &Observed| seen.thread.id.is_some_and(|id| mounted.contains(&id));
    let mut pinned = Vec::new();
    let mut starved = 0;
    for thread in &seen.threads {
        let is_virtual = thread.thread.kind == ThreadKind::Virtual;
        let is_runnable = thread.thread.state == Some(ThreadState::Runnable);
        if (is_virtual || is_carrier(thread)) && has_frame(thread, PARKS_PINNED)
            || is_virtual && is_mounted(thread) && thread.thread.state == Some(ThreadState::Blocked)
        {
            pinned.push(*thread);
        } else if is_virtual && is_runnable && !is_mounted(thread) && !mounted.is_empty() {
            starved += 1;
        }
    }
    // A dump may show a mounted thread both under its carrier and by itself.
    if pinned
        .iter()
        .any(|seen| seen.thread.kind == ThreadKind::Virtual)
    {
        pinned.retain(|seen| seen.thread.kind == ThreadKind::Virtual);
    }
    let scheduler = executor_key(&first.thread.name);
    let is_free = |seen: &Observed| {
        seen.activity() == Activity::Free && executor_key(&seen.thread.name) == scheduler
    };
    // The scheduler starts its carriers as it needs them, so a single one proves nothing.
    if pinned.len() < carriers.len()
        || seen.threads.iter().any(is_free)
        || carriers.len() == 1 && starved == 0
    {
        return;
    }

    let title = match carriers.len() {
        1 => "the only carrier is pinned by a virtual thread that waits".into(),
        all => format!("all {all} carriers are pinned by virtual threads that wait"),
    };
    let mut details = doings(&pinned);
    details.push(seen.progress_of(&pinned));
    if starved > 0 {
        details.push(format!(
            "ready to run, with no carrier: {}",
            count(starved, "virtual thread")
        ));
    }
    details.push(
        "a thread is pinned under a native frame, and before JDK 24 inside synchronized".into(),
    );
    let is_wrong =
        !seen.is_series || count_still(&pinned) == pinned.len() || starved >= carriers.len();
    let mut finding = Finding::new(
        FindingKind::Pinned,
        Severity::problem_if(is_wrong),
        title,
        details,
    );
    finding.add_threads(&pinned);
    finding.next = Some(seen.command("threaddump --force --virtual"));
    findings.explain(&pinned);
    findings.add(finding);
}

pub fn is_carrier(seen: &Observed) -> bool {
    let may_carry = seen.thread.kind == ThreadKind::Platform && seen.conduct.own_frame.is_none();
    seen.thread.carrying.is_some() || may_carry && has_frame(seen, RUNS_VIRTUAL_THREAD)
}

fn has_frame(seen: &Observed, method: &str) -> bool {
    seen.thread
        .frames
        .iter()
        .any(|frame| frame.method() == method)
}
