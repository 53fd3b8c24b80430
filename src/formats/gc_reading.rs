//! What a JVM's counters say of its collections at one moment, and between two.

use std::time::Duration;

use super::heap_usage::Space;
use super::perfdata::Counters;
use super::stats::{self, Stats};

/// The index of the full collections among the collectors.
const FULL: usize = 1;
/// A full collection shows what is alive for about this many seconds.
const RECENT: f64 = 60.0;

#[derive(Clone, Debug)]
pub struct GcReading {
    collectors: [Collector; 3],
    eden_used: u64,
    /// Whether what eden holds is what the last collection left there.
    is_eden_as_left: bool,
    old: Space,
    heap_used: Option<u64>,
    heap_max: Option<u64>,
    /// Why the collection that is running, or else the last, was started.
    pub cause: Option<String>,
}

/// The times are in seconds, and the moments count from the JVM's start.
#[derive(Clone, Copy, Debug, Default)]
struct Collector {
    started: u64,
    paused: f64,
    last_entry: f64,
    last_exit: f64,
}

impl Collector {
    fn is_running(&self) -> bool {
        self.last_entry > self.last_exit
    }

    fn ended(&self) -> u64 {
        self.started.saturating_sub(self.is_running().into())
    }
}

impl GcReading {
    /// Gives nothing for the ZGC of JDK 11, which has no counters for its collections.
    pub fn of(counters: &Counters) -> Option<Self> {
        let figure = |name: String| u64::try_from(counters.number(&format!("sun.gc.{name}"))?).ok();
        let frequency = counters
            .number("sun.os.hrt.frequency")
            .filter(|&hertz| hertz > 0)? as f64;
        let collectors = [0, 1, 2].map(|index| {
            let count = |name| figure(format!("collector.{index}.{name}"));
            Some(Collector {
                started: count("invocations")?,
                paused: count("time")? as f64 / frequency,
                last_entry: count("lastEntryTime")? as f64 / frequency,
                last_exit: count("lastExitTime")? as f64 / frequency,
            })
        });
        if collectors.iter().all(Option::is_none) {
            return None;
        }
        let generation = |name| figure(format!("generation.{name}")).unwrap_or(0);
        let causes = ["sun.gc.cause", "sun.gc.lastCause"].map(|name| counters.text(name));
        let stats = Stats::from(counters);
        Some(Self {
            collectors: collectors.map(Option::unwrap_or_default),
            eden_used: generation("0.space.0.used"),
            is_eden_as_left: stats::shows_eden_as_left(counters),
            old: Space {
                used: generation("1.space.0.used"),
                capacity: generation("1.maxCapacity"),
            },
            heap_used: stats.heap_used,
            heap_max: stats.heap_max,
            cause: causes
                .into_iter()
                .flatten()
                .find(|&cause| cause != "No GC")
                .map(str::to_owned),
        })
    }

    /// When the last collection ended, or 0 before the first. The count of collections would not do: it
    /// rises when one begins, while the figures are still the old ones.
    pub fn last_end(&self) -> f64 {
        let ends = self.collectors.iter().map(|collector| collector.last_exit);
        ends.fold(0.0, f64::max)
    }

    /// At most the heap that the last collection left in use, once there has been one.
    pub fn surviving(&self) -> Option<u64> {
        if self.last_end() == 0.0 {
            return None;
        }
        let emptied = if self.is_eden_as_left || may_overflow(self.old) {
            0
        } else {
            self.eden_used
        };
        Some(self.heap_used?.saturating_sub(emptied))
    }

    pub fn surviving_percent(&self) -> Option<f64> {
        Some(100.0 * self.surviving()? as f64 / self.heap_max? as f64)
    }

    /// Whether the collector has tried all that it can, and the heap is still full. The old
    /// generation of a healthy JVM fills with garbage too, but a full collection empties it.
    pub fn stays_full(&self) -> bool {
        let (Some(used), Some(max @ 1..)) = (self.heap_used, self.heap_max) else {
            return false;
        };
        let outside_eden = used.saturating_sub(self.eden_used) as f64 / max as f64;
        let full = self.collectors[FULL].last_exit;
        let was_last = full > 0.0 && full == self.last_end();
        let was_recent = full > 0.0 && self.last_end() - full < RECENT;
        let is_old_full = self.old.used as f64 > 0.95 * self.old.capacity as f64;
        was_last && is_old_full || was_recent && outside_eden >= 0.9 || outside_eden >= 0.97
    }

    /// The share of the time since `earlier`, which was read `wall` ago, that went to pauses.
    pub fn paused_share(&self, earlier: &Self, wall: Duration) -> f64 {
        let mut paused = 0.0;
        let mut time = wall.as_secs_f64();
        for (now, before) in self.collectors.iter().zip(&earlier.collectors) {
            if now.is_running() && now.last_entry == before.last_entry {
                return 1.0;
            }
            paused += now.paused - before.paused;
        }
        // A pause is counted when it ends, so one that was running then lies partly before the
        // time, and one that is running now is not in the sum.
        let is_running = |reading: &Self| reading.collectors.iter().any(Collector::is_running);
        if paused > 0.0 && is_running(earlier) {
            let between_ends = self.last_end() - earlier.last_end();
            let since_entry = self.last_end()
                - earlier
                    .collectors
                    .iter()
                    .map(|it| it.last_entry)
                    .fold(0.0, f64::max);
            time = if is_running(self) {
                between_ends
            } else {
                time.max(since_entry)
            };
        }
        if time <= 0.0 {
            return 0.0;
        }
        (paused / time).clamp(0.0, 1.0)
    }

    /// Whether ZGC has been collecting because a thread could not allocate (zPageAllocator.cpp).
    pub fn has_stalled_since(&self, earlier: &Self) -> bool {
        self.last_end() > earlier.last_end() && self.cause.as_deref() == Some("Allocation Stall")
    }

    pub fn full_collections_since(&self, earlier: &Self) -> u64 {
        self.collectors[FULL]
            .ended()
            .saturating_sub(earlier.collectors[FULL].ended())
    }
}

/// A collection empties eden, unless the old generation has no room for what lives there.
pub fn may_overflow(old: Space) -> bool {
    old.used > old.capacity / 10 * 9
}
