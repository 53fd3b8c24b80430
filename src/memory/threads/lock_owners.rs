//! The owners of the `java.util.concurrent` locks that threads are parked on, from the heap alone.

use foldhash::{HashMap, HashSet};

use super::object::ThreadObjects;
use super::{BATCH, list};
use crate::memory::fault::{Failure, Fault};
use crate::memory::heap::{Collections, Objects, Period};
use crate::memory::vm::Vm;

/// A platform thread that is parked on an `AbstractOwnableSynchronizer`, and the thread that owns
/// it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockOwner {
    /// The Java id of the parked thread.
    pub waiter: u64,
    /// The Java id of the `exclusiveOwnerThread`.
    pub owner: u64,
    /// The synchronizer's class, with dots.
    pub class: String,
}

/// A thread that was read during a collection is read again, until it comes out the same in
/// another.
pub fn lock_owners(vm: &Vm) -> Result<Vec<LockOwner>, Failure> {
    let objects = Objects::new(vm)?;
    let thread_objects = ThreadObjects::new(vm, &objects)?;
    let mut collections = Collections::new(vm)?;
    let mut earlier: HashMap<u64, (Period, Option<LockOwner>)> = HashMap::default();
    let mut pending = list::java_threads(vm)?;
    let mut owners = Vec::new();
    loop {
        let is_last_pass = collections.is_out_of_patience();
        let mut in_doubt = HashSet::default();
        for batch in pending.chunks(BATCH) {
            vm.memory.ensure_in_time()?;
            collections.begin_period();
            let read = |&thread| objects.read_stable(|| lock_owner(&thread_objects, thread));
            let readings: Vec<_> = batch.iter().map(read).collect();
            let period = collections.end_period();
            for (&thread, reading) in batch.iter().zip(readings) {
                let Ok(found) = reading else {
                    in_doubt.insert(thread);
                    continue;
                };
                let is_repeated = match earlier.get(&thread) {
                    Some((then, found_then)) => period.is_after(*then) && *found_then == found,
                    None => false,
                };
                if period.is_calm || is_repeated {
                    owners.extend(found);
                } else {
                    earlier.insert(thread, (period, found));
                    in_doubt.insert(thread);
                }
            }
        }
        if in_doubt.is_empty() {
            return Ok(owners);
        }
        if is_last_pass {
            return Err(Failure::RestlessHeap);
        }
        collections.await_change();
        pending = list::java_threads(vm)?;
        pending.retain(|thread| in_doubt.contains(thread));
    }
}

fn lock_owner(thread_objects: &ThreadObjects, thread: u64) -> Result<Option<LockOwner>, Fault> {
    let Some(object) = thread_objects.read(thread, None)? else {
        return Ok(None);
    };
    let (Some(blocker), None) = (object.park_blocker, object.carrying) else {
        return Ok(None);
    };
    Ok(object.blocker_owner.map(|owner| LockOwner {
        waiter: object.id,
        owner,
        class: blocker.class,
    }))
}
