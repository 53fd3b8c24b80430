//! Comparing two readings of one thread.

use super::locks::Locks;
use super::thread::JavaThread;

/// A deadlocked thread may still be woken, by a timer or by a profiler's signals. Its cycle then
/// counts once it has been the same in this many readings in a row.
const READINGS_OF_A_WAKEFUL_CYCLE: u32 = 32;

/// What the readings so far have shown about one thread.
#[derive(Clone, Copy, Default)]
pub struct Evidence {
    /// Whether the last two readings gave the same name.
    pub has_same_name: bool,
    /// Whether the last pass gave a confirmed reading.
    pub is_fresh: bool,
    /// Whether the last two readings found its locks at the same addresses.
    pub has_same_addresses: bool,
    /// Whether it was off the CPU from before the last pass until after it.
    pub has_slept: bool,
    pub readings_in_cycle: u32,
}

impl Evidence {
    /// Whether a thread that is in a cycle of locks has been shown not to move.
    pub fn is_stuck(self) -> bool {
        self.is_fresh && (self.has_slept || self.readings_in_cycle >= READINGS_OF_A_WAKEFUL_CYCLE)
    }
}

/// Keeps the better of two readings of a thread in `known`.
pub fn compare_and_update(known: &mut JavaThread, mut new: JavaThread) -> Evidence {
    let has_same_name = have_same_name(known, &new);
    let has_same_locks = have_same_locks(known, &new);
    let has_moved =
        known.last_java_sp != new.last_java_sp || known.pending_monitor != new.pending_monitor;
    let has_same_depth = known.trace.frames.len() == new.trace.frames.len();
    if known.is_confirmed && !new.is_confirmed && !has_moved && has_same_depth {
        // The frames are already confirmed, and only the locks are in question.
        new.trace.frames.clone_from(&known.trace.frames);
    }
    // A collection can garble a reading. Two readings that agree confirm each other only if they
    // were not made during the same collection.
    let is_independent = known.is_confirmed || new.period.is_after(known.period);
    let are_legible = known.is_legible && new.is_legible;
    if is_independent && are_legible && has_same_locks && have_same_text(known, &new) {
        new.is_confirmed = true;
    }
    let has_changed_locks = known.is_confirmed && new.is_confirmed && !has_same_locks;
    new.is_busy |= known.is_busy || has_moved || has_changed_locks;

    // A thread that runs on between collections never reads the same twice. It is accepted by its
    // name alone, without its locks.
    let is_name_confirmed = has_same_name && (is_independent || new.period.is_calm);
    if new.is_busy && !new.is_confirmed && is_name_confirmed {
        if !known.is_confirmed {
            *known = new;
            known.locks = Locks::default();
            known.is_confirmed = true;
        }
        known.is_busy = true;
        return Evidence::default();
    }

    let evidence = Evidence {
        has_same_name,
        is_fresh: new.is_confirmed,
        has_same_addresses: new.is_confirmed && known.lock_objects().eq(new.lock_objects()),
        ..Evidence::default()
    };
    let is_as_legible = new.is_legible || !known.is_legible;
    let is_better = new.is_confirmed || (!known.is_confirmed && is_as_legible);
    if is_better {
        *known = new;
    } else {
        known.is_busy = new.is_busy;
    }
    evidence
}

fn have_same_name(a: &JavaThread, b: &JavaThread) -> bool {
    match (&a.object, &b.object) {
        (Some(a), Some(b)) => a.id == b.id && a.name == b.name,
        _ => false,
    }
}

/// Addresses do not count, since a collection may have come between the readings.
fn have_same_locks(a: &JavaThread, b: &JavaThread) -> bool {
    let classes_of_a = a.lock_objects().map(|lock| &lock.class);
    let classes_of_b = b.lock_objects().map(|lock| &lock.class);
    a.wait() == b.wait() && a.blocker_owner() == b.blocker_owner() && classes_of_a.eq(classes_of_b)
}

/// Whether the header and the frames read the same.
fn have_same_text(a: &JavaThread, b: &JavaThread) -> bool {
    let have_same_header = match (&a.object, &b.object) {
        (Some(x), Some(y)) => {
            have_same_name(a, b)
                && x.daemon == y.daemon
                && x.priority == y.priority
                && x.status == y.status
                && x.carrying == y.carrying
        }
        (None, None) => true,
        _ => false,
    };
    have_same_header && a.trace.frames == b.trace.frames
}
