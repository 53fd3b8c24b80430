//! Who owns the locks that threads wait for, where no frame shows it.

use foldhash::{HashMap, HashSet};

use super::Vm;
use super::objects::Object;
use super::threads::{JavaThread, Wait};

/// The ways in which a monitor may name this thread as its owner.
#[derive(Default)]
pub struct OwnerMarks {
    pub stack: std::ops::Range<u64>,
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
        let field = |name| {
            vm.tables
                .optional(name)
                .and_then(|field| vm.memory.get_fresh(monitor, field).ok())
        };
        Self {
            owner: field("ObjectMonitor::_owner").unwrap_or(0),
            stack_locker: field("ObjectMonitor::_stack_locker").unwrap_or(0),
        }
    }

    fn is(&self, thread: &JavaThread, object: &Object) -> bool {
        let marks = &thread.owner_marks;
        self.owner != 0
            && (self.owner == marks.id.unwrap_or(thread.address)
                || marks.stack.contains(&self.owner)
                || marks.stack.contains(&self.stack_locker)
                || thread.locks.lock_stack.contains(&object.address))
    }
}

/// A `java.util.concurrent` lock, or a monitor that was entered through JNI or by a frame that is running.
pub struct HiddenLock {
    /// The index of the thread that has it.
    pub owner: usize,
    pub object: Object,
    is_monitor: bool,
}

pub fn hidden_locks(threads: &[JavaThread]) -> Vec<HiddenLock> {
    let ids = threads
        .iter()
        .enumerate()
        .filter_map(|(index, thread)| Some((thread.object.as_ref()?.id, index)));
    let by_id: HashMap<_, _> = ids.collect();
    // An object's monitor and its synchronizer are two locks.
    let held = threads.iter().flat_map(JavaThread::held_monitors);
    let mut settled: HashSet<_> = held.map(|object| (object.address, true)).collect();
    let mut locks = Vec::new();
    for (index, waiter) in threads.iter().enumerate() {
        let Some((wait, object)) = &waiter.locks.awaited else {
            continue;
        };
        let is_monitor = *wait != Wait::Park;
        let owner = match wait {
            Wait::Park => waiter
                .blocker_owner()
                .and_then(|id| by_id.get(&id).copied()),
            Wait::Enter if settled.insert((object.address, true)) => threads
                .iter()
                .position(|thread| waiter.monitor_owner.is(thread, object)),
            _ => None,
        };
        let Some(owner) = owner else { continue };
        // An owner that waits for the same lock was read at another moment, unless the lock is not reentrant.
        let is_waiting_too =
            threads[owner]
                .locks
                .awaited
                .as_ref()
                .is_some_and(|(its_wait, its_object)| {
                    its_object == object && (*its_wait != Wait::Park) == is_monitor
                });
        if is_waiting_too && (is_monitor || owner != index) {
            continue;
        }
        if is_monitor || settled.insert((object.address, false)) {
            locks.push(HiddenLock {
                owner,
                object: object.clone(),
                is_monitor,
            });
        }
    }
    locks
}

/// Gives each thread the lines for its hidden locks.
pub fn show(threads: &mut [JavaThread], locks: Vec<HiddenLock>) {
    for HiddenLock {
        owner,
        object,
        is_monitor,
    } in locks
    {
        if is_monitor {
            threads[owner].locks.locked.insert(0, (0, object));
        } else {
            threads[owner].synchronizers.push(object);
        }
    }
}
