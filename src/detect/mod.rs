//! What is this process? Everything that can be learned about a JVM from outside, without
//! attaching.

mod counters;
pub mod discover;
mod launch;
mod libraries;
mod runtime;
pub mod safepoint;

use std::time::Duration;

pub use counters::CounterFile;
pub use launch::read as read_launch;
pub use launch::temp_dirs;
pub use libraries::Libraries;
pub use runtime::Runtime;

use crate::formats::perfdata::Counters;
use crate::process::{Process, TargetFs};

// The names of HotSpot's own threads. Old JDK 8 builds do not pass them on to the kernel.
pub const VM_THREAD: &str = "VM Thread";
pub const SIGNAL_THREAD: &str = "Signal Dispatcher";
pub const LISTENER_THREAD: &str = "Attach Listener";

/// A process this young may be about to become a JVM, even if nothing shows it yet.
const YOUNG: Duration = Duration::from_secs(1);
/// How far the time of a file and the start of a process may be out of step.
const CLOCK_SLACK: Duration = Duration::from_secs(1);

pub fn is_young(process: &Process) -> bool {
    process.age().is_ok_and(|age| age < YOUNG)
}

/// The JVM's counters as they are now, if it publishes any.
pub fn counters_of(target: &TargetFs) -> Option<Counters> {
    Runtime::inspect(target.process, &target.status, Some(target)).counters
}
