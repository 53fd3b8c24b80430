//! The owners of the `java.util.concurrent` locks that threads are parked on, from the heap alone.

use foldhash::HashMap;

use super::collections::{Collections, Period};
use super::objects::Objects;
use super::reader::BATCH;
use super::thread_object::ThreadObjects;
use super::{Read, Vm};
use crate::error::Result;

/// A platform thread that is parked on an `AbstractOwnableSynchronizer`, and the thread that owns it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockOwner {
    /// The Java id of the parked thread.
    pub waiter: u64,
    /// The Java id of the `exclusiveOwnerThread`.
    pub owner: u64,
    /// The synchronizer's class, with dots.
    pub class: String,
}

impl Vm<'_> {
    pub fn lock_owners(&self) -> Result<Vec<LockOwner>> {
        let objects = Objects::new(self, &self.all_flags()?)?;
        let thread_objects = ThreadObjects::new(self, &objects)?;
        let mut collections = Collections::new(self)?;
        let mut unconfirmed: HashMap<u64, (Period, Option<LockOwner>)> = HashMap::default();
        let (mut pending, mut owners) = (self.thread_list()?, Vec::new());
        loop {
            let (is_last_pass, mut again) = (collections.is_out_of_patience(), Vec::new());
            for batch in pending.chunks(BATCH) {
                self.ensure_in_time()?;
                collections.begin_reading();
                let read = |&thread| objects.read_stable(|| lock_owner(&thread_objects, thread));
                let readings: Vec<_> = batch.iter().map(read).collect();
                let period = collections.end_reading();
                for (&thread, reading) in batch.iter().zip(readings) {
                    let Ok(found) = reading else {
                        again.push(thread);
                        continue;
                    };
                    let earlier = unconfirmed.insert(thread, (period, found.clone()));
                    if period.is_calm
                        || earlier
                            .is_some_and(|(then, same)| same == found && period.is_after(then))
                    {
                        owners.extend(found);
                    } else {
                        again.push(thread);
                    }
                }
            }
            if again.is_empty() {
                return Ok(owners);
            }
            if is_last_pass {
                return Err(self.unreadable("its heap would not hold still"));
            }
            collections.await_change();
            pending = self.thread_list()?;
            again.sort_unstable();
            pending.retain(|thread| again.binary_search(thread).is_ok());
        }
    }
}

fn lock_owner(thread_objects: &ThreadObjects, thread: u64) -> Read<Option<LockOwner>> {
    let Some(object) = thread_objects.read(thread)? else {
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
