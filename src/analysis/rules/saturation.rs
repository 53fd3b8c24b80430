//! Pools that have no worker free.

use foldhash::HashMap;

use super::{Findings, LOOK_LONGER};
use crate::analysis::activity::{Activity, Awaited, Conduct};
use crate::analysis::groups::{bucket, executor_key, pools, shown_name};
use crate::analysis::observations::{Observations, Observed, count_still, doings};
use crate::analysis::{Finding, FindingKind, Severity, count};
use crate::snapshot::{Executor, Thread};

/// A smaller pool is often all busy by chance.
const LARGE_POOL: usize = 4;
/// A worker that uses less CPU time than this in a second finishes only a few requests in it.
const SLOW_MILLIS_PER_SECOND: f64 = 0.5;

pub fn find(seen: &Observations, findings: &mut Findings) {
    let mut executors = HashMap::default();
    if let Some(vitals) = seen.vitals() {
        executors.extend(
            vitals
                .executors
                .iter()
                .map(|executor| (executor.worker, executor)),
        );
    }
    let runs_a_task = seen.has_other_work(|other| awaits_task(other) || !other.conduct.is_worker);
    for indexes in without_free_worker(&seen.snapshot.threads, seen.conduct) {
        let workers = indexes.iter().map(|&index| seen.threads[index]).collect();
        let pool = Workers::new(seen, workers, &executors);
        let finding = if !runs_a_task && pool.awaits_own_tasks() {
            pool.starved()
        } else if let Some(finding) = pool.saturated() {
            finding
        } else {
            continue;
        };
        // What the workers of a pool that copes are stuck in still needs saying.
        if finding.severity == Severity::Problem {
            findings.explain(&pool.workers);
        }
        findings.add_weighing(finding, pool.workers.len());
    }
}

/// The indexes of the workers of each pool that has none free, less those that it has lent to an
/// acceptor or a selector. A pool that has lent them all to the application can run nothing else.
pub fn without_free_worker(threads: &[Thread], conduct: &[Conduct]) -> Vec<Vec<usize>> {
    let is_worker = |&index: &usize| conduct[index].is_worker && threads[index].carrying.is_none();
    let workers = (0..threads.len()).filter(is_worker);
    let mut pools = Vec::new();
    for mut pool in bucket(workers, |&index| executor_key(&threads[index].name)) {
        let all = pool.len();
        let has_free = pool.iter().any(|&index| is_free(&conduct[index]));
        if !pool.iter().all(|&index| listens_in_task(&conduct[index])) {
            pool.retain(|&index| conduct[index].activity != Activity::Listens);
        }
        if !has_free && 2 * pool.len() > all {
            pools.push(pool);
        }
    }
    pools
}

/// Some pools wait for tasks in the worker's own loop, with no frame to tell it by.
fn is_free(conduct: &Conduct) -> bool {
    conduct.activity == Activity::Free
        || conduct.activity == Activity::Rests && conduct.own_frame.is_none()
}

/// A task that takes from an empty queue is a consumer, or else that queue is a pool.
fn listens_in_task(conduct: &Conduct) -> bool {
    conduct.activity == Activity::Listens && conduct.own_frame.is_some()
}

fn awaits_task(seen: &Observed) -> bool {
    seen.activity() == Activity::Awaits(Awaited::Task)
}

struct Workers<'a> {
    seen: &'a Observations<'a>,
    workers: Vec<Observed<'a>>,
    name: String,
    executor: Option<&'a Executor>,
}

impl<'a> Workers<'a> {
    fn new(
        seen: &'a Observations<'a>,
        workers: Vec<Observed<'a>>,
        executors: &HashMap<u64, &'a Executor>,
    ) -> Self {
        Self {
            seen,
            name: shown_name(&pools(workers.iter().map(|seen| seen.thread))[0].name).to_owned(),
            executor: workers
                .iter()
                .find_map(|seen| executors.get(&seen.thread.id?).copied()),
            workers,
        }
    }

    fn queued(&self) -> Option<u64> {
        self.executor?.queued
    }

    /// Whether every worker waits for a task that may lie in their own queue.
    fn awaits_own_tasks(&self) -> bool {
        let Self { seen, workers, .. } = self;
        if !workers.iter().all(awaits_task) || self.queued() == Some(0) {
            return false;
        }
        if seen.is_series && count_still(workers) < workers.len() {
            return false;
        }
        // The network may complete any other kind of future, with no thread at work.
        let awaits_executor = |seen: &Observed| {
            seen.thread
                .frames
                .iter()
                .any(|frame| frame.method().ends_with("FutureTask.get"))
        };
        let has_tasks =
            self.queued().is_some() || workers.len() > 1 && workers.iter().all(awaits_executor);
        has_tasks && !workers[0].conduct.serves_request
    }

    fn starved(&self) -> Finding {
        let title = format!(
            "every thread of {} waits for a task, and none is free to run it",
            self.name
        );
        self.finding(Severity::Problem, title)
    }

    fn saturated(&self) -> Option<Finding> {
        let Self {
            seen,
            workers,
            name,
            ..
        } = self;
        let size = workers.len();
        let has_backlog = self.queued().is_some_and(|queued| queued > 0);
        let can_grow = self
            .executor
            .is_some_and(|executor| executor.max_workers > size as u64);
        if can_grow && !has_backlog {
            return None;
        }
        let surely_busy = workers
            .iter()
            .filter(|seen| !seen.conduct.may_be_idle())
            .count();
        let has_work = has_backlog || 2 * surely_busy > size;
        let is_resting = workers.iter().any(|seen| seen.activity().is_idle());
        if !has_work && (is_resting || self.queued() == Some(0))
            || size < LARGE_POOL && !has_backlog
        {
            return None;
        }
        let slow = workers.iter().filter(|worker| self.is_slow(worker)).count();
        // A batch that fills its pool with nothing in the queue keeps nobody waiting.
        let is_awaited = self.queued() != Some(0) || workers[0].conduct.serves_request;
        let is_wrong = has_work && is_awaited && 2 * slow > size;
        if size == 1 && !is_wrong {
            return None;
        }
        let verb = if size == 1 { "is" } else { "are" };
        let title = format!("{size} of {size} {name} {verb} busy");
        let mut finding = self.finding(Severity::problem_if(is_wrong), title);
        if !is_wrong && seen.is_series {
            finding.next = Some(seen.command(LOOK_LONGER));
        }
        Some(finding)
    }

    /// Whether a worker has waited in one place through the last dumps, and finished few tasks if
    /// any.
    fn is_slow(&self, worker: &Observed) -> bool {
        let Observed { track, .. } = worker;
        if worker.activity() == Activity::Runs || !self.seen.has_lasted(track.same_place) {
            return false;
        }
        let used: f64 = track.cpu_millis.iter().flatten().sum();
        let span = self.seen.span().unwrap_or_default().as_secs_f64();
        track.has_paused || used < SLOW_MILLIS_PER_SECOND * span
    }

    fn finding(&self, severity: Severity, title: String) -> Finding {
        let mut details = doings(&self.workers);
        let mut progress = self.seen.progress_of(&self.workers);
        if severity == Severity::Problem
            && self.seen.is_series
            && count_still(&self.workers) < self.workers.len()
        {
            progress = format!(
                "most have finished few tasks or none {}",
                self.seen.in_span()
            );
        }
        if let Some(queued @ 1..) = self.queued() {
            progress += &format!("; its queue has {}", count(queued as usize, "task"));
        }
        details.push(progress);
        let mut finding = Finding::new(FindingKind::Saturation, severity, title, details);
        finding.add_threads(&self.workers);
        finding.next = Some(self.seen.command("threaddump"));
        finding
    }
}
