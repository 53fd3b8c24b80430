//! Telling from `/proc` alone whether a JVM is at a safepoint, and whether it is getting anywhere.

use std::cell::LazyCell;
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
    /// It sleeps, and the kernel does not tell where: to a reader without the right, or while the
    /// thread is still on a run queue.
    Untold,
}

/// Watches the VM thread and the GC workers. Old JDK 8 builds do not name their threads, and always
/// give `None`.
pub fn observe(target: &TargetFs) -> Result<Safepoint> {
    let Some(vm_thread) = target.process.task_named(VM_THREAD) else {
        return Ok(Safepoint::None);
    };
    let before = Progress::of(target, vm_thread)?;
    let workers = LazyCell::new(|| gc_workers(target.process));
    let mut seen = Vec::new();
    for _ in 0..LOOKS {
        let mut now = activity(target, vm_thread)?;
        if now == Activity::Idle {
            now = activity_of_workers(target, &workers);
        }
        if now == Activity::Idle && !is_collecting(target) {
            return Ok(Safepoint::None);
        }
        seen.push(now);
        std::thread::sleep(BETWEEN_LOOKS);
    }
    let after = Progress::of(target, vm_thread)?;
    if seen.iter().all(|&now| now == Activity::Untold) && !is_collecting(target) {
        // The VM thread wakes every millisecond while it waits for threads to stop.
        let is_napping = after.context_switches - before.context_switches > 4 * LOOKS as u64;
        return Ok(if is_napping {
            Safepoint::Stuck
        } else {
            Safepoint::None
        });
    }
    Ok(if is_stuck(&seen, &before, &after) {
        Safepoint::Stuck
    } else {
        Safepoint::Working
    })
}

/// Whether a safepoint never ends, and is stuck in most of a few looks. On a busy machine one look
/// may err either way: the threads of a collection may wait for a core, and the ticks of a VM thread
/// that only yields may count as work.
pub fn stays_stuck(looks: impl IntoIterator<Item = Safepoint>) -> bool {
    const MAJORITY: usize = 3;
    let (mut stuck, mut working) = (0, 0);
    for look in looks {
        match look {
            Safepoint::None => return false,
            Safepoint::Working => working += 1,
            Safepoint::Stuck => stuck += 1,
        }
        if stuck.max(working) == MAJORITY {
            break;
        }
    }
    stuck == MAJORITY
}

/// The share of its CPU time that a JVM has spent at safepoints, mostly on collections.
pub fn share_of_cpu(process: &Process) -> Option<f64> {
    let mut spent = process.task_cpu_time(process.task_named(VM_THREAD)?).ok()?;
    for worker in gc_workers(process) {
        spent += process.task_cpu_time(worker).ok()?;
    }
    let total = process.cpu_time().ok()?;
    (!total.is_zero()).then(|| spent.div_duration_f64(total))
}

fn is_stuck(seen: &[Activity], before: &Progress, after: &Progress) -> bool {
    if seen.contains(&Activity::Napping) {
        return true;
    }
    let has_written = after.written != before.written;
    if seen.contains(&Activity::Running) {
        // JDK 8 yields in a loop while it waits for threads to stop, which costs only system time.
        let system_ticks = after.system_ticks - before.system_ticks;
        let user_ticks = after.user_ticks - before.user_ticks;
        // On a busy machine it gives its core away before a tick can count.
        let has_yielded = system_ticks > 0 || after.context_switches - before.context_switches > 2;
        return has_yielded && user_ticks <= system_ticks && !has_written;
    }
    if seen.contains(&Activity::Blocked) {
        return !has_written;
    }
    // All threads of a collection wait, for the lock of a log perhaps. A concurrent collection
    // would use CPU.
    after.process_time == before.process_time
}

/// What the VM thread and its process have done so far.
struct Progress {
    user_ticks: u64,
    system_ticks: u64,
    context_switches: u64,
    /// The line of the thread's `io` that counts the bytes that it has written.
    written: Option<String>,
    process_time: Duration,
}

impl Progress {
    fn of(target: &TargetFs, vm_thread: u32) -> Result<Self> {
        let stat = target.process.task_stat(vm_thread)?;
        let io = target.task_entry(vm_thread, "io");
        Ok(Self {
            user_ticks: stat.utime,
            system_ticks: stat.stime,
            context_switches: target.process.task_status(vm_thread)?.context_switches,
            written: io
                .lines()
                .find(|line| line.starts_with("wchar"))
                .map(str::to_owned),
            process_time: target.process.cpu_time()?,
        })
    }
}

fn activity_of_workers(target: &TargetFs, workers: &[u32]) -> Activity {
    for &tid in workers {
        if let Ok(found @ (Activity::Running | Activity::Blocked)) = activity(target, tid) {
            return found;
        }
    }
    Activity::Idle
}

fn activity(target: &TargetFs, tid: u32) -> Result<Activity> {
    let state = target.process.task_stat(tid)?.state;
    let waits_in = target.task_entry(tid, "wchan");
    Ok(if waits_in.contains("nanosleep") {
        Activity::Napping
    } else if waits_in.contains("futex") {
        Activity::Idle
    } else if state == 'R' {
        Activity::Running
    } else if waits_in.len() > 1 {
        Activity::Blocked
    } else {
        Activity::Untold
    })
}

fn gc_workers(process: &Process) -> Vec<u32> {
    let is_worker = |&tid: &u32| {
        let name = process.task_name(tid).unwrap_or_default();
        GC_WORKERS.iter().any(|start| name.starts_with(start))
    };
    process.task_ids().filter(is_worker).collect()
}

fn is_collecting(target: &TargetFs) -> bool {
    let Some(counters) = super::counters_of(target) else {
        return false;
    };
    counters
        .text("sun.gc.cause")
        .is_some_and(|cause| cause != "No GC")
}

#[cfg(test)]
mod tests {
    use super::Safepoint::{None, Stuck, Working};
    use super::stays_stuck;

    #[test]
    fn one_odd_look_decides_nothing() {
        assert!(stays_stuck([Working, Stuck, Stuck, Stuck]));
        assert!(stays_stuck([Stuck, Working, Stuck, Working, Stuck]));
        assert!(!stays_stuck([
            Stuck, Working, Working, Working, Stuck, Stuck
        ]));
        assert!(!stays_stuck([Stuck, Stuck, None, Stuck]));
    }
}
