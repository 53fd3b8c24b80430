//! The values of `VirtualThread.state`. Updates of the JDK renumber them, so they are read from
//! the constants of the class.

use crate::memory::fault::{Failure, Fault};
use crate::memory::heap::Objects;
use crate::memory::threads::status::{
    BLOCKED, IN_TIMED_WAIT, IN_WAIT, PARKED, RUNNABLE, TIMED_PARKED,
};

/// A debugger adds this bit to the state of a thread that it has suspended.
const SUSPENDED: u64 = 1 << 8;

const PHASES: [(&str, Phase); 12] = [
    ("NEW", Phase::Absent),
    ("TERMINATED", Phase::Absent),
    ("STARTED", Phase::Starting),
    ("RUNNABLE", Phase::Unmounted(RUNNABLE)),
    ("UNPARKED", Phase::Unmounted(RUNNABLE)),
    ("YIELDED", Phase::Unmounted(RUNNABLE)),
    ("UNBLOCKED", Phase::Unmounted(RUNNABLE)),
    ("PARKED", Phase::Unmounted(PARKED)),
    ("TIMED_PARKED", Phase::Unmounted(TIMED_PARKED)),
    ("BLOCKED", Phase::Unmounted(BLOCKED)),
    ("WAIT", Phase::Unmounted(IN_WAIT)),
    ("TIMED_WAIT", Phase::Unmounted(IN_TIMED_WAIT)),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// It has not been started, or has ended.
    Absent,
    /// It waits for its first turn on a carrier, and has no frames yet.
    Starting,
    /// All its frames are on the heap. The number is the status that a platform thread would have.
    Unmounted(u64),
    /// It is on a carrier, or on its way to or from one.
    Mounted,
}

pub struct States(Vec<(u64, Phase)>);

impl States {
    pub fn read(objects: &Objects, klass: u64) -> Result<Self, Failure> {
        let mut states = Vec::new();
        for (name, phase) in PHASES {
            if let Some(offset) = objects.classes.field_offset(klass, name)? {
                states.push((objects.static_int(klass, offset)?, phase));
            }
        }
        let mut values: Vec<_> = states.iter().map(|(value, _)| value).collect();
        values.sort_unstable();
        values.dedup();
        let can_park = states
            .iter()
            .any(|state| state.1 == Phase::Unmounted(PARKED));
        if !can_park || values.len() < states.len() {
            return Err(Fault::UnknownVirtualThread.into());
        }
        Ok(Self(states))
    }

    pub fn phase(&self, state: u64) -> Phase {
        let known = self
            .0
            .iter()
            .find(|(value, _)| *value == state & !SUSPENDED);
        known.map_or(Phase::Mounted, |(_, phase)| *phase)
    }
}
