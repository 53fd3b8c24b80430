//! The conclusions in words, for the text and the page alike.

use std::cmp::Reverse;

use super::finding::{Finding, FindingKind};
use super::graph::Graph;
use super::groups::{Pool, bucket, outline, pools, shown_name};
use super::{Analysis, Blocker, Deadlock, GrowingPool, StuckThread, count};
use crate::snapshot::{Coverage, Crash, Lock, LockRelation, Thread, ThreadKind};

/// Of a longer cycle, only this many waits are spelled out.
const WAITS_SHOWN: usize = 6;

/// The findings, worst first.
pub fn of(analysis: &Analysis, graph: &Graph) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(found) = &analysis.last.crash {
        findings.push(crash(found, &analysis.last.threads));
    }
    for found in &analysis.deadlocks {
        findings.push(deadlock(found, analysis.dumps));
    }
    findings.extend(queues(analysis, graph));
    findings.extend(stuck_groups(analysis));
    findings.extend(analysis.growing_pools.iter().map(growth));
    findings
}

fn crash(crash: &Crash, threads: &[Thread]) -> Finding {
    let mut details = Vec::new();
    // A virtual thread runs under the nid of its carrier, so only the id tells the two apart.
    let has_crashed = |thread: &&Thread| match crash.id {
        Some(id) => thread.id == Some(id),
        None => thread.nid == crash.nid,
    };
    if let Some(thread) = threads.iter().find(has_crashed) {
        for frame in outline(&thread.frames) {
            details.push(format!("at {frame}"));
        }
    }
    Finding::problem(FindingKind::Crash, crash.to_string(), details)
}

fn deadlock(deadlock: &Deadlock, dumps: usize) -> Finding {
    let mut title = match &deadlock.threads[..] {
        [only] => format!("\"{only}\" waits for a lock that it holds itself"),
        [first, second] => format!("\"{first}\" and \"{second}\" wait for each other"),
        all => format!("{} threads wait for each other in a circle", all.len()),
    };
    if deadlock.blocks > 0 {
        let others = count(deadlock.blocks, "more thread");
        title += &format!(", with {others} stuck behind");
    }
    if deadlock.dump < dumps {
        title += &format!(" (in dump {} of {dumps})", deadlock.dump);
    }

    let mut details = Vec::new();
    for wait in deadlock.waits.iter().take(WAITS_SHOWN) {
        details.push(format!(
            "\"{}\" wants {}, held by \"{}\"",
            wait.thread, wait.lock, wait.owner
        ));
        if let Some(frame) = &wait.frame {
            details.push(format!("    at {frame}"));
        }
    }
    if deadlock.waits.len() > WAITS_SHOWN {
        details.push(format!("and {} more", deadlock.waits.len() - WAITS_SHOWN));
    }
    let mut finding = Finding::problem(FindingKind::Deadlock, title, details);
    finding.threads.clone_from(&deadlock.threads);
    finding
}

/// The queues behind known and unknown owners, the longest first.
fn queues(analysis: &Analysis, graph: &Graph) -> Vec<Finding> {
    let threads = &analysis.last.threads;
    let mut waiters = vec![Vec::new(); threads.len()];
    for (thread, owner) in threads.iter().zip(&analysis.blocked_by) {
        if let Some(owner) = *owner {
            waiters[owner].push(thread);
        }
    }

    let mut queues = Vec::new();
    for root in &analysis.blockers {
        // A blocker that itself waits for another thread is counted in that thread's finding.
        if graph.owner(root.index).is_none() {
            let finding = blocker(root, &threads[root.index], &waiters[root.index]);
            queues.push((root.blocks, finding));
        }
    }
    for queue in bucket(graph.unowned_waits(&analysis.last), |(_, lock)| &lock.id) {
        let (_, lock) = queue[0];
        // A single thread at a monitor without an owner is just about to enter it.
        if lock.relation == LockRelation::Enters && queue.len() == 1 {
            continue;
        }
        let waiters: Vec<_> = queue.iter().map(|(thread, _)| *thread).collect();
        let finding = contention(lock, &waiters, analysis.last.coverage);
        queues.push((waiters.len(), finding));
    }
    queues.sort_by_key(|(length, _)| Reverse(*length));
    queues.into_iter().map(|(_, finding)| finding).collect()
}

fn blocker(blocker: &Blocker, thread: &Thread, waiters: &[&Thread]) -> Finding {
    let mut title = format!("\"{}\"", blocker.thread);
    if let Some(frame) = &blocker.frame {
        title += &format!(", in {frame},");
    }
    title += &format!(" blocks {}", count(blocker.blocks, "thread"));
    if blocker.directly < blocker.blocks {
        title += &format!(" ({} directly)", blocker.directly);
    }

    let mut holds = format!("it holds {}", blocker.lock);
    if let Some(frame) = &blocker.locked_in {
        holds += &format!(" since {frame}");
    }
    let mut details = vec![holds];
    if let (Some(state), Some(top)) = (thread.state, thread.frames.first()) {
        details.push(format!("it is {state} at {top}"));
    }
    details.push(format!("waiting: {}", names(waiters)));
    Finding::problem(FindingKind::Blocker, title, details)
}

fn contention(lock: &Lock, waiters: &[&Thread], coverage: Coverage) -> Finding {
    let mut details = Vec::new();
    if let Some(frame) = waiters[0].own_frame() {
        details.push(format!("at {frame}"));
    }
    let why = why_owner_is_unknown(lock, waiters[0], coverage);
    details.push(format!("the owner is unknown: {why}"));
    details.push(format!("waiting: {}", names(waiters)));
    Finding::problem(
        FindingKind::Contention,
        format!("{} waiting for {lock}", count(waiters.len(), "thread")),
        details,
    )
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
    } else if lock.class.contains("ReadWrite") || lock.class.contains("Stamped") {
        "readers are not recorded; a reader that asks for the write lock waits for ever"
    } else if coverage.virtual_lock_owners {
        "it was changing hands, or its owner has ended"
    } else {
        "it was changing hands, or its owner is a virtual thread or has ended"
    }
}

/// One finding for each state and stack in which threads are stuck, the most common first.
fn stuck_groups(analysis: &Analysis) -> Vec<Finding> {
    let threads = &analysis.last.threads;
    // The findings before these explain the threads that wait for a known owner.
    let is_unexplained = |stuck: &&StuckThread| analysis.blocked_by[stuck.index].is_none();
    let unexplained = analysis.stuck.iter().filter(is_unexplained);
    let mut groups = bucket(unexplained, |stuck| {
        (stuck.state, &threads[stuck.index].frames)
    });
    groups.sort_by_key(|group| Reverse(group.len()));
    groups.iter().map(|group| stuck(group, threads)).collect()
}

fn stuck(group: &[&StuckThread], all_threads: &[Thread]) -> Finding {
    let threads: Vec<_> = group
        .iter()
        .map(|stuck| &all_threads[stuck.index])
        .collect();
    let dumps = group.iter().map(|stuck| stuck.dumps).min().unwrap_or(0);
    let mut title = format!("{} stayed", names(&threads));
    if let Some(state) = threads[0].state {
        title += &format!(" {state}");
    }
    title += &format!(" at the same place through {dumps} dumps");
    let frames = outline(&threads[0].frames);
    Finding::problem(
        FindingKind::Stuck,
        title,
        frames.iter().map(|frame| format!("at {frame}")).collect(),
    )
}

fn growth(pool: &GrowingPool) -> Finding {
    let name = shown_name(&pool.pool);
    let size = count(pool.to, "thread");
    Finding::problem(
        FindingKind::Growth,
        format!("{name} grew from {} to {size}", pool.from),
        Vec::new(),
    )
}

fn names(threads: &[&Thread]) -> String {
    Pool::list(&pools(threads.iter().copied()))
}
