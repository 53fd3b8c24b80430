//! What a dump cannot show, so that a report without findings does not mislead.

use super::graph::Graph;
use crate::snapshot::{LockRelation, Snapshot, ThreadKind};

pub fn of(snapshot: &Snapshot, graph: &Graph) -> Vec<String> {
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
    } else if snapshot.during_gc {
        gaps.push("locks, and the names of some threads: the core was taken during a GC");
    } else if !coverage.monitors {
        gaps.push("locks: this kind of dump does not show them");
    }
    if coverage.monitors && !coverage.lock_owners && has_unowned_park(snapshot, graph) {
        gaps.push("java.util.concurrent locks: their owners are only in a dump taken with -l");
    }
    if coverage.monitors && !coverage.class_initialisation {
        gaps.push(
            "class initialisation: only an ordinary dump of JDK 17 or later shows who waits for it",
        );
    }
    if snapshot.has_only_some_virtual_threads() {
        gaps.push("virtual threads: the JVM does not track them all, or its collections left no time to read them");
    } else if !coverage.virtual_threads && version.is_some_and(|version| version >= 21) {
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

fn has_unowned_park(snapshot: &Snapshot, graph: &Graph) -> bool {
    let waits = graph.unowned_waits(snapshot);
    waits
        .iter()
        .any(|(_, lock)| lock.relation == LockRelation::ParksOn)
}
