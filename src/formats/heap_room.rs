//! How much of a heap is left for new objects, as its counters or its memory tell.

use std::fmt;

use bytesize::ByteSize;

use super::perfdata::Counters;
use super::stats::Stats;

/// `Display` gives the figures as "60 MiB of 64 MiB in use".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeapRoom {
    /// The bytes in use, garbage included.
    pub used: u64,
    pub max: u64,
    /// The bytes that new objects can take without a collection. A collector keeps some of the
    /// unused ones for itself.
    pub free: u64,
}

impl HeapRoom {
    pub fn new(used: u64, max: u64, unusable: u64) -> Self {
        let free = max.saturating_sub(used).saturating_sub(unusable);
        Self { used, max, free }
    }

    /// The room that the counters show. They may show too much: see [`may_hide_shortage`].
    pub fn from_counters(counters: &Counters) -> Option<Self> {
        let stats = Stats::from(counters);
        let (used, max) = (stats.heap_used?, stats.heap_max?);
        if is_g1(counters) {
            // G1 allocates in whole regions, and leaves a few partly filled (heapRegionBounds.hpp).
            let region = (max / 2048).clamp(1 << 20, 32 << 20);
            return Some(Self::new(used, max, 3 * region));
        }
        let free_in_survivor = |space: u8| {
            let figure = |name| count(counters, &format!("generation.0.space.{space}.{name}"));
            figure("capacity").saturating_sub(figure("used"))
        };
        let unusable = free_in_survivor(1).saturating_add(free_in_survivor(2));
        Some(Self::new(used, max, unusable))
    }

    pub fn lacks(&self, needed: u64) -> bool {
        // A tiny heap never has much free.
        self.free < needed.min(self.max / 4)
    }
}

impl fmt::Display for HeapRoom {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (used, max) = (ByteSize(self.used), ByteSize(self.max));
        write!(f, "{used} of {max} in use")
    }
}

/// Whether the heap could lack `needed` bytes although the counters show them as free.
pub fn may_hide_shortage(counters: &Counters, needed: u64) -> bool {
    let stats = Stats::from(counters);
    if is_g1(counters) {
        // An object that does not fit in the rest of a region leaves that empty, so nearly half of
        // the heap may be waste.
        let used = stats.heap_used.unwrap_or(0).saturating_add(needed);
        return used >= stats.heap_max.unwrap_or(0) / 2;
    }
    // Eden may have filled up since the collection that the counters tell of. That matters only if
    // the old generation cannot take what is needed.
    let old_max = count(counters, "generation.1.maxCapacity");
    let old_used = count(counters, "generation.1.space.0.used");
    stats.has_stale_heap() && old_max.saturating_sub(old_used) < needed
}

/// What suggests that a shortage which the counters [may hide](may_hide_shortage) is real.
pub fn sign_of_shortage(counters: &Counters) -> Option<&'static str> {
    if !is_g1(counters) {
        return Some("its old generation is full");
    }
    has_just_run_out(counters).then_some("it has just needed a full collection")
}

/// Whether the last collection was a full one that nobody asked for.
fn has_just_run_out(counters: &Counters) -> bool {
    let young_end = count(counters, "collector.0.lastExitTime");
    let full_end = count(counters, "collector.1.lastExitTime");
    let cause = counters.text("sun.gc.lastCause").unwrap_or_default();
    full_end > young_end && !ASKED_FOR.iter().any(|start| cause.starts_with(start))
}

/// The starts of the causes of collections that a program or a tool has asked for (gcCause.cpp).
const ASKED_FOR: [&str; 5] = ["System.gc", "Diagnostic", "Heap ", "JvmtiEnv", "Metadata"];

fn is_g1(counters: &Counters) -> bool {
    counters.text("sun.gc.policy.name") == Some("GarbageFirst")
}

fn count(counters: &Counters, name: &str) -> u64 {
    let number = counters.number(&format!("sun.gc.{name}"));
    u64::try_from(number.unwrap_or(0)).unwrap_or(0)
}
