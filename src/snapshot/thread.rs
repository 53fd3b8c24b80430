//! One thread of a snapshot.

use std::fmt;

use serde::Serialize;

use super::{Frame, Lock, Stack};

/// One thread.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Thread {
    /// Its name, which need not be unique and may be empty.
    pub name: String,
    /// Its `Thread.threadId()`.
    pub id: Option<u64>,
    /// Its thread id in the JVM's pid namespace.
    pub nid: Option<u64>,
    /// What sort of thread it is.
    pub kind: ThreadKind,
    /// Whether it is a daemon.
    pub daemon: bool,
    /// Its state. The JVM's own threads have none, and some dumps omit it.
    pub state: Option<ThreadState>,
    /// The CPU time of its life so far.
    pub cpu_millis: Option<f64>,
    /// The time in which it has used that CPU time.
    #[serde(skip)]
    pub elapsed_millis: Option<f64>,
    /// Whether it waits inside the JVM while Java calls it runnable. Before JDK 17 nothing else
    /// shows a wait for the initialisation of a class.
    #[serde(skip)]
    pub waits_in_vm: bool,
    /// The virtual thread that it carries, whose frames then come first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub carrying: Option<u64>,
    /// Its frames, innermost first.
    pub frames: Stack,
    /// Why the stack stops early, if the dump says that it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncated: Option<String>,
    /// What it holds and waits for. A monitor that `wait()` has released is not held.
    pub locks: Vec<Lock>,
}

/// What sort of thread a [`Thread`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ThreadKind {
    /// An ordinary Java thread.
    #[default]
    Platform,
    /// A virtual thread.
    Virtual,
    /// A thread that runs no Java, such as a collector's.
    Vm,
}

/// A `java.lang.Thread.State`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum ThreadState {
    New,
    Runnable,
    Blocked,
    Waiting,
    TimedWaiting,
    Terminated,
}

impl Thread {
    /// Makes this the one lock that the thread waits for.
    pub(super) fn wait_for(&mut self, lock: Lock) {
        self.locks.retain(Lock::is_held);
        self.locks.insert(0, lock);
    }

    /// Its name, or its id if it has no name, as is usual for a virtual thread.
    pub fn label(&self) -> String {
        match self.id {
            Some(id) if self.name.is_empty() => format!("#{id}"),
            _ => self.name.clone(),
        }
    }

    /// The innermost frame that is not the JDK's, or else the innermost.
    pub fn own_frame(&self) -> Option<&Frame> {
        let own = self.frames.iter().find(|frame| !frame.is_jdk());
        own.or(self.frames.first())
    }
}

impl ThreadState {
    const ALL: [Self; 6] = [
        Self::New,
        Self::Runnable,
        Self::Blocked,
        Self::Waiting,
        Self::TimedWaiting,
        Self::Terminated,
    ];

    /// The state that Java calls `name`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|state| state.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::New => "NEW",
            Self::Runnable => "RUNNABLE",
            Self::Blocked => "BLOCKED",
            Self::Waiting => "WAITING",
            Self::TimedWaiting => "TIMED_WAITING",
            Self::Terminated => "TERMINATED",
        }
    }
}

impl fmt::Display for ThreadState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}
