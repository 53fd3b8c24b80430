//! How much of the heap survives collections.

use std::collections::VecDeque;
use std::time::Duration;

use super::alarm::Alarm;
use super::{Change, Health};
use crate::detect::CounterFile;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::gc_reading::{GcReading, may_overflow};
use crate::formats::heap_usage::{HeapUsage, Parts};
use crate::inspect::Inspector;

const ANSWER_LIMIT: Duration = Duration::from_secs(2);
/// A reading that has garbage in it may fall anywhere between two collections. The lowest after
/// this many collections is close to what survives them.
const COLLECTIONS_TO_JUDGE: usize = 5;

pub struct HeapGauge<'a> {
    inspector: &'a Inspector,
    file: Option<CounterFile>,
    limit: f64,
    alarm: Alarm,
    counted: Counted,
    inferred: Inferred,
}

impl<'a> HeapGauge<'a> {
    /// Fails if the JVM has no counters for us and will never tell its heap.
    pub fn new(inspector: &'a Inspector, limit: f64, misses: u32) -> Result<Self> {
        if let Err(error) = inspector.counters() {
            ensure_can_ask(inspector, error)?;
        }
        Ok(Self {
            inspector,
            file: inspector.client.counter_file().ok(),
            limit,
            alarm: Alarm::new(Health::Heap, misses),
            counted: Counted::default(),
            inferred: Inferred::default(),
        })
    }

    /// Looks at the percentage of the heap that the last collection left in use, once there has
    /// been one.
    pub fn observe(&mut self, may_ask: bool) -> Option<Change> {
        let counters = match &self.file {
            Some(file) => file.read(),
            None => self.inspector.counters_from_memory(),
        };
        let percent = match counters.map(|counters| GcReading::of(&counters)) {
            Ok(Some(reading)) => self.counted.observe(&reading)?,
            Ok(None) | Err(Error::NoCounters { .. }) if may_ask => self.ask()?,
            _ => return None,
        };
        let message = format!("the heap is {percent:.0}% full after GC");
        self.alarm.observe(percent >= self.limit, message)
    }

    pub fn is_raised(&self) -> bool {
        self.alarm.is_raised()
    }

    fn ask(&mut self) -> Option<f64> {
        let call = self.inspector.client.call_within(ANSWER_LIMIT);
        let max = call.max_heap_size().ok()??;
        let surviving = self.inferred.observe(call.heap_usage().ok()??)?;
        Some(100.0 * surviving as f64 / max as f64)
    }
}

fn ensure_can_ask(inspector: &Inspector, lack_of_counters: Error) -> Result<()> {
    if !matches!(lack_of_counters, Error::NoCounters { .. }) {
        return Err(lack_of_counters);
    }
    match inspector.client.call_within(ANSWER_LIMIT).heap_usage() {
        Ok(None) => return Err(lack_of_counters),
        // A JVM that does not answer just now is what a watch is for.
        Ok(Some(_))
        | Err(Error::Stopped { .. } | Error::Frozen { .. } | Error::NotReady { .. }) => {}
        Err(error) if error.kind() == ErrorKind::Timeout => {}
        Err(error) => return Err(error),
    }
    // A JVM that was still starting may have its counters by now.
    if let Err(lack) = inspector.counters() {
        let options = &inspector.client.options;
        options.note(format_args!("{lack}; asking it for its heap instead"));
    }
    Ok(())
}

/// What survives, by the counters, which tell when a collection has ended.
#[derive(Default)]
struct Counted {
    /// When the last collection ended, in seconds since the JVM started.
    last_collection: f64,
    /// The lowest reading since then.
    lowest: f64,
}

impl Counted {
    fn observe(&mut self, reading: &GcReading) -> Option<f64> {
        let percent = reading.surviving_percent()?;
        let last_collection = reading.last_end();
        if last_collection != self.last_collection {
            self.last_collection = last_collection;
            self.lowest = percent;
        }
        self.lowest = self.lowest.min(percent);
        Some(self.lowest)
    }
}

/// What survives, by `GC.heap_info`, in which a collection shows only as a fall in use.
#[derive(Default)]
struct Inferred {
    previous: Option<HeapUsage>,
    was_falling: bool,
    /// The lowest reading after each of the latest collections, the newest last.
    lows: VecDeque<u64>,
}

impl Inferred {
    fn observe(&mut self, usage: HeapUsage) -> Option<u64> {
        let outside_eden = usage.used.saturating_sub(usage.eden().unwrap_or(0));
        match usage.parts {
            // Garbage that is too large for eden lies outside it until the next collection.
            Parts::Regions { .. } => {
                self.record(usage, outside_eden);
                self.lows.back().copied()
            }
            Parts::Spaces { old, .. } => {
                self.record(usage, usage.used);
                match self.lowest() {
                    Some(lowest) if may_overflow(old) => Some(lowest.max(outside_eden)),
                    _ => Some(outside_eden),
                }
            }
            Parts::Unknown => {
                self.record(usage, usage.used);
                self.lowest()
            }
        }
    }

    fn record(&mut self, usage: HeapUsage, reading: u64) {
        let Some(previous) = self.previous.replace(usage) else {
            return;
        };
        let is_falling = usage.used < previous.used || usage.eden() < previous.eden();
        // A concurrent collection frees memory over several readings.
        let is_same_collection = self.was_falling && usage.parts == Parts::Unknown;
        self.was_falling = is_falling;
        if is_falling && !is_same_collection {
            self.lows.push_back(reading);
        } else if let Some(low) = self.lows.back_mut() {
            *low = reading.min(*low);
        }
        if self.lows.len() > COLLECTIONS_TO_JUDGE {
            self.lows.pop_front();
        }
    }

    fn lowest(&self) -> Option<u64> {
        if self.lows.len() < COLLECTIONS_TO_JUDGE {
            return None;
        }
        self.lows.iter().copied().min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(readings: &[u64]) -> Vec<u64> {
        let mut inferred = Inferred::default();
        let usage = |used| HeapUsage {
            used,
            committed: None,
            parts: Parts::Unknown,
        };
        readings
            .iter()
            .filter_map(|&used| inferred.observe(usage(used)))
            .collect()
    }

    #[test]
    fn a_heap_without_an_eden_is_judged_by_its_lows() {
        assert!(judge(&[10, 50, 90, 95, 95, 95, 95]).is_empty());
        assert!(judge(&[95, 94, 93, 92, 91, 90, 89]).is_empty());
        assert_eq!(judge(&[90, 80, 90, 20, 90, 85, 90, 70, 90, 80]), [20]);
        assert_eq!(judge(&[90, 80, 90, 82, 90, 85, 90, 86, 90, 88]), [80]);
    }
}
