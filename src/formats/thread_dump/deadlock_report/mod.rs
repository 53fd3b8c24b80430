//! The JVM's own report of deadlocks. The analysis finds cycles itself, but in a dump that was
//! taken without `-l` only this report names the owners of `java.util.concurrent` locks.

mod dump_threads;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};

use foldhash::{HashMap, HashSet};

use super::builder::dotted;
use crate::snapshot::{Lock, LockRelation, Thread, ThreadState};
use dump_threads::DumpThreads;

/// How the report of each cycle begins.
pub const REPORT_START: &str = "Found one Java-level deadlock";
/// How the line begins that says what a thread in the report waits for.
pub const WAITS: &[&str] = &[
    "waiting to lock monitor ",
    "waiting to lock Monitor@",
    "waiting for ownable ",
];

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
        let (before, owner) = line.split_once("which is held by").unzip();
        if let Some(lock) = before.unwrap_or(line).strip_prefix("waiting ") {
            wait.lock = awaited_lock(lock);
        } else if owner.is_none() {
            return None;
        }
        if let Some(owner) = owner.map(str::trim) {
            let unquoted = owner
                .strip_prefix('"')
                .and_then(|name| name.strip_suffix('"'));
            wait.owner = unquoted.unwrap_or(owner).to_owned();
        }
        Some(())
    }

    /// Whether the report has been read to its last line.
    pub fn has_ended(&self) -> bool {
        !self.is_open() && !self.cycles.is_empty()
    }

    /// Whether the last wait that was read closes a cycle.
    pub fn ends_in_cycle(&self) -> bool {
        let cycle = self.cycles.last().map_or(&[][..], Vec::as_slice);
        let is_last_owner =
            |wait: &Wait| cycle.last().is_some_and(|last| last.owner == wait.waiter);
        cycle.iter().any(is_last_owner)
    }

    /// Whether the report begins to tell of a deadlock, and leaves out a lock or an owner.
    pub fn has_gap(&self) -> bool {
        let mut waits = self.cycles.iter().flatten();
        waits.any(|wait| wait.lock.is_none() || wait.owner.is_empty())
    }

    /// Adds the waiters whose stacks a report that stands alone does not repeat.
    pub fn add_waiters(&self, threads: &mut Vec<Thread>) {
        let mut names: HashSet<String> = threads.iter().map(|thread| thread.name.clone()).collect();
        let mut states = HashMap::default();
        for wait in self.cycles.iter().flatten() {
            let state = match wait.lock.as_ref().map(|lock| lock.relation) {
                Some(LockRelation::Enters) => ThreadState::Blocked,
                _ => ThreadState::Waiting,
            };
            states.insert(&wait.waiter, state);
            if names.insert(wait.waiter.clone()) {
                threads.push(Thread {
                    name: wait.waiter.clone(),
                    ..Thread::default()
                });
            }
        }
        for thread in threads {
            thread.state = thread.state.or(states.get(&thread.name).copied());
        }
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
    let (before, class) = text.split_once(',').unwrap_or((text, ""));
    // A wrapped line has lost the class.
    let class = class
        .split_once("a ")
        .and_then(|(_, class)| class.split_once(')'));
    let relation = if text.starts_with("for ownable") {
        LockRelation::ParksOn
    } else {
        LockRelation::Enters
    };
    Some(Lock {
        relation,
        id: before[before.rfind("0x")?..].into(),
        class: dotted(class.map_or("", |(class, _)| class)).into(),
        frame: None,
    })
}
