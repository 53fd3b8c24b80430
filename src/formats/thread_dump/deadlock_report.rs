//! The JVM's own report of deadlocks. We find cycles ourselves, but only this names the owners of
//! `java.util.concurrent` locks in a dump that was taken without `-l`.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};

use foldhash::{HashMap, HashSet};

use super::stack_line::dotted;
use crate::snapshot::{Lock, LockRelation, Thread};

#[derive(Default)]
pub struct DeadlockReport {
    part: Part,
    cycles: Vec<Vec<Wait>>,
    /// The dump's names that have line breaks, and the lines so far that stop within one of them.
    broken_names: BTreeSet<String>,
    unfinished: Option<String>,
}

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

impl DeadlockReport {
    pub fn expect_name(&mut self, name: &str) {
        if name.contains('\n') {
            self.broken_names.insert(name.to_owned());
        }
    }

    /// Gives the line together with those held back before it, or holds it back if it stops within a name.
    pub fn join<'a>(&mut self, line: &'a str) -> Option<Cow<'a, str>> {
        if self.part == Part::Outside || self.broken_names.is_empty() {
            return Some(line.into());
        }
        let mut text = self.unfinished.take().unwrap_or_default();
        text.extend([line, "\n"]);
        if let Some((_, start)) = text.split_once('"')
            && let Some(name) = self
                .broken_names
                .range::<str, _>((Included(start), Unbounded))
                .next()
            && name.starts_with(start)
        {
            self.unfinished = Some(text);
            return None;
        }
        Some(text.into())
    }

    /// Takes a line of the report. The inner value is the name that begins a repeated stack.
    pub fn line<'a>(&mut self, line: &'a str) -> Option<Option<&'a str>> {
        let name = || line.strip_prefix('"')?.strip_suffix("\":");
        match self.part {
            _ if line.starts_with("Found one Java-level deadlock") => {
                self.part = Part::Waits;
                self.cycles.push(Vec::new());
            }
            Part::Outside => return None,
            _ if line.starts_with("Found ") && line.contains("deadlock") => {
                self.part = Part::Outside
            }
            _ if line.starts_with("Java stack information") => self.part = Part::Stacks,
            _ if line.starts_with("=====") => {}
            Part::Stacks => return name().map(Some),
            Part::Waits => {
                let cycle = self.cycles.last_mut()?;
                if let Some(waiter) = name() {
                    cycle.push(Wait {
                        waiter: waiter.to_owned(),
                        ..Wait::default()
                    });
                } else if let Some((_, owner)) = line.split_once("which is held by ") {
                    cycle.last_mut()?.owner = owner
                        .strip_prefix('"')
                        .and_then(|name| name.strip_suffix('"'))
                        .unwrap_or(owner)
                        .to_owned();
                } else {
                    cycle.last_mut()?.lock = Some(awaited(line.strip_prefix("waiting ")?)?);
                }
            }
        }
        Some(None)
    }

    /// A thread's header shows that the report is over.
    pub fn leave(&mut self) {
        self.part = Part::Outside;
    }

    pub fn is_open(&self) -> bool {
        self.part != Part::Outside
    }

    /// Tells the threads what they hold and await, and gives the cycles whose threads are not among them.
    pub fn apply(self, threads: &mut [Thread]) -> Vec<Vec<String>> {
        if self.cycles.is_empty() {
            return Vec::new();
        }
        // Names repeat, so a thread is known by its name together with what it awaits.
        let mut index: HashMap<(String, Option<Box<str>>), usize> = HashMap::default();
        for (at, thread) in threads.iter().enumerate().rev() {
            let awaited = thread
                .locks
                .first()
                .filter(|lock| lock.relation != LockRelation::Holds);
            index.insert(
                (thread.name.clone(), awaited.map(|lock| lock.id.clone())),
                at,
            );
        }
        let find = |wait: &Wait| {
            let by = |lock| index.get(&(wait.waiter.clone(), lock)).copied();
            by(Some(wait.lock.as_ref()?.id.clone())).or_else(|| by(None))
        };
        let names: HashSet<_> = index.keys().map(|(name, _)| name).collect();
        let mut held: HashSet<(usize, Box<str>)> = HashSet::default();
        for (at, thread) in threads.iter().enumerate() {
            let holds = thread
                .locks
                .iter()
                .filter(|lock| lock.relation == LockRelation::Holds);
            held.extend(holds.map(|lock| (at, lock.id.clone())));
        }
        let mut has_been_told = vec![false; threads.len()];
        let mut unmatched = Vec::new();
        for cycle in self.cycles {
            let waiters: HashMap<_, _> = cycle
                .iter()
                .filter_map(|wait| Some((&wait.waiter, find(wait)?)))
                .collect();
            if cycle
                .first()
                .is_some_and(|wait| !names.contains(&wait.waiter))
            {
                // The report may begin with threads that only wait for the cycle.
                let start = cycle
                    .iter()
                    .position(|wait| Some(&wait.waiter) == cycle.last().map(|last| &last.owner));
                unmatched.push(
                    cycle[start.unwrap_or(0)..]
                        .iter()
                        .map(|wait| wait.waiter.clone())
                        .collect(),
                );
            }
            for (at, wait) in cycle.iter().enumerate() {
                let next =
                    Some(&cycle[(at + 1) % cycle.len()]).filter(|next| next.waiter == wait.owner);
                let owner = next.map_or_else(|| waiters.get(&wait.owner).copied(), find);
                let (Some(lock), Some(waiter), Some(owner)) = (&wait.lock, find(wait), owner)
                else {
                    continue;
                };
                // A thread awaits one thing, however often the report names it.
                if std::mem::replace(&mut has_been_told[waiter], true) {
                    continue;
                }
                let locks = &mut threads[waiter].locks;
                if !locks
                    .iter()
                    .any(|known| known.id == lock.id && known.relation == lock.relation)
                {
                    locks.insert(0, lock.clone());
                }
                if held.insert((owner, lock.id.clone())) {
                    threads[owner].locks.push(Lock {
                        relation: LockRelation::Holds,
                        ..lock.clone()
                    });
                }
            }
        }
        unmatched
    }
}

/// Reads `to lock monitor 0x1 (object 0x2, a a.B),` or `for ownable synchronizer 0x2, (a a.B),`.
fn awaited(text: &str) -> Option<Lock> {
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
