//! The process's threads, and which of them a stop would disturb.
//!
//! A stop makes a call such as `epoll_wait` begin again, with its whole timeout. That costs little
//! if the call has only just begun. A thread that has long slept in one is left alone, and the
//! instant counts only if it has slept on.

use foldhash::HashMap;

use crate::error::Result;
use crate::process::{Process, TargetFs};
use crate::sys::restart::would_lose_timeout;

#[derive(Clone)]
pub struct Task {
    pub nid: u32,
    pub name: String,
    /// How often it had left its core, if it was asleep.
    switches: Option<u64>,
}

impl Task {
    fn read(process: &Process, tid: u32) -> Option<Self> {
        let status = process.task_status(tid).ok()?;
        Some(Self {
            nid: status.inner_tid,
            switches: (!status.running).then_some(status.context_switches),
            name: status.name,
        })
    }
}

/// The key is our id for the thread.
#[derive(Default)]
pub struct Census(pub HashMap<u32, Task>);

impl Census {
    pub fn take(process: &Process) -> Self {
        let mut census = Self::default();
        census.add_newborn(process);
        census
    }

    pub fn add_newborn(&mut self, process: &Process) {
        for tid in process.task_ids() {
            if !self.0.contains_key(&tid)
                && let Some(task) = Task::read(process, tid)
            {
                self.0.insert(tid, task);
            }
        }
    }

    /// The threads that have slept since `earlier` in a call whose timeout a stop would lose,
    /// sorted.
    pub fn sleepers(&self, earlier: &Self, process: &Process) -> Result<Vec<u32>> {
        let target = TargetFs::current(process)?;
        let mut sleepers = Vec::new();
        for (&tid, task) in &self.0 {
            if earlier.has_slept(tid, task)
                && would_lose_timeout(&target.task_entry(tid, "syscall"))
            {
                sleepers.push(tid);
            }
        }
        sleepers.sort_unstable();
        Ok(sleepers)
    }

    /// Whether none of these threads has run since this census.
    pub fn still_sleep(&self, tids: &[u32], process: &Process) -> bool {
        let still_sleeps =
            |&tid| Task::read(process, tid).is_some_and(|now| self.has_slept(tid, &now));
        tids.iter().all(still_sleeps)
    }

    fn has_slept(&self, tid: u32, now: &Task) -> bool {
        let then = self.0.get(&tid).and_then(|task| task.switches);
        then.is_some() && then == now.switches
    }
}
