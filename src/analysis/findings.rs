//! The conclusions in words, for the text and the page alike.

use serde::Serialize;

use super::graph::{Blocker, Deadlock, Graph};
use super::groups::{self, Pool};
use super::{Analysis, count};
use crate::snapshot::{Frame, LockRelation, Snapshot, Thread, ThreadKind};

/// Of a longer cycle, only this many waits are spelled out.
const WAITS_SHOWN: usize = 6;

/// Something that is wrong.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// What sort of thing.
    pub kind: FindingKind,
    /// It, in one line.
    pub title: String,
    /// The evidence, a line each.
    pub details: Vec<String>,
}

/// The sorts of [`Finding`], worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    /// Threads wait for each other.
    Deadlock,
    /// A thread holds up others.
    Blocker,
    /// Threads wait for a lock whose owner the dump does not show.
    Contention,
    /// Threads make no progress.
    Stuck,
    /// A pool grows.
    Growth,
}

impl FindingKind {
    /// A word for it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Deadlock => "Deadlock",
            Self::Blocker => "Blocker",
            Self::Contention => "Contention",
            Self::Stuck => "Stuck",
            Self::Growth => "Growth",
        }
    }
}

pub fn of(analysis: &Analysis, graph: &Graph) -> Vec<Finding> {
    let threads = &analysis.last.threads;
    let mut findings: Vec<_> = analysis
        .deadlocks
        .iter()
        .map(|found| deadlock(found, analysis.dumps))
        .collect();

    let mut waiters = vec![Vec::new(); threads.len()];
    threads
        .iter()
        .zip(&analysis.blocked_by)
        .for_each(|(thread, owner)| owner.iter().for_each(|&owner| waiters[owner].push(thread)));
    // A blocker that itself waits for another is part of that one's story.
    let roots = analysis
        .blockers
        .iter()
        .filter(|blocker| graph.owner(blocker.index).is_none());
    let mut queues: Vec<_> = roots
        .map(|root| {
            (
                root.blocks,
                blocker(root, &threads[root.index], &waiters[root.index]),
            )
        })
        .collect();
    queues.extend(contention(&analysis.last, graph));
    queues.sort_by_key(|(length, _)| std::cmp::Reverse(*length));
    findings.extend(queues.into_iter().map(|(_, finding)| finding));

    findings.extend(stuck(analysis, graph));
    findings.extend(analysis.growing_pools.iter().map(|pool| Finding {
        kind: FindingKind::Growth,
        title: format!(
            "{} grew from {} to {}",
            Pool {
                name: pool.pool.clone(),
                count: 1
            },
            pool.from,
            count(pool.to, "thread")
        ),
        details: Vec::new(),
    }));
    findings
}

fn deadlock(deadlock: &Deadlock, dumps: usize) -> Finding {
    let mut title = match &deadlock.threads[..] {
        [only] => format!("\"{only}\" waits for a lock that it holds itself"),
        [first, second] => format!("\"{first}\" and \"{second}\" wait for each other"),
        all => format!(
            "{} wait for each other in a circle",
            count(all.len(), "thread")
        ),
    };
    if deadlock.blocks > 0 {
        title += &format!(
            ", with {} stuck behind",
            count(deadlock.blocks, "more thread")
        );
    }
    if deadlock.dump < dumps {
        title += &format!(" (in dump {} of {dumps})", deadlock.dump);
    }
    let mut details = Vec::new();
    for wait in deadlock.waits.iter().take(WAITS_SHOWN) {
        details.push(format!(
            "\"{}\" wants {}, held by \"{}\"",
            wait.thread, wait.lock, wait.owner
        ));
        details.extend(wait.frame.iter().map(|frame| format!("    at {frame}")));
    }
    details.extend(
        (deadlock.waits.len() > WAITS_SHOWN)
            .then(|| format!("and {} more", deadlock.waits.len() - WAITS_SHOWN)),
    );
    Finding {
        kind: FindingKind::Deadlock,
        title,
        details,
    }
}

fn blocker(blocker: &Blocker, thread: &Thread, waiters: &[&Thread]) -> Finding {
    let place = blocker
        .frame
        .as_ref()
        .map(|frame| format!(", in {frame},"))
        .unwrap_or_default();
    let mut title = format!(
        "\"{}\"{place} blocks {}",
        blocker.thread,
        count(blocker.blocks, "thread")
    );
    if blocker.directly < blocker.blocks {
        title += &format!(" ({} directly)", blocker.directly);
    }
    let since = blocker
        .locked_in
        .as_ref()
        .map(|frame| format!(" since {frame}"))
        .unwrap_or_default();
    let mut details = vec![format!("it holds {}{since}", blocker.lock)];
    details.extend(
        thread
            .state
            .zip(thread.frames.first())
            .map(|(state, top)| format!("it is {state} at {top}")),
    );
    details.push(format!(
        "waiting: {}",
        Pool::list(&groups::pools(waiters.iter().copied()))
    ));
    Finding {
        kind: FindingKind::Blocker,
        title,
        details,
    }
}

fn contention(snapshot: &Snapshot, graph: &Graph) -> Vec<(usize, Finding)> {
    let waits = snapshot
        .threads
        .iter()
        .enumerate()
        .filter_map(|(index, thread)| Some((thread, graph.unowned_wait(index, thread)?)));
    let finding = |queue: Vec<(&Thread, &crate::snapshot::Lock)>| {
        let (first, lock) = queue[0];
        let why = match lock.relation {
            // One thread at a monitor without an owner is just about to enter it.
            LockRelation::Enters if queue.len() == 1 => return None,
            LockRelation::Enters => "it was changing hands, or its owner is not in the dump",
            LockRelation::AwaitsClass => {
                "the thread that initialises it may itself be waiting for a superclass"
            }
            _ if !snapshot.coverage.lock_owners || first.kind == ThreadKind::Virtual => {
                "this dump does not list the owners of such locks"
            }
            _ if lock.class.contains("ReadWrite") || lock.class.contains("Stamped") => {
                "readers are not recorded; a reader that asks for the write lock waits for ever"
            }
            _ => "it was changing hands, or its owner is a virtual thread or has ended",
        };
        let mut details: Vec<_> = first
            .own_frame()
            .iter()
            .map(|frame| format!("at {frame}"))
            .collect();
        details.push(format!("the owner is unknown: {why}"));
        details.push(format!(
            "waiting: {}",
            Pool::list(&groups::pools(queue.iter().map(|(thread, _)| *thread)))
        ));
        Some((
            queue.len(),
            Finding {
                kind: FindingKind::Contention,
                title: format!("{} waiting for {lock}", count(queue.len(), "thread")),
                details,
            },
        ))
    };
    groups::bucket(waits, |(_, lock)| &lock.id)
        .into_iter()
        .filter_map(finding)
        .collect()
}

/// Threads that wait for a known owner have been explained already.
fn stuck(analysis: &Analysis, graph: &Graph) -> Vec<Finding> {
    let threads = &analysis.last.threads;
    let unexplained = analysis
        .stuck
        .iter()
        .filter(|stuck| graph.owner(stuck.index).is_none());
    let mut alike = groups::bucket(unexplained, |stuck| {
        (stuck.state, &threads[stuck.index].frames)
    });
    alike.sort_by_key(|alike| std::cmp::Reverse(alike.len()));
    let finding = |alike: &Vec<&super::StuckThread>| {
        let (first, dumps) = (
            &threads[alike[0].index],
            alike.iter().map(|stuck| stuck.dumps).min().unwrap_or(0),
        );
        let names = Pool::list(&groups::pools(
            alike.iter().map(|stuck| &threads[stuck.index]),
        ));
        let details = outline(&first.frames)
            .iter()
            .map(|frame| format!("at {frame}"))
            .collect();
        let state = first
            .state
            .map(|state| format!(" {state}"))
            .unwrap_or_default();
        Finding {
            kind: FindingKind::Stuck,
            title: format!("{names} stayed{state} at the same place through {dumps} dumps"),
            details,
        }
    };
    alike.iter().map(finding).collect()
}

/// A stack in two frames at most: the innermost, and the innermost that is the application's.
pub(crate) fn outline(frames: &[Frame]) -> Vec<&Frame> {
    let waiting = [
        "Unsafe.",
        "LockSupport.",
        "AbstractQueued",
        "VirtualThread",
        "Object.wait",
        "ForkJoinPool.managedBlock",
        "ForkJoinPool.unmanagedBlock",
    ];
    let own = frames.iter().position(|frame| !frame.is_jdk());
    // In a stack that is all JDK, the frame beneath the machinery of waiting says most.
    let telling = own.or_else(|| {
        frames
            .iter()
            .position(|frame| !waiting.iter().any(|part| frame.method().contains(part)))
    });
    frames
        .first()
        .into_iter()
        .chain(
            telling
                .filter(|&index| index > 0)
                .map(|index| &frames[index]),
        )
        .collect()
}

pub fn unchecked(snapshot: &Snapshot, graph: &Graph) -> Vec<String> {
    let (coverage, version) = (snapshot.coverage, snapshot.java_version());
    let any = |test: &dyn Fn(&Thread) -> bool| snapshot.threads.iter().any(test);
    let has_virtual = any(&|thread| thread.kind == ThreadKind::Virtual);
    let mut unowned = snapshot
        .threads
        .iter()
        .enumerate()
        .filter_map(|(index, thread)| graph.unowned_wait(index, thread));
    let gaps = [
        (
            !coverage.monitors,
            "locks: this kind of dump does not show them",
        ),
        (
            coverage.monitors
                && !coverage.lock_owners
                && unowned.any(|lock| lock.relation == LockRelation::ParksOn),
            "java.util.concurrent locks: their owners are only in a dump taken with -l",
        ),
        (
            coverage.monitors && !coverage.class_initialisation,
            "class initialisation: only an ordinary dump of JDK 17 or later shows who waits for it",
        ),
        (
            version.is_some_and(|version| version >= 21) && !coverage.virtual_threads,
            "virtual threads: this kind of dump leaves them out",
        ),
        (
            has_virtual && coverage.monitors && version.is_some_and(|version| version < 25),
            "the locks of virtual threads: a JVM before 25 does not show them",
        ),
        (
            has_virtual && version == Some(25),
            "java.util.concurrent locks held by virtual threads: the JVM does not name their owners",
        ),
        (
            any(&|thread| thread.truncated.is_some()),
            "locks in the frames that some stacks lack",
        ),
    ];
    gaps.iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, gap)| (*gap).to_owned())
        .collect()
}
