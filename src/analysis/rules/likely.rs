//! Deadlocks of which a dump shows all but one link.

use crate::analysis::Deadlock;
use crate::analysis::activity::{Activity, Awaited};
use crate::analysis::graph::CLINIT;
use crate::analysis::observations::{Observations, Observed};
use crate::snapshot::{Frame, Lock, LockRelation};

const THREADS_SHOWN: usize = 6;

pub fn deadlocks(seen: &Observations) -> Vec<Deadlock> {
    let mut found = Vec::new();
    for (threads, evidence) in [class_initialisation(seen), exit_in_hook(seen)]
        .into_iter()
        .flatten()
    {
        if seen.is_series && !threads.iter().all(|thread| thread.is_still) {
            continue;
        }
        let names = threads.iter().map(|seen| seen.thread.label()).collect();
        found.push(Deadlock {
            likely: Some(evidence),
            places: threads.iter().map(|seen| seen.index).collect(),
            ..Deadlock::between(names, seen.dumps)
        });
    }
    found
}

/// The threads of a likely deadlock, and the evidence.
type Suspects<'a> = (Vec<Observed<'a>>, Vec<String>);

/// Threads wait for classes, and no thread that is initialising one can go on. A dump before JDK 17
/// does not name the class, and none shows who has begun on a class and waits for its superclass.
fn class_initialisation<'a>(seen: &Observations<'a>) -> Option<Suspects<'a>> {
    let is_in_cycle = |thread: &Observed| seen.graph.is_in_cycle(thread.index);
    let waiters: Vec<_> = seen.threads.iter().copied().filter(awaits_class).collect();
    if waiters.is_empty() || waiters.iter().any(is_in_cycle) {
        return None;
    }
    let has_other_work =
        seen.has_other_work(|other| awaits_class(other) || initialiser(other).is_some());
    let mut threads = Vec::new();
    for thread in seen
        .threads
        .iter()
        .filter(|thread| initialiser(thread).is_some())
    {
        let owner = seen.graph.owner(thread.index);
        if awaits_class(thread)
            || owner.is_some_and(|owner| awaits_class(&seen.threads[owner]))
            || awaits_thread(thread) && !has_other_work
        {
            threads.push(*thread);
        } else if thread.is_still || !seen.is_series {
            // This one may be slow, and the rest merely wait for it.
            return None;
        }
    }
    if threads.is_empty() {
        return None;
    }
    threads.extend(
        waiters
            .iter()
            .filter(|thread| initialiser(thread).is_none()),
    );
    if threads.len() < 2 {
        return None;
    }
    let mut evidence: Vec<_> = threads.iter().take(THREADS_SHOWN).map(class_wait).collect();
    evidence.push("no thread that is initialising a class can go on".into());
    Some((threads, evidence))
}

fn class_wait(seen: &Observed) -> String {
    let mut line = format!("\"{}\"", seen.thread.label());
    if let Some(frame) = initialiser(seen) {
        line += &format!(" initialises {}, and", frame.class());
    }
    match seen.thread.locks.first() {
        Some(lock) if lock.is_contended() => line += &format!(" waits for {lock}"),
        _ if awaits_class(seen) => line += " waits for the initialisation of a class",
        _ => line += " waits for another thread",
    }
    if let Some(place) = seen.place() {
        line += &format!(" in {place}");
    }
    line
}

pub fn initialiser<'a>(seen: &Observed<'a>) -> Option<&'a Frame> {
    seen.thread
        .frames
        .iter()
        .find(|frame| frame.method_name() == CLINIT)
}

fn awaits_class(seen: &Observed) -> bool {
    let is_class = |lock: &Lock| lock.relation == LockRelation::AwaitsClass;
    seen.thread.waits_in_vm || seen.thread.locks.first().is_some_and(is_class)
}

fn awaits_thread(seen: &Observed) -> bool {
    let joins = [
        "Thread.join",
        "FutureTask.get",
        "ForkJoinTask.",
        "CompletableFuture.",
    ];
    let mut call = seen.thread.frames.iter().take_while(|frame| frame.is_jdk());
    seen.activity() == Activity::Awaits(Awaited::Task)
        || seen.activity() != Activity::Runs && call.any(|frame| frame.method_contains_any(&joins))
}

/// The thread that shuts down holds a lock while it joins each hook, and `System.exit` takes that
/// lock (Shutdown.java). A dump does not say which threads are hooks.
fn exit_in_hook<'a>(seen: &Observations<'a>) -> Option<Suspects<'a>> {
    let has_frame = |seen: &Observed, method: &str| {
        seen.thread
            .frames
            .iter()
            .any(|frame| frame.method() == method)
    };
    for hook in &seen.threads {
        let Some(owner) = seen.graph.owner(hook.index) else {
            continue;
        };
        let top = hook.thread.frames.first();
        let exits = top.is_some_and(|top| top.method() == "java.lang.Shutdown.exit");
        // Neither of these can be a hook.
        if !exits || hook.thread.name == "main" || has_frame(hook, "java.lang.Terminator$1.handle")
        {
            continue;
        }
        let runner = seen.threads[owner];
        if !has_frame(&runner, "java.lang.ApplicationShutdownHooks.runHooks") {
            continue;
        }
        let evidence = vec![
            format!(
                "\"{}\" is shutting down, and waits for a shutdown hook to end",
                runner.thread.label()
            ),
            format!(
                "\"{}\" calls System.exit in {}, which a hook must not",
                hook.thread.label(),
                hook.place()?
            ),
        ];
        return Some((vec![runner, *hook], evidence));
    }
    None
}
