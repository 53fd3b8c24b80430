//! Which threads use CPU now. A dump's `cpu=` is a lifetime total, so this compares two samples of
//! `/proc`.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Inspector;
use crate::error::Result;
use crate::process::Process;
use crate::snapshot::{HotThread, Snapshot, Stack};

/// Each thread's CPU time at one moment.
pub struct CpuSample {
    taken: Instant,
    times: HashMap<u32, Duration>,
}

impl Inspector {
    pub fn hot_threads(
        &self,
        interval: Duration,
        dump: impl FnOnce() -> Result<Snapshot>,
    ) -> Result<Vec<HotThread>> {
        let before = CpuSample::take(&self.client.process);
        self.client.sleep(interval)?;
        let mut hot = before.busy_since(&self.client.process);
        name_threads(&mut hot, &dump()?);
        Ok(hot)
    }
}

impl CpuSample {
    pub fn take(process: &Process) -> Self {
        let taken = Instant::now();
        let mut times = HashMap::new();
        for tid in process.task_ids() {
            if let Ok(time) = process.task_cpu_time(tid) {
                times.insert(tid, time);
            }
        }
        Self { taken, times }
    }

    /// The threads that have used CPU since this sample, the busiest first, under the kernel's
    /// names.
    pub fn busy_since(&self, process: &Process) -> Vec<HotThread> {
        let now = Self::take(process);
        let mut hot = Vec::new();
        for (&tid, time) in &now.times {
            let used = time.saturating_sub(self.times.get(&tid).copied().unwrap_or_default());
            if used.is_zero() {
                continue;
            }
            let Ok(status) = process.task_status(tid) else {
                continue;
            };
            // The kernel counts in ticks, which can add up to a little more than the interval.
            let share = used.div_duration_f64(now.taken - self.taken).min(1.0);
            hot.push(HotThread {
                name: status.name,
                tid,
                nid: status.inner_tid,
                cpu_percent: (share * 1000.0).round() / 10.0,
                state: None,
                frames: Stack::default(),
            });
        }
        hot.sort_by(|a, b| {
            b.cpu_percent
                .total_cmp(&a.cpu_percent)
                .then(a.tid.cmp(&b.tid))
        });
        hot
    }
}

/// Gives the hot threads their full names, states and stacks from a dump.
pub fn name_threads(hot: &mut [HotThread], snapshot: &Snapshot) {
    let by_nid: HashMap<_, _> = snapshot
        .threads
        .iter()
        .map(|thread| (thread.nid, thread))
        .collect();
    for hot in hot {
        if let Some(thread) = by_nid.get(&Some(hot.nid.into())) {
            hot.name = thread.name.clone();
            hot.state = thread.state;
            hot.frames = thread.frames.clone();
        }
    }
}
