//! The values of `Thread.threadStatus`, which are JVMTI thread states.

use crate::snapshot::ThreadState::{self, *};

/// The status of a thread that waits to enter a monitor, or to enter it again after `wait`.
pub const BLOCKED: u64 = 0x401;
pub const RUNNABLE: u64 = 0x005;
pub const IN_WAIT: u64 = 0x191;
pub const IN_TIMED_WAIT: u64 = 0x1a1;
pub const PARKED: u64 = 0x291;
pub const TIMED_PARKED: u64 = 0x2a1;

/// How a dump shows a status.
pub struct Status {
    pub state: ThreadState,
    /// What the state line has after the state.
    pub detail: &'static str,
    /// The words at the end of the thread's header.
    pub summary: &'static str,
}

impl Status {
    pub fn of(value: u64) -> Option<Self> {
        let (state, detail, summary) = match value {
            0x000 => (New, "", "allocated"),
            0x002 => (Terminated, "", "runnable"),
            RUNNABLE => (Runnable, "", "runnable"),
            0x0e1 => (TimedWaiting, " (sleeping)", "waiting on condition"),
            IN_WAIT => (Waiting, " (on object monitor)", "in Object.wait()"),
            IN_TIMED_WAIT => (TimedWaiting, " (on object monitor)", "in Object.wait()"),
            PARKED => (Waiting, " (parking)", "waiting on condition"),
            TIMED_PARKED => (TimedWaiting, " (parking)", "waiting on condition"),
            BLOCKED => (Blocked, " (on object monitor)", "waiting for monitor entry"),
            _ => return None,
        };
        Some(Self {
            state,
            detail,
            summary,
        })
    }
}
