//! Finding the threads that the report names, and giving them its locks.

use foldhash::{HashMap, HashSet};

use super::Wait;
use crate::snapshot::{Lock, LockRelation, Thread};

/// The dump's threads, with the tables that find those that the report names.
pub struct DumpThreads<'a> {
    threads: &'a mut [Thread],
    pub names: HashSet<String>,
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
    pub fn new(threads: &'a mut [Thread]) -> Self {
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

    pub fn add_cycle(&mut self, cycle: &[Wait]) {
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
