//! The Java threads: who they are, where they are, and what they hold and wait for.

use super::collections::Period;
use super::objects::Object;
use super::owners::{MonitorOwner, OwnerMarks};
use super::stack::Trace;
use super::thread_object::ThreadObject;

/// The JVMTI state of a thread that waits to enter a monitor, or to enter it again after `wait`.
pub const BLOCKED: u64 = 0x401;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    Enter,
    Notification,
    Park,
}

#[derive(Default, PartialEq, Eq)]
pub struct Locks {
    pub awaited: Option<(Wait, Object)>,
    /// The monitors that its frames have entered, each with the index of its frame.
    pub locked: Vec<(usize, Object)>,
    /// The objects on its `LockStack`, which has monitors that a running frame does not show.
    pub lock_stack: Vec<u64>,
    /// Whether every object of a lock line could be read.
    pub is_whole: bool,
}

/// One reading of a thread.
#[derive(Default)]
pub struct JavaThread {
    pub address: u64,
    pub nid: u32,
    pub object: Option<ThreadObject>,
    /// The kernel's name for a thread without an object.
    pub task_name: String,
    pub trace: Trace,
    pub last_java_sp: u64,
    pub locks: Locks,
    /// The `java.util.concurrent` locks that it owns and another thread waits for.
    pub synchronizers: Vec<Object>,
    pub owner_marks: OwnerMarks,
    /// The `ObjectMonitor` that it is blocked on, or 0.
    pub pending_monitor: u64,
    pub monitor_owner: MonitorOwner,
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
        self.object
            .as_ref()
            .map_or(&self.task_name, |object| &object.name)
    }

    pub fn status(&self) -> Option<u64> {
        self.object.as_ref().map(|object| object.status)
    }

    /// The id of the thread that owns the synchronizer on which it is parked.
    pub fn blocker_owner(&self) -> Option<u64> {
        let Some((Wait::Park, _)) = self.locks.awaited else {
            return None;
        };
        self.object.as_ref()?.blocker_owner
    }

    /// The lock that another thread has to give up before this one can go on, if it waits for one.
    pub fn wanted_lock(&self) -> Option<&Object> {
        let (wait, object) = self.locks.awaited.as_ref()?;
        (*wait != Wait::Notification || self.status() == Some(BLOCKED)).then_some(object)
    }

    /// The monitors that it owns. Its frames still list one that it has given up in `wait`.
    pub fn held_monitors(&self) -> impl Iterator<Item = &Object> {
        let released = self
            .locks
            .awaited
            .as_ref()
            .filter(|(wait, _)| *wait != Wait::Park)
            .map(|(_, object)| object);
        self.locks
            .locked
            .iter()
            .map(|(_, object)| object)
            .filter(move |&object| Some(object) != released)
    }

    /// The object of each of its lock lines.
    pub fn lock_objects(&self) -> impl Iterator<Item = &Object> {
        let awaited = self.locks.awaited.iter().map(|(_, object)| object);
        awaited.chain(self.locks.locked.iter().map(|(_, object)| object))
    }

    /// About how many bytes it takes in a dump.
    pub fn text_size(&self) -> usize {
        let frames: usize = self.trace.frames.iter().map(|frame| frame.len()).sum();
        self.name().len()
            + frames
            + self
                .lock_objects()
                .map(|object| object.class.len())
                .sum::<usize>()
    }
}
