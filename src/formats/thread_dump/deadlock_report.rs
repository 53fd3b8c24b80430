//! The JVM's own report of deadlocks. The analysis finds cycles itself, but in a dump that was
//! taken without `-l` only this report names the owners of `java.util.concurrent` locks.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};

use foldhash::{HashMap, HashSet};

use super::stack_line::dotted;
use crate::snapshot::{Lock, LockRelation, Thread};

/// How the report of each cycle begins.
pub const REPORT_START: &str = "Found one Java-level deadlock";

#[derive(Default)]
pub struct DeadlockReport {
    part: Part,
    cycles: Vec<Vec<Wait>>,
    /// The dump's names that have line breaks.
    multiline_names: BTreeSet<String>,
    /// The lines so far that stop within one of those names.
    unfinished: Option<String>,
}

/// The part of the report that the last line was in.
#[derive(Default, PartialEq, Eq)]
enum Part {
    #[default]
    Outside,
    Waits,
    Stacks,
}

#[derive(Default)]
struct Wait {
    waiter: String,
    lock: Option<Lock>,
    owner: String,
}

pub enum ReportLine<'a> {
    /// The report goes on to repeat the stack of the thread with this name.
    StackOf(&'a str),
    Other,
}

impl DeadlockReport {
    /// Notes the name of one of the dump's threads, which the report may repeat.
    pub fn expect_name(&mut self, name: &str) {
        if name.contains('\n') {
            self.multiline_names.insert(name.to_owned());
        }
    }

    /// Gives the line together with those held back before it, or holds it back if it stops within
    /// a name.
    pub fn join<'a>(&mut self, line: &'a str) -> Option<Cow<'a, str>> {
        if !self.is_open() || self.multiline_names.is_empty() {
            return Some(line.into());
        }
        let mut text = self.unfinished.take().unwrap_or_default();
        text.push_str(line);
        text.push('\n');
        if let Some((_, start)) = text.split_once('"')
            && self.begins_a_name(start)
        {
            self.unfinished = Some(text);
            return None;
        }
        Some(text.into())
    }

    fn begins_a_name(&self, start: &str) -> bool {
        let from_start = (Included(start), Unbounded);
        let next = self.multiline_names.range::<str, _>(from_start).next();
        next.is_some_and(|name| name.starts_with(start))
    }

    /// Takes a line, or gives `None` if it is not the report's own. The frames of the repeated
    /// stacks are not.
    pub fn take<'a>(&mut self, line: &'a str) -> Option<ReportLine<'a>> {
        if line.starts_with(REPORT_START) {
            self.part = Part::Waits;
            self.cycles.push(Vec::new());
        } else if self.part == Part::Outside {
            return None;
        } else if line.starts_with("Found ") && line.contains("deadlock") {
            self.part = Part::Outside;
        } else if line.starts_with("Java stack information") {
            self.part = Part::Stacks;
        } else if line.starts_with("=====") {
            // This only underlines a heading.
        } else if self.part == Part::Stacks {
            return heading_name(line).map(ReportLine::StackOf);
        } else {
            self.take_wait_line(line)?;
        }
        Some(ReportLine::Other)
    }

    /// A wait has a line for the waiter, one for the lock and one for the owner.
    fn take_wait_line(&mut self, line: &str) -> Option<()> {
        let cycle = self.cycles.last_mut()?;
        if let Some(waiter) = heading_name(line) {
            cycle.push(Wait {
                waiter: waiter.to_owned(),
                ..Wait::default()
            });
            return Some(());
        }
        let wait = cycle.last_mut()?;
        if let Some((_, owner)) = line.split_once("which is held by ") {
            let unquoted = owner
                .strip_prefix('"')
                .and_then(|name| name.strip_suffix('"'));
            wait.owner = unquoted.unwrap_or(owner).to_owned();
        } else {
            wait.lock = Some(awaited_lock(line.strip_prefix("waiting ")?)?);
        }
        Some(())
    }

    /// A thread's header shows that the report is over.
    pub fn leave(&mut self) {
        self.part = Part::Outside;
    }

    pub fn is_open(&self) -> bool {
        self.part != Part::Outside
    }

    /// Adds to the threads what they hold and await, and gives the cycles whose threads are not
    /// among them.
    pub fn apply(self, threads: &mut [Thread]) -> Vec<Vec<String>> {
        if self.cycles.is_empty() {
            return Vec::new();
        }
        let mut dump = DumpThreads::new(threads);
        let mut unmatched = Vec::new();
        for cycle in &self.cycles {
            if let Some(first) = cycle.first()
                && !dump.names.contains(&first.waiter)
            {
                unmatched.push(members(cycle));
            }
            dump.add_cycle(cycle);
        }
        unmatched
    }
}

/// The dump's threads, with the tables that find those that the report names.
struct DumpThreads<'a> {
    threads: &'a mut [Thread],
    names: HashSet<String>,
    /// Names repeat, so a thread is known by its name together with the lock that it awaits.
    indexes: HashMap<(String, Option<Box<str>>), usize>,
    /// The threads that await a lock, by name.
    awaiting: HashMap<String, Vec<usize>>,
    /// Each thread's index with the id of each lock that it holds.
    held: HashSet<(usize, Box<str>)>,
    /// The threads whose wait has been taken from the report.
    waiting: HashSet<usize>,
}

impl<'a> DumpThreads<'a> {
    fn new(threads: &'a mut [Thread]) -> Self {
        let mut indexes = HashMap::default();
        let mut awaiting: HashMap<String, Vec<usize>> = HashMap::default();
        let mut held = HashSet::default();
        for (index, thread) in threads.iter().enumerate() {
            let awaited = thread.locks.first().filter(|lock| !lock.is_held());
            let key = (thread.name.clone(), awaited.map(|lock| lock.id.clone()));
            indexes.entry(key).or_insert(index);
            if awaited.is_some_and(Lock::is_contended) {
                awaiting.entry(thread.name.clone()).or_default().push(index);
            }
            for lock in thread.locks.iter().filter(|lock| lock.is_held()) {
                held.insert((index, lock.id.clone()));
            }
        }
        Self {
            names: threads.iter().map(|thread| thread.name.clone()).collect(),
            threads,
            indexes,
            awaiting,
            held,
            waiting: HashSet::default(),
        }
    }

    fn find_waiter(&self, wait: &Wait) -> Option<usize> {
        let find = |lock| self.indexes.get(&(wait.waiter.clone(), lock)).copied();
        let by_lock = find(Some(wait.lock.as_ref()?.id.clone()));
        by_lock
            .or_else(|| self.find_moved(wait))
            .or_else(|| find(None))
    }

    /// The stacks and the report come from two safepoints (`thread_dump` in attachListener.cpp),
    /// and a collection between them changes the addresses. A name that only one waiter has still
    /// tells.
    fn find_moved(&self, wait: &Wait) -> Option<usize> {
        let [index] = self.awaiting.get(&wait.waiter)?[..] else {
            return None;
        };
        let (listed, reported) = (self.threads[index].locks.first()?, wait.lock.as_ref()?);
        (listed.class == reported.class && listed.relation == reported.relation).then_some(index)
    }

    fn add_cycle(&mut self, cycle: &[Wait]) {
        let mut waiters = HashMap::default();
        for wait in cycle {
            if let Some(index) = self.find_waiter(wait) {
                waiters.insert(&wait.waiter, index);
            }
        }
        for (position, wait) in cycle.iter().enumerate() {
            // The owner is usually the next waiter, which tells it from others of the same name.
            let next = &cycle[(position + 1) % cycle.len()];
            let owner = if next.waiter == wait.owner {
                self.find_waiter(next)
            } else {
                waiters.get(&wait.owner).copied()
            };
            if let Some(lock) = &wait.lock
                && let Some(waiter) = self.find_waiter(wait)
                && let Some(owner) = owner
            {
                let mut lock = lock.clone();
                if self.find_moved(wait) == Some(waiter) {
                    lock.id = self.threads[waiter].locks[0].id.clone();
                }
                self.add_wait(waiter, &lock, owner);
            }
        }
    }

    fn add_wait(&mut self, waiter: usize, lock: &Lock, owner: usize) {
        // A thread awaits one thing, however often the report names it.
        if !self.waiting.insert(waiter) {
            return;
        }
        let locks = &mut self.threads[waiter].locks;
        let is_same = |known: &Lock| known.id == lock.id && known.relation == lock.relation;
        if !locks.iter().any(is_same) {
            locks.insert(0, lock.clone());
        }
        if self.held.insert((owner, lock.id.clone())) {
            let held = Lock {
                relation: LockRelation::Holds,
                ..lock.clone()
            };
            self.threads[owner].locks.push(held);
        }
    }
}

/// The names in a cycle. The report may begin with threads that only wait for it.
fn members(cycle: &[Wait]) -> Vec<String> {
    let last_owner = cycle.last().map(|wait| &wait.owner);
    let start = cycle
        .iter()
        .position(|wait| Some(&wait.waiter) == last_owner);
    let waits = &cycle[start.unwrap_or(0)..];
    waits.iter().map(|wait| wait.waiter.clone()).collect()
}

/// Reads `"name":`.
fn heading_name(line: &str) -> Option<&str> {
    line.strip_prefix('"')?.strip_suffix("\":")
}

/// Reads `to lock monitor 0x1 (object 0x2, a a.B),` or `for ownable synchronizer 0x2, (a a.B),`.
fn awaited_lock(text: &str) -> Option<Lock> {
    let (before, class) = text
        .split_once(", a ")
        .or_else(|| text.split_once(", (a "))?;
    let relation = if text.starts_with("for ownable") {
        LockRelation::ParksOn
    } else {
        LockRelation::Enters
    };
    Some(Lock {
        relation,
        id: before[before.rfind("0x")?..].into(),
        class: dotted(class.trim_end_matches([',', ')'])).into(),
        frame: None,
    })
}
