//! Threads that stand still from one dump to the next.

use foldhash::HashMap;
use serde::Serialize;

use super::graph::Graph;
use crate::snapshot::{Frame, Lock, Snapshot, Thread, ThreadState};

/// A waiting thread wakes now and then without getting anywhere. More CPU time than this between
/// two dumps means that it has worked.
const IDLE_CPU_MILLIS: f64 = 2.0;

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
/// Frames beneath which a pool's thread runs a task.
const RUNNING_A_TASK: &[&str] = &["ThreadPoolExecutor.runWorker", "ForkJoinTask.doExec"];

/// A thread that has work to do, and the same stack in dump after dump.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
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

/// Follows each thread through a series of dumps.
#[derive(Debug, Default)]
pub struct Progress {
    /// For each thread of the last dump, in how many dumps in a row it has stood still.
    streaks: Vec<usize>,
}

impl Progress {
    /// Takes the next dump. `earlier` are the threads of the one before it.
    pub fn advance(&mut self, earlier: &[Thread], now: &[Thread]) {
        let mut by_identity = HashMap::default();
        by_identity.reserve(earlier.len());
        for (thread, &streak) in earlier.iter().zip(&self.streaks) {
            by_identity.insert(identity(thread), (thread, streak));
        }
        self.streaks.clear();
        for thread in now {
            let streak = match by_identity.get(&identity(thread)) {
                Some((before, streak)) if stood_still(before, thread) => streak + 1,
                _ => 1,
            };
            self.streaks.push(streak);
        }
    }

    pub fn stuck(&self, last: &Snapshot, graph: &Graph) -> Vec<StuckThread> {
        let mut stuck = Vec::new();
        for (index, thread) in last.threads.iter().enumerate() {
            let dumps = self.streaks[index];
            let is_in_a_wait = graph.holds_up_others(index) || graph.owner(index).is_some();
            if dumps > 1 && (is_in_a_wait || has_work(thread)) {
                stuck.push(StuckThread {
                    thread: thread.label(),
                    state: thread.state,
                    frame: thread.own_frame().map(Frame::to_string),
                    dumps,
                    index,
                });
            }
        }
        stuck
    }
}

/// What tells that threads in two dumps are the same one. Some kinds of dump have no ids.
fn identity(thread: &Thread) -> (Option<u64>, Option<u64>, &str) {
    (thread.id, thread.nid, &thread.name)
}

fn stood_still(before: &Thread, now: &Thread) -> bool {
    let (Some(top_before), Some(top)) = (before.frames.first(), now.frames.first()) else {
        return false;
    };
    if before.state != now.state || before.frames[1..] != now.frames[1..] {
        return false;
    }
    // A loop moves between the lines of its method, and uses CPU without getting anywhere.
    if now.state == Some(ThreadState::Runnable) && !top.is_native() {
        return top_before.method() == top.method();
    }
    let has_worked = match (before.cpu_millis, now.cpu_millis) {
        (Some(before), Some(now)) => now - before > IDLE_CPU_MILLIS,
        _ => false,
    };
    top_before == top && !has_worked
}

/// Whether a thread is in the middle of something, as opposed to waiting for something to do.
fn has_work(thread: &Thread) -> bool {
    if thread.state == Some(ThreadState::Blocked) || thread.locks.iter().any(Lock::is_contended) {
        return true;
    }
    let is_runnable = thread.state == Some(ThreadState::Runnable);
    if is_runnable
        && let Some(top) = thread.frames.first()
        && !top.is_native()
    {
        // A carrier whose top frame is the JDK's may show nothing but its own scheduling.
        return thread.carrying.is_none() || !top.is_jdk();
    }

    // The JDK's frames on top and the first frame beneath them say what kind of wait this is.
    let call = match thread.frames.iter().position(|frame| !frame.is_jdk()) {
        Some(own) => &thread.frames[..=own],
        None => &thread.frames[..],
    };
    if has_method(call, WAITING_FOR_WORK) {
        return false;
    }
    has_method(call, WAITING_FOR_PEER) || !is_runnable && has_method(&thread.frames, RUNNING_A_TASK)
}

fn has_method(frames: &[Frame], parts: &[&str]) -> bool {
    frames.iter().any(|frame| frame.method_contains_any(parts))
}
