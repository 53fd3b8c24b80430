//! One reading of one thread.

use std::ops::Range;

use super::locks::{Locks, Wait};
use super::object::ThreadObject;
use super::owners::{MonitorOwner, OwnerMarks};
use super::status::{BLOCKED, Status};
use crate::memory::heap::{Object, Period};
use crate::memory::stack::Trace;

#[derive(Default)]
pub struct JavaThread {
    /// The address of the `JavaThread`. A virtual thread has its carrier's, or 0.
    pub address: u64,
    pub nid: u32,
    pub is_virtual: bool,
    pub object: Option<ThreadObject>,
    /// The kernel's name for the thread. It is read only if there is no object.
    pub task_name: String,
    pub trace: Trace,
    pub last_java_sp: u64,
    pub locks: Locks,
    /// The `java.util.concurrent` locks that it owns and another thread waits for.
    pub synchronizers: Vec<Object>,
    pub owner_marks: OwnerMarks,
    /// The `ObjectMonitor` that it is blocked on, or 0.
    pub pending_monitor: u64,
    /// What that monitor says about its owner.
    pub monitor_owner: MonitorOwner,
    /// When it was read.
    pub period: Period,
    /// Whether every read from the heap gave something of the right kind.
    pub is_legible: bool,
    /// Whether what it has from the heap is known to be right.
    pub is_confirmed: bool,
    /// Whether it has been seen to run, which a deadlocked thread does not.
    pub is_busy: bool,
}

impl JavaThread {
    pub fn name(&self) -> &str {
        match &self.object {
            Some(object) => &object.name,
            None => &self.task_name,
        }
    }

    pub fn id(&self) -> Option<u64> {
        self.object.as_ref().map(|object| object.id)
    }

    pub fn status(&self) -> Option<Status> {
        Status::of(self.object.as_ref()?.status)
    }

    pub fn is_blocked(&self) -> bool {
        self.object
            .as_ref()
            .is_some_and(|object| object.status == BLOCKED)
    }

    /// The id of the virtual thread that it carries.
    pub fn carrying(&self) -> Option<u64> {
        Some(self.object.as_ref()?.carrying.as_ref()?.id)
    }

    /// The indices of its own frames, and of those of the virtual thread that it carries.
    pub fn frame_ranges(&self) -> [Range<usize>; 2] {
        let count = self.trace.frames.len();
        let mounted = match self.carrying() {
            Some(_) => self.trace.mounted.unwrap_or(count).min(count),
            None => 0,
        };
        [mounted..count, 0..mounted]
    }

    pub fn wait(&self) -> Option<Wait> {
        self.locks.awaited.as_ref().map(|(wait, _)| *wait)
    }

    /// The id of the thread that owns the synchronizer on which it is parked.
    pub fn blocker_owner(&self) -> Option<u64> {
        if self.wait() != Some(Wait::Park) {
            return None;
        }
        self.object.as_ref()?.blocker_owner
    }

    /// The lock that another thread has to give up before this one can go on.
    pub fn wanted_lock(&self) -> Option<&Object> {
        let (wait, object) = self.locks.awaited.as_ref()?;
        if *wait == Wait::Notification && !self.is_blocked() {
            return None;
        }
        Some(object)
    }

    /// The monitors that it owns. Its frames also list one that it has given up in `wait`.
    pub fn held_monitors(&self) -> impl Iterator<Item = &Object> {
        let released = self.locks.awaited_monitor();
        let locked = self.locks.locked.iter().map(|(_, object)| object);
        locked.filter(move |&object| Some(object) != released)
    }

    /// The object of each of its lock lines.
    pub fn lock_objects(&self) -> impl Iterator<Item = &Object> {
        let awaited = self.locks.awaited.iter().map(|(_, object)| object);
        awaited.chain(self.locks.locked.iter().map(|(_, object)| object))
    }

    /// About how many bytes it takes in a dump.
    pub fn text_size(&self) -> usize {
        let mut size = self.name().len();
        for frame in &self.trace.frames {
            size += frame.as_str().len();
        }
        for object in self.lock_objects() {
            size += object.class.len();
        }
        size
    }
}
