//! How many tasks wait in the executor of a worker, which no thread dump shows.

use foldhash::HashSet;

use super::list;
use super::object::ThreadObjects;
use crate::memory::fault::{Failure, Fault};
use crate::memory::heap::{Collections, Objects};
use crate::memory::vm::Vm;
use crate::snapshot::Executor;

/// The executors of the threads with these ids. One that is of an unknown kind, or that a
/// collection moves meanwhile, is left out.
pub fn executors(vm: &Vm, workers: &[u64]) -> Result<Vec<Executor>, Failure> {
    let objects = Objects::new(vm)?;
    let thread_objects = ThreadObjects::new(vm, &objects)?;
    let mut collections = Collections::new(vm)?;
    let wanted: HashSet<_> = workers.iter().copied().collect();
    let read = |thread| {
        let object = thread_objects.address(thread)?;
        let worker = objects.number(object, "tid", 8)?;
        if !wanted.contains(&worker) {
            return Ok(None);
        }
        executor(&objects, object, worker)
    };
    let mut found = Vec::new();
    for batch in list::java_threads(vm)?.chunks(super::BATCH) {
        vm.memory.ensure_in_time()?;
        collections.begin_period();
        let read_batch = batch
            .iter()
            .filter_map(|&thread| read(thread).ok().flatten());
        let executors: Vec<_> = read_batch.collect();
        if collections.end_period().is_calm {
            found.extend(executors);
        }
    }
    Ok(found)
}

/// The pools of the JDK, Tomcat and Jetty each give a thread an inner class of theirs to run.
fn executor(objects: &Objects, thread: u64, worker: u64) -> Result<Option<Executor>, Fault> {
    let either = |object, first, second| {
        objects
            .reference(object, first)
            .or_else(|_| objects.reference(object, second))
    };
    let holder = objects.reference(thread, "holder").unwrap_or(thread);
    let mut task = either(holder, "task", "target")?;
    for wrapper in ["wrappedRunnable", "runnable"] {
        task = objects.reference(task, wrapper).unwrap_or(task);
    }
    let pool = objects.reference(task, "this$0")?;
    let queue = either(pool, "workQueue", "_jobs")?;
    let max_workers = objects.number(pool, "maximumPoolSize", 4);
    let max_workers = max_workers.or_else(|_| objects.number(pool, "_maxThreads", 4))?;

    let queued = if objects.has_field(queue, "takeLock") || objects.has_field(queue, "_tailLock") {
        Some(objects.number(either(queue, "count", "_size")?, "value", 4)?)
    } else if objects.has_field(queue, "takeIndex") {
        Some(objects.number(queue, "count", 4)?)
    } else if objects.has_field(queue, "transferer") {
        // A `SynchronousQueue` holds nothing, and its executor refuses what it cannot run.
        None
    } else {
        return Ok(None);
    };
    Ok(Some(Executor {
        worker,
        max_workers,
        queued,
    }))
}
