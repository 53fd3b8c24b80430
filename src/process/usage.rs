//! How much a process uses of what it may.

use std::collections::HashMap;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use nix::fcntl::OFlag;
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use procfs::{Current, LoadAverage};

use super::TargetFs;
use super::limits::{finite, sysctl, threads_of_user};

/// The pages that one read of `pagemap` covers. The kernel holds the process's memory lock for no
/// more than these at a time, whereas `smaps` holds it for a whole mapping.
const WINDOW_PAGES: u64 = 512;
/// Of more windows than this, an even sample is read.
const MOST_WINDOWS: u64 = 4096;

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub used: u64,
    pub limit: u64,
}

impl Usage {
    pub fn headroom(self) -> u64 {
        self.limit.saturating_sub(self.used)
    }
}

impl TargetFs<'_> {
    /// The limit on threads that has least to spare, and where it is set.
    pub fn thread_usage(&self) -> Option<(Usage, &'static str)> {
        let mut limits = Vec::new();
        for group in self.cgroups("pids") {
            if let (Some(used), Some(limit)) =
                (group.number("pids.current"), group.number("pids.max"))
            {
                limits.push((Usage { used, limit }, "pids.max of its cgroup"));
            }
        }
        let on_the_machine = LoadAverage::current().ok().map(|load| u64::from(load.max));
        for setting in ["kernel.threads-max", "kernel.pid_max"] {
            if let (Some(used), Some(limit)) = (on_the_machine, sysctl(setting)) {
                limits.push((Usage { used, limit }, setting));
            }
        }
        if let Some(limit) = self
            .limits()
            .and_then(|limits| finite(limits.max_processes.soft_limit))
            && !self.is_exempt_from_nproc()
        {
            let (used, _) = threads_of_user(self.status.real_uid);
            limits.push((Usage { used, limit }, "ulimit -u"));
        }
        limits.into_iter().min_by_key(|(usage, _)| usage.headroom())
    }

    pub fn descriptor_limit(&self) -> Option<u64> {
        finite(self.limits()?.max_open_files.soft_limit)
    }

    /// How many cores the process may use, by its affinity and its quota.
    pub fn cores(&self) -> Option<f64> {
        let allowed = sched_getaffinity(Pid::from_raw(self.pid() as i32)).ok()?;
        let count = (0..CpuSet::count())
            .filter(|&cpu| allowed.is_set(cpu) == Ok(true))
            .count();
        Some(self.cpu_limit().unwrap_or(f64::MAX).min(count as f64))
    }

    /// The exact CPU time of each thread, by its id in the process's own namespace.
    pub fn run_times(&self) -> HashMap<u32, Duration> {
        let is_nested = self.status.inner_pid != self.pid();
        let mut times = HashMap::new();
        for tid in self.process.task_ids() {
            let Ok(text) = self.process.read(&format!("task/{tid}/schedstat")) else {
                continue;
            };
            let text = String::from_utf8_lossy(&text);
            let Some(Ok(nanos @ 1..)) = text.split(' ').next().map(str::parse) else {
                continue;
            };
            if !is_nested {
                times.insert(tid, Duration::from_nanos(nanos));
            } else if let Ok(status) = self.process.task_status(tid) {
                times.insert(status.inner_tid, Duration::from_nanos(nanos));
            }
        }
        times
    }

    /// How many bytes of these ranges are resident.
    pub fn resident_bytes(&self, ranges: &[Range<u64>]) -> Option<u64> {
        let name = self.status.entry("pagemap");
        let pagemap = self
            .process
            .open_guarded(&self.status, &name, OFlag::O_RDONLY)
            .ok()?;
        let page = procfs::page_size();
        let pages = |range: &Range<u64>| range.start / page..range.end.max(range.start) / page;
        let windows = |pages: &Range<u64>| (pages.end - pages.start).div_ceil(WINDOW_PAGES);
        let all_windows = ranges
            .iter()
            .map(|range| windows(&pages(range)))
            .fold(0, u64::saturating_add);
        let stride = all_windows.div_ceil(MOST_WINDOWS).max(1);

        let mut entries = [0; 8 * WINDOW_PAGES as usize];
        let mut resident = 0;
        let mut window = 0;
        for pages in ranges.iter().map(pages) {
            while window < windows(&pages) {
                let first = pages.start + window * WINDOW_PAGES;
                let entries = &mut entries[..8 * (pages.end - first).min(WINDOW_PAGES) as usize];
                pagemap.read_exact_at(entries, 8 * first).ok()?;
                // The top bit of an entry says that its page is present.
                let is_present = |entry: &&[u8; 8]| u64::from_ne_bytes(**entry) >> 63 == 1;
                resident += entries.as_chunks().0.iter().filter(is_present).count() as u64;
                window += stride;
            }
            window -= windows(&pages);
        }
        Some((resident * page).saturating_mul(stride))
    }
}
