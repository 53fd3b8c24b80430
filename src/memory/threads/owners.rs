//! Who owns the locks that threads wait for, where no frame shows it.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::locks::Wait;
use super::thread::JavaThread;
use crate::memory::heap::Object;
use crate::memory::vm::Vm;

/// What a monitor may hold, besides the address of a `JavaThread`, to name that thread its owner.
#[derive(Default)]
pub struct OwnerMarks {
    /// A monitor that was inflated from a stack lock has an address in this range.
    pub stack: Range<u64>,
    /// From JDK 24 on a monitor has this id in place of the address.
    pub id: Option<u64>,
}

/// What an `ObjectMonitor` says about its owner.
#[derive(Default)]
pub struct MonitorOwner {
    owner: u64,
    stack_locker: u64,
}

impl MonitorOwner {
    pub fn read(vm: &Vm, monitor: u64) -> Self {
        if monitor == 0 {
            return Self::default();
        }
        let get = |name| vm.memory.get_fresh(monitor, vm.tables.optional(name)?).ok();
        Self {
            owner: get("ObjectMonitor::_owner").unwrap_or(0),
            stack_locker: get("ObjectMonitor::_stack_locker").unwrap_or(0),
        }
    }

    /// Whether `thread` owns this monitor, which is that of `object`.
    fn is(&self, thread: &JavaThread, object: &Object) -> bool {
        let marks = &thread.owner_marks;
        self.owner == marks.id.unwrap_or(thread.address)
            || marks.stack.contains(&self.owner)
            || marks.stack.contains(&self.stack_locker)
            || thread.locks.lock_stack.contains(&object.address)
    }
}

/// A lock that a thread waits for and no frame shows.
pub struct HiddenLock {
    /// The index of the thread that owns it.
    pub owner: usize,
    pub object: Object,
    kind: LockKind,
}

/// One object can be two locks, one of each kind.
enum LockKind {
    /// A monitor is hidden if it was entered through JNI, or by a frame that is running.
    Monitor,
    Synchronizer,
}

pub fn hidden_locks(threads: &[JavaThread]) -> Vec<HiddenLock> {
    let mut index_by_id = HashMap::default();
    let mut seen_monitors = HashSet::default();
    for (index, thread) in threads.iter().enumerate() {
        if let Some(object) = &thread.object {
            index_by_id.insert(object.id, index);
        }
        seen_monitors.extend(thread.held_monitors().map(|object| object.address));
    }
    let mut seen_synchronizers = HashSet::default();
    let mut locks = Vec::new();
    for (index, waiter) in threads.iter().enumerate() {
        let (owner, object, kind) = match &waiter.locks.awaited {
            Some((Wait::Enter, object)) => {
                if !seen_monitors.insert(object.address) {
                    continue;
                }
                let Some(owner) = monitor_owner(threads, waiter, object) else {
                    continue;
                };
                (owner, object, LockKind::Monitor)
            }
            Some((Wait::Park, object)) => {
                let Some(&owner) = waiter.blocker_owner().and_then(|id| index_by_id.get(&id))
                else {
                    continue;
                };
                // An owner that waits for the same lock was read at another moment. But a thread
                // can wait for a lock of its own, if that lock is not reentrant.
                if owner != index && threads[owner].locks.awaited == waiter.locks.awaited {
                    continue;
                }
                if !seen_synchronizers.insert(object.address) {
                    continue;
                }
                (owner, object, LockKind::Synchronizer)
            }
            _ => continue,
        };
        let object = object.clone();
        locks.push(HiddenLock {
            owner,
            object,
            kind,
        });
    }
    locks
}

fn monitor_owner(threads: &[JavaThread], waiter: &JavaThread, object: &Object) -> Option<usize> {
    if waiter.monitor_owner.owner == 0 {
        return None;
    }
    let is_owner = |thread| waiter.monitor_owner.is(thread, object);
    let owner = threads.iter().position(is_owner)?;
    // An owner that waits for the same monitor was read at another moment.
    if threads[owner].locks.awaited_monitor() == Some(object) {
        return None;
    }
    Some(owner)
}

/// Gives each thread the lines for the hidden locks that it owns.
pub fn add_hidden_locks(threads: &mut [JavaThread]) {
    for lock in hidden_locks(threads) {
        let owner = &mut threads[lock.owner];
        match lock.kind {
            LockKind::Monitor => owner.locks.locked.insert(0, (0, lock.object)),
            LockKind::Synchronizer => owner.synchronizers.push(lock.object),
        }
    }
}
