//! How much of the heap survives collections.

use std::collections::VecDeque;
use std::time::Duration;

use super::alarm::Alarm;
use super::{Change, Health};
use crate::detect::CounterFile;
use crate::error::{Error, ErrorKind, Result};
use crate::formats::heap_usage::{HeapUsage, Parts, Space};
use crate::formats::perfdata::Counters;
use crate::formats::stats::Stats;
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
        let percent = match counters {
            Ok(counters) if last_collection(&counters).is_some() => {
                self.counted.observe(&counters)?
            }
            // The ZGC of JDK 11 has counters, but none for its collections.
            Ok(_) | Err(Error::NoCounters { .. }) if may_ask => self.ask()?,
            _ => return None,
        };
        let message = format!("the heap is {percent:.0}% full after GC");
        self.alarm.observe(percent >= self.limit, message)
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
    /// When the last collection ended, in the JVM's ticks.
    last_collection: i64,
    /// The lowest reading since then.
    lowest: f64,
}

impl Counted {
    fn observe(&mut self, counters: &Counters) -> Option<f64> {
        let percent = surviving_percent(counters)?;
        let last_collection = last_collection(counters)?;
        if last_collection == 0 {
            return None;
        }
        if last_collection != self.last_collection {
            self.last_collection = last_collection;
            self.lowest = percent;
        }
        self.lowest = self.lowest.min(percent);
        Some(self.lowest)
    }
}

/// When the last collection ended, or 0 before the first. The count of collections would not do: it
/// rises when one begins, while the figures are still the old ones.
fn last_collection(counters: &Counters) -> Option<i64> {
    let end_of = |collector| counters.number(&format!("sun.gc.collector.{collector}.lastExitTime"));
    (0..3).filter_map(end_of).max()
}

fn surviving_percent(counters: &Counters) -> Option<f64> {
    let stats = Stats::from(counters);
    let figure = |name: &str| {
        let number = counters.number(&format!("sun.gc.generation.{name}"));
        u64::try_from(number.unwrap_or(0)).unwrap_or(0)
    };
    let old = Space {
        used: figure("1.space.0.used"),
        capacity: figure("1.maxCapacity"),
    };
    let mut surviving = stats.heap_used?;
    if !may_overflow(old) {
        surviving = surviving.saturating_sub(figure("0.space.0.used"));
    }
    Some(100.0 * surviving as f64 / stats.heap_max? as f64)
}

/// A collection empties eden, unless the old generation has no room for what lives there.
fn may_overflow(old: Space) -> bool {
    old.used > old.capacity / 10 * 9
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
