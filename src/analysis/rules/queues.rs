//! Threads that wait for a lock, whether or not its owner is known.

use std::cmp::Reverse;

use super::{Findings, LOOK_LONGER};
use crate::analysis::activity::{Activity, Awaited};
use crate::analysis::blockers::locking_frame;
use crate::analysis::groups::bucket;
use crate::analysis::observations::{Observations, Observed, are_mostly_still, count_still, names};
use crate::analysis::{Finding, FindingKind, Severity, count};
use crate::snapshot::{Coverage, Lock, LockRelation, Thread, ThreadKind};

/// A shorter queue that moves is not worth a note.
const LONG_QUEUE: usize = 5;
/// A queue this long has not formed in a moment.
const HUGE_QUEUE: usize = 500;
const LOCKS_SHOWN: usize = 4;

pub fn find(seen: &Observations, findings: &mut Findings) {
    let mut direct = vec![Vec::new(); seen.threads.len()];
    let mut unowned = Vec::new();
    for thread in &seen.threads {
        if thread.activity().is_idle() {
            continue;
        }
        if let Some(edge) = seen.graph.edge(thread.index) {
            // A blocker that itself waits for another thread is counted in that thread's finding.
            if seen.graph.owner(edge.owner).is_none() {
                direct[edge.owner].push((*thread, &thread.thread.locks[edge.lock]));
            }
        } else if let Some(lock) = thread.thread.locks.first()
            && lock.is_contended()
            && !findings.explains(thread)
        {
            unowned.push((*thread, lock));
        }
    }
    for (owner, waits) in seen.threads.iter().zip(direct) {
        let is_said = waits.iter().all(|(waiter, _)| findings.explains(waiter));
        if !is_said {
            blocker(seen, owner, waits, findings);
        }
    }
    for waits in bucket(unowned, |(_, lock)| &lock.id) {
        contention(seen, waits[0].1, &waiters_of(&waits), findings);
    }
}

fn waiters_of<'a>(waits: &[(Observed<'a>, &Lock)]) -> Vec<Observed<'a>> {
    waits.iter().map(|(waiter, _)| *waiter).collect()
}

fn blocker(
    seen: &Observations,
    owner: &Observed,
    waits: Vec<(Observed, &Lock)>,
    findings: &mut Findings,
) {
    let waiters = waiters_of(&waits);
    let blocks = seen.graph.behind(owner.index);
    let is_wrong = if seen.is_series {
        let has_kept_it =
            seen.has_lasted(owner.track.blocking) && (owner.is_still || has_cpu_times(&waiters));
        has_kept_it && count_still(&waiters) > 0
            || has_cpu_times(&waiters) && are_mostly_still(&waiters)
    } else {
        // Whoever waits while holding a lock is unlikely to be about to let go.
        let is_brief = matches!(
            owner.activity(),
            Activity::Runs | Activity::Awaits(Awaited::Output)
        );
        !is_brief && blocks >= LONG_QUEUE || blocks >= HUGE_QUEUE
    };
    if seen.is_series && !is_wrong && blocks < LONG_QUEUE {
        return;
    }

    let mut title = format!("\"{}\"", owner.thread.label());
    if let Some(place) = owner.place() {
        title += &format!(", in {place},");
    }
    title += &format!(" blocks {}", count(blocks, "thread"));
    if waiters.len() < blocks {
        title += &format!(" ({} directly)", waiters.len());
    }
    let mut details = Vec::new();
    if let Some(top) = owner.thread.frames.first() {
        details.push(format!("it {} at {top}", owner.verb(1)));
    }
    let mut by_lock = bucket(waits, |(_, lock)| &lock.id);
    by_lock.sort_by_key(|waits| Reverse(waits.len()));
    for waits in by_lock.iter().take(LOCKS_SHOWN) {
        details.extend(held_lock(owner.thread, waits[0].1, &waiters_of(waits)));
    }
    if by_lock.len() > LOCKS_SHOWN {
        details.push(format!(
            "and {}",
            count(by_lock.len() - LOCKS_SHOWN, "more lock")
        ));
    }
    details.push(seen.progress_of_waiters(&waiters));

    let mut finding = Finding::new(
        FindingKind::Blocker,
        Severity::problem_if(is_wrong),
        title,
        details,
    );
    finding.add_threads([owner].into_iter().chain(&waiters));
    finding.next = Some(seen.command(if is_wrong { "threaddump" } else { LOOK_LONGER }));
    findings.explain(&[*owner]);
    findings.explain(&waiters);
    findings.add_weighing(finding, blocks);
}

/// Without these, a thread that has come back to the same lock looks as if it had never left.
fn has_cpu_times(threads: &[Observed]) -> bool {
    threads
        .iter()
        .all(|thread| thread.track.cpu_millis[0].is_some())
}

fn held_lock(owner: &Thread, lock: &Lock, waiters: &[Observed]) -> [String; 2] {
    let mut holds = format!("it holds {lock}");
    if let Some(frame) = locking_frame(owner, lock) {
        holds += &format!(" since {frame}");
    }
    let mut waiting = format!("    waiting: {}", names(waiters));
    if let Some(place) = waiters[0].place() {
        waiting += &format!(", in {place}");
    }
    [holds, waiting]
}

fn contention(seen: &Observations, lock: &Lock, waiters: &[Observed], findings: &mut Findings) {
    let is_wrong = if seen.is_series {
        let has_proof = has_cpu_times(waiters) || count_still(waiters) == waiters.len();
        has_proof && are_mostly_still(waiters)
    } else {
        // A monitor is given up when its owner ends, so one without an owner is changing hands.
        let awaits_lock = |other: &Observed| other.activity() == Activity::Awaits(Awaited::Lock);
        lock.relation == LockRelation::ParksOn
            && is_read_write(lock)
            && !seen.has_other_work(awaits_lock)
    };
    // A single thread at a monitor without an owner is just about to enter it.
    let is_entering = lock.relation == LockRelation::Enters && waiters.len() == 1;
    if !is_wrong && (is_entering || seen.is_series && waiters.len() < LONG_QUEUE) {
        return;
    }
    let mut details = Vec::new();
    if let Some(place) = waiters[0].place() {
        details.push(format!("at {place}"));
    }
    let why = why_owner_is_unknown(lock, waiters[0].thread, seen.snapshot.coverage);
    details.push(format!("the owner is unknown: {why}"));
    details.push(format!(
        "waiting: {}; {}",
        names(waiters),
        seen.progress_of(waiters)
    ));
    let title = format!("{} waiting for {lock}", count(waiters.len(), "thread"));
    let mut finding = Finding::new(
        FindingKind::Contention,
        Severity::problem_if(is_wrong),
        title,
        details,
    );
    finding.add_threads(waiters);
    finding.next = Some(seen.command(if is_wrong {
        "threaddump -l"
    } else {
        LOOK_LONGER
    }));
    findings.explain(waiters);
    findings.add_weighing(finding, waiters.len());
}

fn is_read_write(lock: &Lock) -> bool {
    lock.class.contains("ReadWrite") || lock.class.contains("Stamped")
}

fn why_owner_is_unknown(lock: &Lock, waiter: &Thread, coverage: Coverage) -> &'static str {
    if lock.relation == LockRelation::Enters {
        "it was changing hands, or its owner is not in the dump"
    } else if lock.relation == LockRelation::AwaitsClass {
        "the thread that initialises it may itself be waiting for a superclass"
    } else if !coverage.lock_owners
        || waiter.kind == ThreadKind::Virtual && !coverage.virtual_lock_owners
    {
        "this dump does not list the owners of such locks"
    } else if is_read_write(lock) {
        "readers are not recorded; a reader that asks for the write lock waits for ever"
    } else if coverage.virtual_lock_owners {
        "it was changing hands, or its owner has ended"
    } else {
        "it was changing hands, or its owner is a virtual thread or has ended"
    }
}
