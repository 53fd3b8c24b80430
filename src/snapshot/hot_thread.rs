//! A thread that has used CPU.

use serde::Serialize;

use super::{Stack, ThreadState};

/// A thread that has used CPU in an interval.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HotThread {
    /// Its full name, or the kernel's if the dump does not list it.
    pub name: String,
    /// Its thread id in our pid namespace.
    pub tid: u32,
    /// Its thread id in the JVM's.
    pub nid: u32,
    /// Its share of one core.
    pub cpu_percent: f64,
    /// Its state, if it is a Java thread.
    pub state: Option<ThreadState>,
    /// The stack in which a profile has mostly seen it run, or else its stack in a later dump.
    pub frames: Stack,
}
