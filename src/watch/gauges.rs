//! Figures that need no answer from the JVM.

use std::time::{Duration, Instant};

use super::alarm::Alarm;
use super::{Change, Health};
use crate::detect::CounterFile;
use crate::error::Result;
use crate::formats::perfdata::Counters;
use crate::formats::stats::Stats;
use crate::process::Process;

pub struct CpuGauge<'a> {
    process: &'a Process,
    limit: f64,
    alarm: Alarm,
    taken: Instant,
    used: Duration,
}

impl<'a> CpuGauge<'a> {
    pub fn new(process: &'a Process, limit: f64, misses: u32) -> Result<Self> {
        let alarm = Alarm::new(Health::Cpu, misses);
        Ok(Self {
            process,
            limit,
            alarm,
            taken: Instant::now(),
            used: process.cpu_time()?,
        })
    }

    /// Looks at the percentage of one core that the JVM has used since the last look.
    pub fn observe(&mut self) -> Result<Option<Change>> {
        let now = Instant::now();
        let used = self.process.cpu_time()?;
        let percent = 100.0
            * used
                .saturating_sub(self.used)
                .div_duration_f64(now - self.taken);
        self.taken = now;
        self.used = used;
        Ok(self.alarm.observe(
            percent >= self.limit,
            format!("CPU use is {percent:.0}% of a core"),
        ))
    }
}

pub struct HeapGauge {
    counters: CounterFile,
    limit: f64,
    alarm: Alarm,
    /// When the last collection ended, in the JVM's ticks.
    last_collection: i64,
    /// The lowest reading since then.
    lowest: f64,
}

impl HeapGauge {
    pub fn new(counters: CounterFile, limit: f64, misses: u32) -> Self {
        Self {
            counters,
            limit,
            alarm: Alarm::new(Health::Heap, misses),
            last_collection: 0,
            lowest: f64::MAX,
        }
    }

    /// Looks at the percentage of the heap that the last collection left in use, once there has been one.
    pub fn observe(&mut self) -> Option<Change> {
        let counters = self.counters.read().ok()?;
        let percent = surviving_percent(&counters)?;
        // The count of collections would not do: it rises when one begins, while the figures are still the old ones.
        let end_of =
            |collector| counters.number(&format!("sun.gc.collector.{collector}.lastExitTime"));
        let last_collection = (0..3).filter_map(end_of).max()?;
        if last_collection == 0 {
            return None;
        }
        if last_collection != self.last_collection {
            self.last_collection = last_collection;
            self.lowest = percent;
        }
        self.lowest = self.lowest.min(percent);
        let message = format!("the heap is {:.0}% full after GC", self.lowest);
        self.alarm.observe(self.lowest >= self.limit, message)
    }
}

fn surviving_percent(counters: &Counters) -> Option<f64> {
    let stats = Stats::from(counters);
    let figure = |name: &str| {
        counters
            .number(&format!("sun.gc.generation.{name}"))
            .unwrap_or(0) as f64
    };
    // A collection empties eden, unless the old generation has no room for what lives there.
    let is_old_full = figure("1.space.0.used") > 0.9 * figure("1.maxCapacity");
    let in_eden = if is_old_full {
        0.0
    } else {
        figure("0.space.0.used")
    };
    Some(100.0 * (stats.heap_used? as f64 - in_eden) / stats.heap_max? as f64)
}
