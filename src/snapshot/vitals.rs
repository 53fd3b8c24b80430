//! What a live JVM uses, and what it may use.

use serde::{Deserialize, Serialize};

/// A JVM's vital signs over a short time. Sizes are in bytes, and each figure is `None` if it
/// could not be had.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Vitals {
    /// The JVM's pid.
    pub pid: u32,
    /// The time over which the shares were measured.
    pub seconds: f64,
    /// The CPU that it used, where 100 is one core.
    pub cpu_percent: Option<f64>,
    /// The cores that it may use.
    pub cpu_limit: Option<f64>,
    /// The share of the time in which it was paused for collections.
    pub gc_percent: Option<f64>,
    /// How many full collections ended in that time.
    pub full_gcs: Option<u64>,
    /// Whether threads had to wait for ZGC to find them memory, which is no pause.
    pub allocation_stalls: bool,
    /// Why the latest collection ran, in the JVM's words.
    pub gc_cause: Option<String>,
    /// The heap in use, with its garbage.
    pub heap_used: Option<u64>,
    /// The heap that the latest collection left in use.
    pub heap_after_gc: Option<u64>,
    /// The heap that has been taken from the system.
    pub heap_committed: Option<u64>,
    /// The largest that the heap may become.
    pub heap_max: Option<u64>,
    /// Whether the collector has tried all that it can, and the heap is still full.
    pub heap_stays_full: bool,
    /// The process's resident memory.
    pub rss_bytes: Option<u64>,
    /// The part of it that is the heap.
    pub heap_resident_bytes: Option<u64>,
    /// The capacity of all direct byte buffers.
    pub direct_bytes: Option<u64>,
    /// The most that direct byte buffers may take.
    pub direct_limit: Option<u64>,
    /// The metaspace that is committed, or was at the latest collection.
    pub metaspace_bytes: Option<u64>,
    /// The most that the metaspace may take, if that is set.
    pub metaspace_limit: Option<u64>,
    /// The resident part of the code cache.
    pub code_bytes: Option<u64>,
    /// The resident part of the Java threads' stacks.
    pub stack_bytes: Option<u64>,
    /// The memory limit of its container.
    pub memory_limit: Option<u64>,
    /// What counts against that limit and cannot be reclaimed, of all processes in the container.
    pub memory_charged: Option<u64>,
    /// The process's threads.
    pub threads: Option<u64>,
    /// The limit on threads that is nearest to being reached.
    pub thread_limit: Option<Limit>,
    /// The process's file descriptors.
    pub open_files: Option<u64>,
    /// The most that it may have.
    pub open_files_limit: Option<u64>,
    /// Whether it was held up at or before a safepoint.
    pub stuck_at_safepoint: bool,
    /// The nids of the threads that went on using CPU meanwhile.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub running_past_safepoint: Vec<u64>,
    /// Whether the process was stopped or frozen.
    pub halted: bool,
    /// The executors whose workers were all busy.
    pub executors: Vec<Executor>,
    /// Why these figures were taken, if an alarm of `watch` led to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger: Option<Trigger>,
}

/// An event of `watch`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trigger {
    /// Its name, such as `gc` or `killed`.
    pub event: String,
    /// What was seen.
    pub message: String,
}

/// A limit that the JVM may share with other processes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Limit {
    /// How much of it they all use.
    pub used: u64,
    /// The limit.
    pub limit: u64,
    /// Where it is set, such as `ulimit -u`.
    pub setting: String,
}

/// What a `ThreadPoolExecutor` says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Executor {
    /// The id of one of its workers.
    pub worker: u64,
    /// How many workers it may have.
    pub max_workers: u64,
    /// How many tasks wait for a worker, if its kind of queue tells.
    pub queued: Option<u64>,
}

impl Vitals {
    /// The resident memory that is none of the parts which are known.
    pub fn other_bytes(&self) -> Option<u64> {
        let parts = [
            Some(self.heap_resident_bytes?),
            self.direct_bytes,
            self.metaspace_bytes,
            self.code_bytes,
            self.stack_bytes,
        ];
        let known = parts.into_iter().flatten().fold(0, u64::saturating_add);
        Some(self.rss_bytes?.saturating_sub(known))
    }
}
