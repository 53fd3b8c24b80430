//! The counters and the heap's figures: from the file, else from memory, else by attach.

use std::time::Duration;

use super::Inspector;
use crate::attach::Call;
use crate::error::{Error, Result};
use crate::formats::perfdata::Counters;
use crate::formats::stats::Stats;
use crate::memory::Reader;

/// How long a JVM has to tell its present heap, if its counters have an older one to show.
const PATIENCE: Duration = Duration::from_secs(2);

impl Inspector {
    /// Never attaches.
    pub fn counters(&self) -> Result<Counters> {
        match self.client.counter_file() {
            Err(Error::NoCounters { .. }) => self.counters_from_memory(),
            file => file?.read(),
        }
    }

    pub fn counters_from_memory(&self) -> Result<Counters> {
        let missing = |reason| Error::NoCounters {
            pid: self.client.pid(),
            reason,
        };
        match self.read(Reader::counters) {
            Ok(Some(counters)) => Ok(counters),
            Ok(None) => Err(missing("it runs with -XX:-UsePerfData".into())),
            Err(error @ (Error::PtraceDenied { .. } | Error::UnknownLayout { .. })) => {
                Err(missing(format!("it has no hsperfdata file, and {error}")))
            }
            Err(error) => Err(error),
        }
    }

    /// Attaches only for heap figures that neither the counters nor the memory give.
    pub fn stats(&self) -> Result<Stats> {
        let counters = match self.counters() {
            Err(missing @ Error::NoCounters { .. }) => {
                self.client.options.step(format_args!("{missing}"));
                return ask_for_stats(&self.client.call(), missing);
            }
            counters => counters?,
        };
        let mut stats = self.client.memory.present_stats(&counters);
        if stats.has_stale_heap()
            && let Ok(Some(usage)) = self.client.call_within(PATIENCE).cautious().heap_usage()
        {
            stats.update_heap(&usage);
        }
        Ok(stats)
    }
}

fn ask_for_stats(call: &Call, missing_counters: Error) -> Result<Stats> {
    let usage = call.heap_usage()?.ok_or(missing_counters)?;
    let mut stats = Stats {
        heap_max: call.max_heap_size()?,
        ..Stats::default()
    };
    stats.update_heap(&usage);
    Ok(stats)
}
