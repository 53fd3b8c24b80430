//! Figures that need no answer from the JVM.

use std::time::{Duration, Instant};

use crate::detect::CounterFile;
use crate::error::Result;
use crate::formats::stats::Stats;
use crate::jvm::Jvm;

pub struct CpuGauge {
    taken: Instant,
    used: Duration,
}

impl CpuGauge {
    pub fn new(jvm: &Jvm) -> Result<Self> {
        Ok(Self {
            taken: Instant::now(),
            used: jvm.process().cpu_time()?,
        })
    }

    /// The percentage of one core since the last reading.
    pub fn read(&mut self, jvm: &Jvm) -> Result<f64> {
        let before = std::mem::replace(self, Self::new(jvm)?);
        Ok(100.0
            * self
                .used
                .saturating_sub(before.used)
                .div_duration_f64(self.taken - before.taken))
    }
}

pub struct HeapGauge {
    counters: CounterFile,
    /// When the last collection ended, and the lowest reading since.
    lowest: Option<(i64, f64)>,
}

impl HeapGauge {
    pub fn new(jvm: &Jvm) -> Result<Self> {
        Ok(Self {
            counters: jvm.counter_file()?,
            lowest: None,
        })
    }

    /// The percentage of the heap that the last collection left in use, once there has been one.
    pub fn read(&mut self) -> Option<f64> {
        let counters = self.counters.read().ok()?;
        let stats = Stats::from(&counters);
        // The count of collections rises when one begins, while the figures are still the old ones.
        let end_of =
            |collector| counters.number(&format!("sun.gc.collector.{collector}.lastExitTime"));
        let last_end = (0..3).filter_map(end_of).max()?;
        let figure = |name: &str| {
            counters
                .number(&format!("sun.gc.generation.{name}"))
                .unwrap_or(0) as f64
        };
        // A collection empties eden, unless the old generation has no room for what lives there.
        let is_old_full = figure("1.space.0.used") > 0.9 * figure("1.maxCapacity");
        let fresh = if is_old_full {
            0.0
        } else {
            figure("0.space.0.used")
        };
        let percent = 100.0 * (stats.heap_used? as f64 - fresh) / stats.heap_max? as f64;
        let earlier = self
            .lowest
            .filter(|(then, _)| *then == last_end)
            .map_or(percent, |(_, lowest)| lowest);
        (last_end > 0).then(|| self.lowest.insert((last_end, percent.min(earlier))).1)
    }
}
