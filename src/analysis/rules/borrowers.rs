//! Threads that wait for a pooled connection or a permit.

use super::{Findings, LOOK_LONGER};
use crate::analysis::activity::{Activity, Awaited};
use crate::analysis::groups::{bucket, executor_key};
use crate::analysis::known::{PERMIT, Pooled, User};
use crate::analysis::observations::{
    Observations, Observed, are_mostly_still, by_doing, count_still, doings,
};
use crate::analysis::{Finding, FindingKind, Severity, count};
use crate::snapshot::{Executor, LockRelation, ThreadKind};

pub fn find(seen: &Observations, findings: &mut Findings) {
    let mut borrowers = Vec::new();
    for thread in &seen.threads {
        if let Activity::Awaits(Awaited::Pooled(what)) = thread.activity() {
            borrowers.push((what, *thread));
        }
    }
    for alike in bucket(borrowers, |(what, thread)| {
        (*what, semaphore(*what, thread))
    }) {
        let waiters: Vec<_> = alike.iter().map(|(_, thread)| *thread).collect();
        let queue = Queue::new(seen, alike[0].0, waiters);
        let is_exhausted = queue.is_exhausted();
        let is_worth_a_note = queue.waiters.len() > 2 && queue.may_have_work();
        if !is_exhausted && !is_worth_a_note {
            continue;
        }
        findings.explain(&queue.waiters);
        findings.explain(&queue.holders);
        let held_up = |thread: &Observed| 1 + seen.graph.behind(thread.index);
        let weight = queue.waiters.iter().map(held_up).sum();
        findings.add_weighing(queue.finding(is_exhausted), weight);
    }
}

/// The semaphore that a thread waits for, if the dump tells. Threads that each wait for their own
/// share no pool: it is how they are woken.
fn semaphore<'a>(what: Pooled, waiter: &Observed<'a>) -> Option<&'a str> {
    let lock = waiter.thread.locks.first()?;
    let is_known = what == PERMIT && lock.relation == LockRelation::ParksOn;
    // Requests that wait are held up whichever semaphore they wait for.
    (is_known && !waiter.conduct.serves_request).then_some(&*lock.id)
}

struct Queue<'a> {
    seen: &'a Observations<'a>,
    waiters: Vec<Observed<'a>>,
    /// The threads that are seen to use what the waiters want.
    holders: Vec<Observed<'a>>,
    /// The other busy threads that are like the waiters, and so may have it in hand.
    siblings: Vec<Observed<'a>>,
}

impl<'a> Queue<'a> {
    fn new(seen: &'a Observations<'a>, what: Pooled, waiters: Vec<Observed<'a>>) -> Self {
        let executor = executor_key(&waiters[0].thread.name);
        let class = waiters[0].place().map(|frame| frame.class());
        let mut holders = Vec::new();
        let mut siblings = Vec::new();
        for thread in &seen.threads {
            let activity = thread.activity();
            if matches!(
                activity,
                Activity::Free | Activity::Listens | Activity::Awaits(Awaited::Pooled(_))
            ) {
                continue;
            }
            if uses(thread, what) {
                holders.push(*thread);
            } else if executor_key(&thread.thread.name) == executor
                || !activity.is_idle() && thread.place().map(|frame| frame.class()) == class
            {
                siblings.push(*thread);
            }
        }
        Self {
            seen,
            waiters,
            holders,
            siblings,
        }
    }

    /// A thread that waits for a permit in its outermost method waits for work, unless it is a
    /// task whose like are busy.
    fn may_have_work(&self) -> bool {
        self.waiters.iter().any(|thread| {
            !thread.conduct.may_be_idle() || runs_a_task(thread) && !self.siblings.is_empty()
        })
    }

    /// A semaphore is also a way to wait for work. Only a request, or several tasks that are past
    /// their outermost method, show that it is a limit.
    fn may_be_consumers(&self) -> bool {
        let waiters = &self.waiters;
        if waiters[0].activity() != Activity::Awaits(Awaited::Pooled(PERMIT))
            || waiters.iter().any(|thread| thread.conduct.serves_request)
        {
            return false;
        }
        let is_inside_task = |thread: &&Observed| runs_a_task(thread) && thread.conduct.is_nested;
        waiters.iter().filter(is_inside_task).count() < 3 || self.have_own_executor()
    }

    /// Whether the waiters are in an executor that was given a task for each worker and no more, as
    /// one for loops is.
    fn have_own_executor(&self) -> bool {
        let is_theirs = |executor: &Executor| {
            executor.queued == Some(0)
                && executor.max_workers == (self.waiters.len() + self.siblings.len()) as u64
                && (self.waiters.iter().chain(&self.siblings))
                    .any(|seen| seen.thread.id == Some(executor.worker))
        };
        let vitals = self.seen.vitals();
        vitals.is_some_and(|vitals| vitals.executors.iter().any(is_theirs))
    }

    fn is_exhausted(&self) -> bool {
        let Self {
            seen,
            waiters,
            holders,
            siblings,
            ..
        } = self;
        if self.may_be_consumers() {
            return false;
        }
        let is_abandoned = holders.is_empty()
            && siblings.is_empty()
            && !seen.steps.iter().any(|step| step.had_work);
        if !seen.is_series {
            return is_abandoned && waiters.len() > 2;
        }
        let has_cpu_times = waiters
            .iter()
            .all(|thread| thread.track.cpu_millis[0].is_some());
        if has_cpu_times && are_mostly_still(waiters) {
            return true;
        }
        // Waiters that time out and come back, or whose CPU time is unknown, prove nothing by
        // themselves. Those who have what they want must stand still too.
        let has_lasted = |thread: &&Observed| seen.has_lasted(thread.track.same_activity);
        if 2 * waiters.iter().filter(has_lasted).count() <= waiters.len() {
            return false;
        }
        let users = if holders.is_empty() {
            siblings
        } else {
            holders
        };
        if users.is_empty() {
            let is_unused = !seen.steps.iter().any(|step| step.used_database);
            return is_abandoned || is_unused && count_still(waiters) == waiters.len();
        }
        count_still(users) == users.len()
    }

    fn finding(&self, is_exhausted: bool) -> Finding {
        let Self {
            seen,
            waiters,
            holders,
            ..
        } = self;
        let places = by_doing(waiters);
        let verb = waiters[0].verb(waiters.len());
        let mut title = format!("{} {verb}", count(waiters.len(), "thread"));
        if let Some(place) = places[0][0].place() {
            let share = if places.len() > 1 {
                format!("{} of them ", places[0].len())
            } else {
                String::new()
            };
            title += &format!(", {share}from {place}");
        }
        let mut details = if self.may_be_consumers() {
            vec!["they may be idle: a dump cannot tell a signal of work from a limit".into()]
        } else {
            self.who_has_them(is_exhausted)
        };
        if is_exhausted && seen.is_series && !are_mostly_still(waiters) {
            // Waiters that poll use CPU, but they have got nowhere.
            let span = seen.in_span();
            details.push(format!(
                "of those that wait, most did so in every dump {span}"
            ));
        } else {
            details.push(seen.progress_of_waiters(waiters));
        }
        let mut finding = Finding::new(
            FindingKind::PoolExhausted,
            Severity::problem_if(is_exhausted),
            title,
            details,
        );
        finding.add_threads(holders.iter().chain(waiters));
        finding.next = Some(seen.command(match is_exhausted {
            false => LOOK_LONGER,
            true if holders.is_empty() && self.siblings.is_empty() => "dumpheap heap.hprof",
            true => "threaddump",
        }));
        finding
    }

    fn who_has_them(&self, is_exhausted: bool) -> Vec<String> {
        let Self {
            seen,
            holders,
            siblings,
            ..
        } = self;
        let mut lines = Vec::new();
        for group in by_doing(holders).iter().take(3) {
            let holds = if group.len() == 1 { "holds" } else { "hold" };
            let (doing, progress) = (group[0].doing(group.len()), seen.progress_of(group));
            lines.push(format!(
                "{} {holds} one, and {doing}; {progress}",
                group.len()
            ));
        }
        if holders.is_empty() && !siblings.is_empty() {
            let others = count(siblings.len(), "other thread");
            lines.push(format!("{others} may have one in hand:"));
            lines.extend(doings(siblings).iter().map(|line| format!("    {line}")));
        } else if holders.is_empty() && is_exhausted {
            lines.push("none is in use: a leak? Look for a path that does not give it back".into());
        }
        lines
    }
}

/// Whether a thread was handed what it runs, and was not started for a loop of its own.
fn runs_a_task(seen: &Observed) -> bool {
    seen.conduct.is_worker || seen.thread.kind == ThreadKind::Virtual
}

/// Whether a thread is inside the client that needs what the pool lends.
fn uses(thread: &Observed, what: Pooled) -> bool {
    match what.used_by {
        User::Driver => thread.conduct.uses_connection(),
        User::Client(name) => !thread.activity().is_idle() && thread.conduct.peer == Some(name),
        User::Unknown => false,
    }
}
