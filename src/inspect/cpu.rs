//! Which threads use CPU now. A dump's `cpu=` is a lifetime total, so this compares two samples of `/proc`.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::error::Result;
use crate::jvm::Jvm;
use crate::snapshot::{Snapshot, Stack, ThreadState};

/// A thread that has used CPU.
#[derive(Clone, Debug, Serialize)]
pub struct HotThread {
    /// Its full name, or the kernel's if the dump does not list it.
    pub name: String,
    /// Its thread id in our pid namespace.
    pub tid: u32,
    /// Its thread id in the JVM's.
    pub nid: u32,
    /// Its share of one core.
    pub cpu_percent: f64,
    /// Its state, if it is a Java thread.
    pub state: Option<ThreadState>,
    /// Its stack just after the interval.
    pub frames: Stack,
}

/// Each thread's CPU time at one moment.
pub(crate) struct CpuSample {
    taken: Instant,
    times: HashMap<u32, Duration>,
}

impl Jvm {
    /// Watches the threads for `interval`, and gives those that used CPU, the busiest first.
    ///
    /// `dump` is called afterwards for their names and stacks: [`Jvm::threads`] or [`Jvm::forced_threads`].
    pub fn hot_threads(
        &self,
        interval: Duration,
        dump: impl FnOnce() -> Result<Snapshot>,
    ) -> Result<Vec<HotThread>> {
        let before = self.cpu_sample();
        self.sleep(interval)?;
        let mut hot = self.busy_since(&before);
        name_threads(&mut hot, &dump()?);
        Ok(hot)
    }

    pub(crate) fn cpu_sample(&self) -> CpuSample {
        let (process, taken) = (self.process(), Instant::now());
        CpuSample {
            taken,
            times: process
                .task_ids()
                .filter_map(|tid| Some((tid, process.task_cpu_time(tid).ok()?)))
                .collect(),
        }
    }

    pub(crate) fn busy_since(&self, before: &CpuSample) -> Vec<HotThread> {
        let now = self.cpu_sample();
        let hot_thread = |(&tid, time): (&u32, &Duration)| {
            let used = time
                .checked_sub(before.times.get(&tid).copied().unwrap_or_default())
                .filter(|used| !used.is_zero())?;
            let status = self.process().task_status(tid).ok()?;
            // The kernel counts in ticks, which can add up to a little more than the interval.
            let share = used.div_duration_f64(now.taken - before.taken).min(1.0);
            Some(HotThread {
                name: status.name,
                tid,
                nid: status.inner_tid,
                cpu_percent: (share * 1000.0).round() / 10.0,
                state: None,
                frames: Stack::default(),
            })
        };
        let mut hot: Vec<_> = now.times.iter().filter_map(hot_thread).collect();
        hot.sort_by(|a, b| {
            b.cpu_percent
                .total_cmp(&a.cpu_percent)
                .then(a.tid.cmp(&b.tid))
        });
        hot
    }
}

pub(crate) fn name_threads(hot: &mut [HotThread], snapshot: &Snapshot) {
    let by_nid: HashMap<_, _> = snapshot
        .threads
        .iter()
        .filter_map(|thread| Some((thread.nid?, thread)))
        .collect();
    for hot in hot {
        if let Some(thread) = by_nid.get(&hot.nid.into()) {
            (hot.name, hot.state, hot.frames) =
                (thread.name.clone(), thread.state, thread.frames.clone());
        }
    }
}

impl HotThread {
    /// A table of threads, each with its innermost frames.
    pub fn table(threads: &[Self]) -> String {
        const FRAMES_SHOWN: usize = 4;
        let safe = |text: &str| crate::report::escape_controls(text, &[]);
        let mut table = format!("{:>5} {:>8}  {:13}  NAME\n", "CPU%", "TID", "STATE");
        for thread in threads {
            let state = thread.state.map_or("-".into(), |state| state.to_string());
            table += &format!(
                "{:5.1} {:8}  {state:13}  {}\n",
                thread.cpu_percent,
                thread.tid,
                safe(&thread.name)
            );
            // The application's innermost frame is shown however deep it lies.
            let own = thread.frames.iter().position(|frame| !frame.is_jdk());
            for (depth, frame) in thread
                .frames
                .iter()
                .enumerate()
                .filter(|&(depth, _)| depth < FRAMES_SHOWN || Some(depth) == own)
            {
                table += &format!(
                    "{:16}{}at {}\n",
                    "",
                    if depth > FRAMES_SHOWN { "... " } else { "" },
                    safe(&frame.to_string())
                );
            }
        }
        table
    }
}
