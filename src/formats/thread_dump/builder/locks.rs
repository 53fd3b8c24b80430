//! Bringing a dump's locks together with their owners, and noticing what is missing for that.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Builder;
use crate::formats::thread_dump::header::Style;
use crate::formats::thread_dump::lock_line::{LockLine, Owner};
use crate::snapshot::{Frame, Lock, LockRelation, Thread, ThreadState};

/// How much of a line is quoted to say that it was not understood.
const QUOTED_CHARS: usize = 100;
/// A thread that waits for a `ReentrantLock` has the call among this many frames.
const LOCKING_FRAMES: usize = 8;

impl Builder {
    /// Adds a lock under the frame that came last.
    pub fn add_lock_to_frame(&mut self, line: LockLine) {
        self.add_lock(line, Some(self.stack.len().saturating_sub(1)));
    }

    pub fn add_lock(&mut self, line: LockLine, frame: Option<usize>) {
        let Some(open) = &mut self.current else {
            return;
        };
        self.usage.keep_lock(&line);
        // One dump may give the same hash as `<0x0000001f>` and as `a.B@1f`.
        let id = match line.id.strip_prefix("0x") {
            Some(hash) if self.style == Style::Management => hash.trim_start_matches('0'),
            _ => line.id,
        };
        // Dropwizard says "locked" of whatever a thread waits on, before the first frame.
        let is_same = |lock: &Lock| *lock.id == *id;
        if self.stack.is_empty() && open.thread.locks.first().is_some_and(is_same) {
            return self.name_owner(line.owner);
        }
        self.has_lost_class |= line.class.is_empty();
        // Few threads have more than two locks, and a vector would begin with room for four.
        if open.thread.locks.is_empty() {
            open.thread.locks.reserve_exact(2);
        }
        open.thread.locks.push(Lock {
            relation: line.relation,
            id: id.into(),
            class: self.interner.class(line.class),
            frame,
        });
        self.name_owner(line.owner);
    }

    /// Notes who owns the lock that came last.
    pub(super) fn name_owner(&mut self, owner: Option<Owner>) {
        let (Some(owner), Some(open)) = (owner, &self.current) else {
            return;
        };
        let Some(lock) = open.thread.locks.last().filter(|lock| !lock.is_held()) else {
            return;
        };
        self.usage
            .keep_owner(owner.name.as_deref().unwrap_or_default());
        let held = Lock {
            relation: LockRelation::Holds,
            frame: None,
            ..lock.clone()
        };
        self.owned.push((owner, held));
    }

    pub fn saw_unread_lock(&mut self, line: &str) {
        if self.snapshot.unread_locks.is_none() {
            let line: String = line.chars().take(QUOTED_CHARS).collect();
            self.snapshot.unread_locks = Some(format!("this line is not understood: {line}"));
        }
    }

    /// Gives each lock to the owner that a waiter has named, unless some thread holds it already.
    pub(super) fn give_to_owners(&mut self) {
        if self.owned.is_empty() {
            return;
        }
        let threads = &mut self.snapshot.threads;
        let mut by_id = HashMap::default();
        // A name that several threads have leads to none of them.
        let mut by_name: HashMap<String, Option<usize>> = HashMap::default();
        for (index, thread) in threads.iter().enumerate() {
            by_id.extend(thread.id.map(|id| (id, index)));
            let entry = by_name.entry(thread.name.clone());
            entry.and_modify(|only| *only = None).or_insert(Some(index));
        }
        by_id.extend(self.keys.drain(..));
        let mut held: HashSet<Box<str>> = held_ids(threads).into_iter().map(Box::from).collect();

        for (owner, lock) in self.owned.drain(..) {
            if !held.insert(lock.id.clone()) {
                continue;
            }
            let name = owner.name.unwrap_or_default();
            let index = match owner.id.filter(|_| !by_id.is_empty()) {
                Some(id) => by_id.get(&id).copied(),
                None => by_name.get(&name).copied().flatten(),
            };
            if let Some(index) = index {
                threads[index].locks.push(lock);
            } else if !self.style.is_taken_on_the_run() {
                let reason = format!("it is not clear which thread owns {lock}");
                self.snapshot.unread_locks.get_or_insert(reason);
            }
        }
    }

    /// Gives a lock whose line was wrapped before its class the class that other lines give it.
    pub(super) fn restore_classes(&mut self) {
        let threads = &mut self.snapshot.threads;
        let mut classes: HashMap<Box<str>, Arc<str>> = HashMap::default();
        for lock in threads.iter().flat_map(|thread| &thread.locks) {
            if !lock.class.is_empty() {
                classes.insert(lock.id.clone(), lock.class.clone());
            }
        }
        for lock in threads.iter_mut().flat_map(|thread| &mut thread.locks) {
            if lock.class.is_empty()
                && let Some(class) = classes.get(&lock.id)
            {
                lock.class = class.clone();
            }
        }
    }

    /// Says why a deadlock could hide in the dump, although each of its lines was understood.
    pub(super) fn gap_in_locks(&self, shows_owners: bool) -> Option<String> {
        if self.report.has_gap() && !self.is_from_debugger {
            return Some("the JVM reports a deadlock in lines that are not understood".into());
        }
        if self.is_report_alone {
            return None;
        }
        let threads = &self.snapshot.threads;
        let has_locks = threads.iter().any(|thread| !thread.locks.is_empty());
        let is_hotspots = self.style == Style::HotSpot;
        // The JVM reports any cycle after its end marker.
        let has_jvms_verdict = is_hotspots && self.has_ended && (has_locks || shows_owners);
        if has_jvms_verdict || self.is_from_debugger || self.style.is_taken_on_the_run() {
            return None;
        }

        let has_held_locks = threads
            .iter()
            .flat_map(|thread| &thread.locks)
            .any(Lock::is_held);
        let mut held = None;
        let mut ownerless = None;
        for thread in threads {
            let Some(lock) = thread.locks.first().filter(|lock| !lock.is_held()) else {
                // HotSpot has no line for a lock that is the JVM's own.
                if !(is_hotspots && has_locks) && is_kept_out(thread) {
                    let name = thread.label();
                    return Some(format!(
                        "the dump does not say which lock \"{name}\" waits for"
                    ));
                }
                continue;
            };
            if !lock.is_contended() || lock.relation == LockRelation::AwaitsClass {
                continue;
            }
            let would_show_owner = match lock.relation {
                LockRelation::ParksOn => shows_owners,
                _ => has_held_locks,
            };
            // A cycle takes two locks.
            if !would_show_owner
                && !held
                    .get_or_insert_with(|| held_ids(threads))
                    .contains(&*lock.id)
                && *ownerless.get_or_insert(&lock.id) != &lock.id
            {
                return Some("the dump does not say who owns those that are waited for".into());
            }
        }
        None
    }
}

fn held_ids(threads: &[Thread]) -> HashSet<&str> {
    let locks = threads.iter().flat_map(|thread| &thread.locks);
    locks
        .filter(|lock| lock.is_held())
        .map(|lock| &*lock.id)
        .collect()
}

/// Whether a thread's state or stack shows that it waits to get a lock.
fn is_kept_out(thread: &Thread) -> bool {
    let is_locking = |frame: &Frame| {
        frame
            .class()
            .starts_with("java.util.concurrent.locks.Reentrant")
            && frame.method_name().starts_with("lock")
    };
    match thread.state {
        Some(ThreadState::Blocked) => true,
        Some(ThreadState::Waiting) => thread.frames.iter().take(LOCKING_FRAMES).any(is_locking),
        _ => false,
    }
}

/// A class name with dots, where a debugger or a javacore writes `java/lang/Object`.
pub fn dotted(class: &str) -> String {
    if class.contains('.') {
        class.to_owned()
    } else {
        class.replace('/', ".")
    }
}
