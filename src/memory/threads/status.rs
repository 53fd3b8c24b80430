//! The values of `Thread.threadStatus`, which are JVMTI thread states.

use crate::snapshot::ThreadState::{self, *};

/// The status of a thread that waits to enter a monitor, or to enter it again after `wait`.
pub const BLOCKED: u64 = 0x401;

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
            0x005 => (Runnable, "", "runnable"),
            0x0e1 => (TimedWaiting, " (sleeping)", "waiting on condition"),
            0x191 => (Waiting, " (on object monitor)", "in Object.wait()"),
            0x1a1 => (TimedWaiting, " (on object monitor)", "in Object.wait()"),
            0x291 => (Waiting, " (parking)", "waiting on condition"),
            0x2a1 => (TimedWaiting, " (parking)", "waiting on condition"),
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
