//! The thread whose lines are being read, and how the styles of dump are made to agree about it.

use super::interner::FrameId;
use crate::snapshot::{Frame, Lock, LockRelation, Stack, Thread, ThreadKind, ThreadState};

#[derive(Default)]
pub struct OpenThread {
    pub thread: Thread,
    /// The state to assume if no line gives one.
    pub likely_state: Option<ThreadState>,
    /// Whether the lines are those under "Locked ownable synchronizers".
    pub in_synchronizers: bool,
    /// Whether the dump is from `jhsdb`, and the top frame is interpreted.
    pub lists_oldest_monitor_first: bool,
    /// How many frames belong to the carrier, once the mounted thread's have begun.
    pub carrier_frames: Option<usize>,
    pub is_ignored: bool,
    /// How many of the frames are the thread's stack, if more follow.
    pub kept_frames: Option<usize>,
    pub text_bytes: usize,
    pub longest_frame: usize,
}

impl OpenThread {
    /// `jhsdb` lists an interpreted frame's monitors oldest first, and then says that the thread is
    /// blocked on the first in the list. It can only be blocked on the latest.
    pub fn correct_blocking_monitor(&mut self) {
        if !self.lists_oldest_monitor_first {
            return;
        }
        let locks = &mut self.thread.locks;
        let is_in_top_frame = |lock: &&Lock| lock.frame == Some(0);
        let count = locks.iter().take_while(is_in_top_frame).count();
        if let [oldest, .., latest] = &mut locks[..count]
            && oldest.relation == LockRelation::Enters
        {
            std::mem::swap(&mut oldest.relation, &mut latest.relation);
        }
    }

    /// A dump lists a carrier's frames before those of its virtual thread, which are further in.
    pub fn put_mounted_frames_first(&mut self, stack: &mut [FrameId]) {
        let Some(carrier_frames) = self.carrier_frames else {
            return;
        };
        stack.rotate_left(carrier_frames);
        let mounted_frames = stack.len() - carrier_frames;
        for lock in &mut self.thread.locks {
            if let Some(frame) = &mut lock.frame {
                *frame = (*frame + mounted_frames) % stack.len().max(1);
            }
        }
    }

    pub fn finish(self, frames: Stack) -> Thread {
        let mut thread = self.thread;
        thread.frames = frames;
        if thread.kind == ThreadKind::Vm {
            if thread.state.is_none() && thread.frames.is_empty() {
                return thread;
            }
            // The header did not show that this is a Java thread, but the lines under it do.
            thread.kind = ThreadKind::Platform;
        }
        thread.state = thread.state.or(self.likely_state);
        settle_thread(&mut thread);
        thread
    }
}

/// Gives a Java thread the state and the locks that the model promises, whatever its source.
pub fn settle_thread(thread: &mut Thread) {
    if thread.state.is_none() {
        thread.state = state_from_stack(thread);
    }
    thread.waits_in_vm &= thread.state == Some(ThreadState::Runnable)
        && !thread.frames.first().is_some_and(is_object_wait);
    settle_locks(thread);
}

/// For dumps that give no state: a lock shows whether a thread is blocked, and the innermost frame
/// whether it waits.
fn state_from_stack(thread: &Thread) -> Option<ThreadState> {
    let top = thread.frames.first()?;
    if top.class().is_empty() {
        return None;
    }
    let is_entered = |lock: &Lock| lock.relation == LockRelation::Enters;
    if thread.locks.iter().any(is_entered) {
        Some(ThreadState::Blocked)
    } else if is_timed_wait(top) {
        Some(ThreadState::TimedWaiting)
    } else if is_park(top) || is_object_wait(top) {
        Some(ThreadState::Waiting)
    } else {
        None
    }
}

fn is_timed_wait(frame: &Frame) -> bool {
    frame.class() == "java.lang.Thread" && frame.method_name().starts_with("sleep")
        || frame.method() == "java.lang.VirtualThread.parkNanos"
}

fn is_park(frame: &Frame) -> bool {
    let method = frame.method();
    method.ends_with("Unsafe.park") || method.starts_with("java.lang.VirtualThread.park")
}

fn is_object_wait(frame: &Frame) -> bool {
    frame.method().starts_with("java.lang.Object.wait")
}

/// Each style and JDK words a wait differently. Afterwards a thread awaits one thing at most, which
/// is its first lock, and holds only what it owns.
fn settle_locks(thread: &mut Thread) {
    let Some(index) = awaited_lock(thread) else {
        return;
    };
    let mut awaited = thread.locks.remove(index);
    awaited.relation = true_relation(awaited.relation, thread);
    // A thread does not own the monitor that it enters or waits on, though the dump may say
    // "locked". It may well own the monitor of an object on which it parks.
    let may_own_awaited = awaited.relation == LockRelation::ParksOn;
    let is_owned = |lock: &Lock| lock.is_held() && (may_own_awaited || lock.id != awaited.id);
    thread.locks.retain(is_owned);
    thread.locks.insert(0, awaited);
}

/// The index of the lock that a thread waits for.
fn awaited_lock(thread: &Thread) -> Option<usize> {
    if let Some(index) = thread.locks.iter().position(|lock| !lock.is_held()) {
        return Some(index);
    }
    // Under a compiled `wait()` the JVM may have no reference to the monitor. The thread then waits
    // on the monitor that it locked last.
    let locked_last = thread.locks.iter().position(|lock| lock.frame.is_some())?;
    is_object_wait(thread.frames.first()?).then_some(locked_last)
}

/// A thread's state and top frame say better than the lock's line how the thread waits.
fn true_relation(printed: LockRelation, thread: &Thread) -> LockRelation {
    if printed == LockRelation::AwaitsClass {
        printed
    } else if thread.state == Some(ThreadState::Blocked) {
        LockRelation::Enters
    } else if thread.frames.first().is_some_and(is_park) {
        LockRelation::ParksOn
    } else if printed == LockRelation::Holds {
        LockRelation::WaitsOn
    } else {
        printed
    }
}
