//! Telling from `/proc` alone whether a JVM is at a safepoint, and whether it is getting anywhere.

use std::time::Duration;

use super::VM_THREAD;
use crate::error::Result;
use crate::process::{Process, TargetFs};

const LOOKS: usize = 10;
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);
/// The threads to which the VM thread hands the work of a collection.
const GC_WORKERS: [&str; 3] = ["GC Thread#", "ParGC Thread#", "GC task thread"];

/// What a JVM has done for a tenth of a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safepoint {
    /// At some moment no safepoint was under way.
    None,
    /// It was at work on one throughout, as in a long collection.
    Working,
    /// It waited for a thread to reach one, or stood still inside one.
    Stuck,
}

/// What a thread is doing at one moment.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Activity {
    Running,
    /// It waits on a futex, as an idle thread does.
    Idle,
    /// It sleeps for a set time, as the VM thread does only while it waits for threads to stop.
    Napping,
    /// It waits for the kernel: for a pipe that is full, or a disk.
    Blocked,
}

/// Watches the VM thread and the GC workers. Old JDK 8 builds do not name their threads, and always give `None`.
pub fn observe(target: &TargetFs) -> Result<Safepoint> {
    let process = target.process;
    let Some(vm_thread) = process.task_named(VM_THREAD) else {
        return Ok(Safepoint::None);
    };
    let mut workers = None;
    let (before, written_before, cpu_before) = (
        process.task_stat(vm_thread)?,
        written(target, vm_thread),
        process.cpu_time()?,
    );
    let mut seen = Vec::new();
    for _ in 0..LOOKS {
        let mut now = activity(target, vm_thread)?;
        if now == Activity::Idle {
            let workers = workers.get_or_insert_with(|| gc_workers(process));
            let mut activities = workers.iter().filter_map(|&tid| activity(target, tid).ok());
            now = activities
                .find(|&found| matches!(found, Activity::Running | Activity::Blocked))
                .unwrap_or(now);
        }
        if now == Activity::Idle && !is_collecting(target) {
            return Ok(Safepoint::None);
        }
        seen.push(now);
        std::thread::sleep(BETWEEN_LOOKS);
    }
    let after = process.task_stat(vm_thread)?;
    let has_written = written(target, vm_thread) != written_before;
    let is_stuck = if seen.contains(&Activity::Napping) {
        true
    } else if seen.contains(&Activity::Running) {
        // JDK 8 yields in a loop while it waits for threads to stop, which costs only system time.
        let system_time = after.stime - before.stime;
        system_time > 0 && after.utime - before.utime <= system_time && !has_written
    } else if seen.contains(&Activity::Blocked) {
        !has_written
    } else {
        // A collection whose threads all wait, for the lock of a log perhaps. A concurrent one would use CPU.
        process.cpu_time()? == cpu_before
    };
    Ok(if is_stuck {
        Safepoint::Stuck
    } else {
        Safepoint::Working
    })
}

fn activity(target: &TargetFs, tid: u32) -> Result<Activity> {
    let state = target.process.task_stat(tid)?.state;
    let place = target.task_entry(tid, "wchan");
    Ok(match &*place {
        _ if place.contains("nanosleep") => Activity::Napping,
        _ if place.contains("futex") => Activity::Idle,
        _ if state == 'R' => Activity::Running,
        // The kernel names no place for a thread that has just woken, nor to a reader without the right.
        "0" | ""
            if target.process.task_stat(tid)?.state == 'R'
                || target.task_entry(tid, "wchan").len() > 1 =>
        {
            Activity::Running
        }
        "0" | "" => Activity::Idle,
        _ => Activity::Blocked,
    })
}

/// The line of a thread's `io` that counts what it has written.
fn written(target: &TargetFs, tid: u32) -> Option<String> {
    target
        .task_entry(tid, "io")
        .lines()
        .find(|line| line.starts_with("wchar"))
        .map(str::to_owned)
}

fn gc_workers(process: &Process) -> Vec<u32> {
    let is_worker = |name: String| GC_WORKERS.iter().any(|start| name.starts_with(start));
    process
        .task_ids()
        .filter(|&tid| process.task_name(tid).is_some_and(is_worker))
        .collect()
}

fn is_collecting(target: &TargetFs) -> bool {
    super::counters_of(target).is_some_and(|counters| {
        counters
            .text("sun.gc.cause")
            .is_some_and(|cause| cause != "No GC")
    })
}
