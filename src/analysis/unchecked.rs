//! What a dump cannot show, so that a report without findings does not mislead.

use super::observations::{Observations, Observed};
use super::rules::likely::initialiser;
use super::rules::pinned::is_carrier;
use crate::snapshot::{Lock, LockRelation, Snapshot, ThreadKind};

/// The JDK starts platform threads with such names to wake virtual threads.
const VIRTUAL_THREAD_HELPER: &str = "VirtualThread-";

/// Only what bears on this JVM is listed.
pub fn of(seen: &Observations) -> Vec<String> {
    let snapshot = seen.snapshot;
    let Snapshot {
        threads, coverage, ..
    } = snapshot;
    let version = snapshot.java_version();
    let has_virtual = threads
        .iter()
        .any(|thread| thread.kind == ThreadKind::Virtual);

    let mut gaps = Vec::new();
    let unread = snapshot
        .unread_locks
        .as_ref()
        .map(|reason| format!("locks: {reason}"));
    if let Some(unread) = &unread {
        gaps.push(unread.as_str());
    } else if snapshot.is_crash_report {
        gaps.push("locks and the other threads: a crash report has one stack only");
    } else if snapshot.during_gc {
        gaps.push("locks, and the names of some threads: the core was taken during a GC");
    } else if !coverage.monitors {
        gaps.push("locks: this kind of dump does not show them");
    }
    if coverage.monitors && !coverage.lock_owners && has_unowned_park(seen) {
        gaps.push("java.util.concurrent locks: their owners are only in a dump taken with -l");
    }
    let initialises =
        |thread: &Observed| initialiser(thread).is_some() && !thread.thread.waits_in_vm;
    if coverage.monitors && !coverage.class_initialisation && seen.threads.iter().any(initialises) {
        gaps.push(
            "class initialisation: only an ordinary dump of JDK 17 or later shows who waits for it",
        );
    }
    if snapshot.has_only_some_virtual_threads() {
        gaps.push("virtual threads: the JVM does not track them all, or its collections left no time to read them");
    } else if !coverage.virtual_threads && seen.threads.iter().any(serves_virtual_threads) {
        gaps.push("virtual threads: this kind of dump leaves them out");
    }
    let lacks_virtual_locks = has_virtual && !coverage.virtual_lock_owners;
    if lacks_virtual_locks && coverage.monitors && version.is_some_and(|version| version < 25) {
        gaps.push("the locks of virtual threads: a JVM before 25 does not show them");
    }
    if lacks_virtual_locks && version == Some(25) {
        gaps.push(
            "java.util.concurrent locks held by virtual threads: the JVM does not name their owners",
        );
    }
    if threads.iter().any(|thread| thread.truncated.is_some()) {
        gaps.push("locks in the frames that some stacks lack");
    }
    gaps.into_iter().map(String::from).collect()
}

fn has_unowned_park(seen: &Observations) -> bool {
    let is_park = |lock: &Lock| lock.relation == LockRelation::ParksOn && lock.is_contended();
    seen.threads.iter().any(|thread| {
        thread.thread.locks.first().is_some_and(is_park)
            && !thread.activity().is_idle()
            && seen.graph.owner(thread.index).is_none()
    })
}

fn serves_virtual_threads(seen: &Observed) -> bool {
    seen.thread.name.starts_with(VIRTUAL_THREAD_HELPER) || is_carrier(seen)
}
