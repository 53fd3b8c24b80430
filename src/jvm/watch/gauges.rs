//! Figures that need no answer from the JVM.

use std::time::{Duration, Instant};

use crate::error::Result;
use crate::formats::stats::Stats;
use crate::hotspot::CounterFile;
use crate::jvm::Jvm;

pub struct CpuGauge {
    taken: Instant,
    used: Duration,
}

impl CpuGauge {
    pub fn new(jvm: &Jvm) -> Result<Self> {
        Ok(Self { taken: Instant::now(), used: jvm.process().cpu_time()? })
    }

    /// The percentage of one core since the last reading.
    pub fn read(&mut self, jvm: &Jvm) -> Result<f64> {
        let before = std::mem::replace(self, Self::new(jvm)?);
        Ok(100.0 * self.used.saturating_sub(before.used).div_duration_f64(self.taken - before.taken))
    }
}

pub struct HeapGauge {
    counters: CounterFile,
    /// The number of collections so far, and the lowest reading since the last of them.
    lowest: Option<(u64, f64)>,
}

impl HeapGauge {
    pub fn new(jvm: &Jvm) -> Result<Self> {
        Ok(Self { counters: jvm.counter_file()?, lowest: None })
    }

    /// The percentage of the heap that the last collection left in use, once there has been one.
    pub fn read(&mut self) -> Option<f64> {
        let counters = self.counters.read().ok()?;
        let stats = Stats::from(&counters);
        let collections =
            [stats.young_gcs, stats.full_gcs, stats.concurrent_gcs].into_iter().flatten().fold(0, u64::saturating_add);
        let figure = |name: &str| counters.number(&format!("sun.gc.generation.{name}")).unwrap_or(0) as f64;
        // A collection empties eden, unless the old generation has no room for what lives there.
        let is_old_full = figure("1.space.0.used") > 0.9 * figure("1.maxCapacity");
        let fresh = if is_old_full { 0.0 } else { figure("0.space.0.used") };
        let percent = 100.0 * (stats.heap_used? as f64 - fresh) / stats.heap_max? as f64;
        let earlier = self.lowest.filter(|(then, _)| *then == collections).map_or(percent, |(_, lowest)| lowest);
        (collections > 0).then(|| self.lowest.insert((collections, percent.min(earlier))).1)
    }
}
