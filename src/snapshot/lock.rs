//! What a thread holds and waits for.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

/// A thread's relation to a monitor, lock or class.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Lock {
    /// How the thread relates to it.
    pub relation: LockRelation,
    /// Its address or hash, which means something within one dump only. For a class, the name.
    pub id: Box<str>,
    /// Its class.
    pub class: Arc<str>,
    /// The index of the frame that the dump shows it under.
    pub frame: Option<usize>,
}

/// How a thread relates to a [`Lock`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LockRelation {
    /// It owns the monitor or lock.
    Holds,
    /// It is blocked on entering the monitor.
    Enters,
    /// It is in `wait()` on the monitor.
    WaitsOn,
    /// It is parked on the lock, condition or queue.
    ParksOn,
    /// It waits for another thread to initialise the class.
    AwaitsClass,
}

impl Lock {
    /// Whether the thread cannot go on until an owner lets go, as opposed to waiting for work or
    /// for a signal.
    pub fn is_contended(&self) -> bool {
        match self.relation {
            LockRelation::Enters | LockRelation::AwaitsClass => true,
            // Threads also park on conditions, queues and futures, which nobody owns.
            LockRelation::ParksOn => {
                self.class.contains("Lock$")
                    || self.class.contains("Mutex")
                    || self.class.ends_with("StampedLock")
            }
            LockRelation::Holds | LockRelation::WaitsOn => false,
        }
    }

    /// Whether the thread owns the monitor or lock.
    pub(crate) fn is_held(&self) -> bool {
        self.relation == LockRelation::Holds
    }
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.relation == LockRelation::AwaitsClass {
            return write!(f, "the initialisation of {}", self.id);
        }
        let package = "java.util.concurrent.locks.";
        let class = self.class.strip_prefix(package).unwrap_or(&self.class);
        let class = class.strip_suffix("$NonfairSync").unwrap_or(class);
        let class = class.strip_suffix("$FairSync").unwrap_or(class);
        write!(f, "{class} <{}>", self.id)
    }
}
