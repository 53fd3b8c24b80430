//! What changes, and what does not, from one dump to the next.

use foldhash::HashMap;
use serde::Serialize;

use super::graph::Graph;
use super::groups::{pool_key, pools};
use crate::snapshot::{Frame, Lock, Snapshot, Thread, ThreadKind, ThreadState};

/// A waiting thread wakes now and then without getting anywhere. More CPU time than this means that it has worked.
const IDLE_CPU_MILLIS: f64 = 2.0;
/// Fewer new threads than this are a pool's ordinary breathing.
const LEAST_GROWTH: usize = 3;

/// Frames in which a thread waits for work to arrive.
const WAITING_FOR_WORK: &[&str] = &[
    ".getTask",
    ".awaitWork",
    "Queue.take",
    "Queue.poll",
    "Deque.take",
    "Deque.poll",
    "Queue.remove",
    ".accept",
    ".select",
    "Thread.sleep",
    "WatchService",
    "ProcessHandleImpl",
    "UNIXProcess",
    "TCPTransport.handleMessages",
];
/// Frames in which a thread waits for an answer from the network.
const WAITING_FOR_PEER: &[&str] = &[
    "SocketInputStream",
    "SocketOutputStream",
    "NioSocketImpl",
    "Socket.connect",
    "InetAddress",
];

/// A thread that has work to do, and the same stack in dump after dump.
#[derive(Clone, Debug, Serialize)]
pub struct StuckThread {
    /// Its name.
    pub thread: String,
    /// Its state.
    pub state: Option<ThreadState>,
    /// Where it is: its innermost frame outside the JDK.
    pub frame: Option<String>,
    /// In how many dumps in a row, up to the last.
    pub dumps: usize,
    /// Its place in the last dump.
    #[serde(skip)]
    pub index: usize,
}

/// A pool that has gained threads.
#[derive(Clone, Debug, Serialize)]
pub struct GrowingPool {
    /// The name of its threads, with `*` for each number that differs.
    pub pool: String,
    /// Its size in the first dump.
    pub from: usize,
    /// Its size in the last.
    pub to: usize,
}

#[derive(Debug, Default)]
pub struct Progress {
    /// For each thread of the last dump, in how many dumps in a row it has stood still.
    streaks: Vec<usize>,
    platform_pools: Pools,
    /// Most dumps leave virtual threads out, so these are compared only between dumps that have them.
    virtual_pools: Pools,
}

/// The pools of the last dump that was counted, and whether each has ever shrunk.
#[derive(Debug, Default)]
struct Pools(Option<HashMap<Vec<u8>, (GrowingPool, bool)>>);

impl Pools {
    fn count(&mut self, snapshot: &Snapshot, kind: ThreadKind) {
        let counted = snapshot
            .threads
            .iter()
            .filter(|thread| thread.kind == kind && !thread.frames.is_empty());
        let mut now = HashMap::default();
        for pool in pools(counted) {
            let key = pool_key(&pool.name);
            let (from, has_shrunk) = match self.0.as_ref().map(|earlier| earlier.get(&key)) {
                Some(Some((before, has_shrunk))) => {
                    (before.from, *has_shrunk || pool.count < before.to)
                }
                Some(None) => (0, false),
                None => (pool.count, false),
            };
            now.insert(
                key,
                (
                    GrowingPool {
                        pool: pool.name,
                        from,
                        to: pool.count,
                    },
                    has_shrunk,
                ),
            );
        }
        self.0 = Some(now);
    }
}

impl Progress {
    pub fn advance(&mut self, earlier: Option<&Snapshot>, now: &Snapshot) {
        let before = earlier
            .iter()
            .flat_map(|earlier| &earlier.threads)
            .zip(&self.streaks);
        let before: HashMap<_, _> = before
            .map(|(thread, &streak)| ((thread.id, thread.nid, &thread.name), (thread, streak)))
            .collect();
        let streak = |thread: &Thread| {
            before
                .get(&(thread.id, thread.nid, &thread.name))
                .filter(|(before, _)| stood_still(before, thread))
                .map_or(1, |(_, streak)| streak + 1)
        };
        self.streaks = now.threads.iter().map(streak).collect();

        // A dump that was cut off lacks threads that were there.
        if now.incomplete {
            return;
        }
        self.platform_pools.count(now, ThreadKind::Platform);
        if now.coverage.virtual_threads {
            self.virtual_pools.count(now, ThreadKind::Virtual);
        }
    }

    pub fn stuck(&self, last: &Snapshot, graph: &Graph) -> Vec<StuckThread> {
        let still = last
            .threads
            .iter()
            .zip(&self.streaks)
            .enumerate()
            .filter(|(_, (_, dumps))| **dumps > 1);
        still
            .filter(|&(index, (thread, _))| {
                graph.holds_up_others(index) || graph.owner(index).is_some() || has_work(thread)
            })
            .map(|(index, (thread, &dumps))| StuckThread {
                thread: thread.label(),
                state: thread.state,
                frame: thread.own_frame().map(Frame::to_string),
                dumps,
                index,
            })
            .collect()
    }

    pub fn growing_pools(&self) -> Vec<GrowingPool> {
        let all = self
            .platform_pools
            .0
            .iter()
            .chain(&self.virtual_pools.0)
            .flat_map(HashMap::values);
        let growing =
            all.filter(|(pool, has_shrunk)| !has_shrunk && pool.to >= pool.from + LEAST_GROWTH);
        let mut growing: Vec<_> = growing.map(|(pool, _)| pool.clone()).collect();
        growing.sort_by(|a, b| {
            (b.to - b.from)
                .cmp(&(a.to - a.from))
                .then_with(|| a.pool.cmp(&b.pool))
        });
        growing
    }
}

fn stood_still(before: &Thread, now: &Thread) -> bool {
    let (Some((top_before, rest_before)), Some((top, rest))) =
        (before.frames.split_first(), now.frames.split_first())
    else {
        return false;
    };
    // A loop moves between the lines of its method, and uses CPU without getting anywhere.
    let is_looping = now.state == Some(ThreadState::Runnable) && !top.is_native();
    let has_worked = before
        .cpu_millis
        .zip(now.cpu_millis)
        .is_some_and(|(before, now)| now - before > IDLE_CPU_MILLIS);
    before.state == now.state
        && rest_before == rest
        && if is_looping {
            top_before.method() == top.method()
        } else {
            top_before == top && !has_worked
        }
}

/// Whether a thread is in the middle of something, as opposed to waiting for something to do.
fn has_work(thread: &Thread) -> bool {
    // The JDK's frames on top and the first frame beneath them say what kind of wait this is.
    let call = &thread.frames[..thread
        .frames
        .iter()
        .position(|frame| !frame.is_jdk())
        .map_or(thread.frames.len(), |own| own + 1)];
    let is_in = |frames: &[Frame], parts: &[&str]| {
        frames
            .iter()
            .any(|frame| parts.iter().any(|part| frame.method().contains(part)))
    };
    match thread.state {
        _ if thread.locks.iter().any(Lock::is_contended) => true,
        Some(ThreadState::Blocked) => true,
        Some(ThreadState::Runnable) if !thread.frames[0].is_native() => {
            thread.carrying.is_none() || !thread.frames[0].is_jdk()
        }
        _ if is_in(call, WAITING_FOR_WORK) => false,
        Some(ThreadState::Runnable) => is_in(call, WAITING_FOR_PEER),
        _ => {
            is_in(
                &thread.frames,
                &["ThreadPoolExecutor.runWorker", "ForkJoinTask.doExec"],
            ) || is_in(call, WAITING_FOR_PEER)
        }
    }
}
