//! Threads that are started and never end.

use foldhash::{HashMap, HashSet};

use super::{Findings, LOOK_LONGER};
use crate::analysis::activity::Activity;
use crate::analysis::groups::{executor_key, pool_key, shown_name};
use crate::analysis::observations::{Observations, Observed, are_mostly_still, doings};
use crate::analysis::{Finding, FindingKind, GrowingPool, Severity, count};

pub fn find(seen: &Observations, growing: &[GrowingPool], findings: &mut Findings) {
    if growing.is_empty() {
        return;
    }
    let mut members: HashMap<_, Vec<Observed>> = HashMap::default();
    for thread in seen
        .threads
        .iter()
        .filter(|seen| !seen.thread.frames.is_empty())
    {
        members
            .entry(pool_key(&thread.thread.name))
            .or_default()
            .push(*thread);
    }
    for pool in growing {
        if let Some(threads) = members.get(&pool_key(&pool.pool))
            && let Some(finding) = finding(seen, pool, threads)
        {
            findings.add_weighing(finding, pool.to - pool.from);
        }
    }
}

fn finding(seen: &Observations, pool: &GrowingPool, threads: &[Observed]) -> Option<Finding> {
    let (old, new): (Vec<Observed>, Vec<Observed>) = threads
        .iter()
        .partition(|thread| thread.track.age == seen.dumps);
    // Threads that end are no leak.
    if old.len() < pool.from {
        return None;
    }
    let executors = |threads: &[Observed]| {
        let workers = threads.iter().filter(|seen| seen.conduct.is_worker);
        workers
            .map(|seen| executor_key(&seen.thread.name).to_owned())
            .collect::<HashSet<_>>()
            .len()
    };
    let new_executors = executors(threads) - executors(&old);
    let is_one_executor = executors(threads) > 0 && new_executors < 2;
    // An executor grows with its load, and ends the workers that it no longer needs.
    let has_free = threads.iter().any(|seen| seen.activity() == Activity::Free);
    let is_piling_up = are_mostly_still(&old) && !has_free;
    let is_left_behind = are_mostly_still(&old) && new.len() >= MANY;
    if is_one_executor && !is_piling_up && !is_left_behind {
        return None;
    }

    let name = shown_name(&pool.pool);
    let title = format!(
        "{name} grew from {} to {}",
        pool.from,
        count(pool.to, "thread")
    );
    let mut details = Vec::new();
    if !is_one_executor && new_executors > 0 {
        details.push(format!(
            "they belong to {}: is each one shut down?",
            count(new_executors, "new executor")
        ));
    }
    details.extend(doings(threads));
    let ages: HashSet<_> = new.iter().map(|thread| thread.track.age).collect();
    let is_steady = ages.len() >= (seen.dumps - 1).min(2);
    // A server that has a thread for each connection grows while its clients connect.
    let is_for_connections = threads.iter().all(reads_socket);
    let is_in_use = !old.is_empty() && seen.is_series && !are_mostly_still(&old);
    let is_wrong = is_steady && !is_for_connections && !is_in_use && (!is_one_executor || has_free);
    let mut finding = Finding::new(
        FindingKind::Growth,
        Severity::problem_if(is_wrong),
        title,
        details,
    );
    finding.add_threads(&new);
    finding.next = Some(seen.command(LOOK_LONGER));
    Some(finding)
}

/// An executor whose old workers are idle has no reason to start this many. They belong to
/// executors that name their threads alike.
const MANY: usize = 10;

fn reads_socket(seen: &Observed) -> bool {
    let mut call = seen.thread.frames.iter().take_while(|frame| frame.is_jdk());
    call.any(|frame| frame.class().contains("Socket"))
}
