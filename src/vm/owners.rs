//! Who owns the locks that threads wait for.

use foldhash::{HashMap, HashSet};

use super::Vm;
use super::objects::Objects;
use super::threads::{JavaThread, Object, Wait};

/// The ways in which a monitor may name this thread as its owner.
#[derive(Default)]
pub struct OwnerMarks {
    pub stack: std::ops::Range<u64>,
    pub id: Option<u64>,
    pub lock_stack: Vec<u64>,
}

/// Tells each thread of the locks that it owns and others wait for, where its frames have not shown them.
pub fn find(vm: &Vm, objects: &Objects, threads: &mut [JavaThread]) {
    let by_object: HashMap<_, _> =
        threads.iter().enumerate().map(|(index, thread)| (thread.person.object, index)).collect();
    let is_held =
        |thread: &JavaThread, object: &Object| thread.awaited.as_ref().is_none_or(|(_, awaited)| awaited != object);
    let held = threads.iter().flat_map(|thread| thread.locked.iter().filter(|(_, object)| is_held(thread, object)));
    let mut settled: HashSet<_> = held.map(|(_, object)| object.address).collect();
    for waiter in 0..threads.len() {
        let Some((wait, object)) = threads[waiter]
            .awaited
            .clone()
            .filter(|(wait, object)| *wait != Wait::Notification && settled.insert(object.address))
        else {
            continue;
        };
        if wait == Wait::Park {
            let owner = objects.reference(object.address, "exclusiveOwnerThread").ok().filter(|&owner| owner != 0);
            owner
                .and_then(|owner| by_object.get(&owner))
                .into_iter()
                .for_each(|&owner| threads[owner].synchronizers.push(object.clone()));
        } else if let Some(owner) =
            monitor_owner(vm, objects, threads, threads[waiter].monitor, &object).filter(|&owner| owner != waiter)
        {
            threads[owner].locked.insert(0, (0, object));
        }
    }
}

/// For a monitor that was entered through JNI, or by a frame that is running.
fn monitor_owner(vm: &Vm, objects: &Objects, threads: &[JavaThread], monitor: u64, object: &Object) -> Option<usize> {
    let field = |name| vm.memory.get_fresh(monitor, vm.tables.optional(name)?).ok();
    let (owner, on_stack) = (
        field("ObjectMonitor::_owner").filter(|&owner| owner != 0)?,
        field("ObjectMonitor::_stack_locker").unwrap_or(0),
    );
    threads.iter().position(|thread| {
        let marks = &thread.owner_marks;
        owner == marks.id.unwrap_or(thread.address)
            || [owner, on_stack].iter().any(|address| marks.stack.contains(address))
            || marks.lock_stack.iter().any(|&reference| objects.locked(reference) == Ok(object.address))
    })
}
