//! Taking a JVM's vital signs, from `/proc`, its counters and its memory. None of it pauses the JVM.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::Inspector;
use crate::analysis::workers_of_busy_pools;
use crate::detect::safepoint::{self, Safepoint};
use crate::error::Result;
use crate::formats::gc_reading::GcReading;
use crate::formats::heap_info::committed_metaspace;
use crate::formats::perfdata::Counters;
use crate::formats::stats::Stats;
use crate::memory::Reader;
use crate::process::TargetFs;
use crate::snapshot::{Limit, Snapshot, Vitals};

/// The kernel counts CPU time in ticks, so a shorter time gives no share.
pub const LEAST_TIME: Duration = Duration::from_millis(100);

/// A thread that has stopped for a safepoint uses less CPU time than this while we look.
const STOPPED_TIME: Duration = Duration::from_millis(1);
/// How long a JVM that has just answered has to answer again.
const PATIENCE: Duration = Duration::from_secs(1);

/// The vital signs at one time.
#[derive(Clone, Debug, Serialize)]
pub struct Observation {
    pub time: String,
    #[serde(flatten)]
    pub vitals: Vitals,
}

/// The totals at one moment, from which shares of the time are worked out.
pub struct Totals {
    taken: Instant,
    cpu: Duration,
    counters: Option<Counters>,
    gc: Option<GcReading>,
}

impl Totals {
    pub fn take(inspector: &Inspector) -> Result<Self> {
        Self::with(inspector, inspector.counters().ok())
    }

    /// The totals with counters that have just been read.
    pub fn with(inspector: &Inspector, counters: Option<Counters>) -> Result<Self> {
        Ok(Self {
            taken: Instant::now(),
            cpu: inspector.client.process.cpu_time()?,
            gc: counters.as_ref().and_then(GcReading::of),
            counters,
        })
    }

    pub fn age(&self) -> Duration {
        self.taken.elapsed()
    }

    /// The signs that follow from the totals alone.
    pub fn since(&self, earlier: &Self) -> Vitals {
        let wall = self.taken - earlier.taken;
        let percent = |share: f64| (wall >= LEAST_TIME).then_some((share * 1000.0).round() / 10.0);
        let mut vitals = Vitals {
            seconds: wall.as_millis() as f64 / 1000.0,
            cpu_percent: percent(self.cpu.saturating_sub(earlier.cpu).div_duration_f64(wall)),
            ..Vitals::default()
        };
        if let Some(counters) = &self.counters {
            let committed = counters
                .number("sun.gc.metaspace.capacity")
                .filter(|&bytes| bytes > 0);
            vitals.metaspace_bytes = committed.map(i64::unsigned_abs);
        }
        if let (Some(now), Some(before)) = (&self.gc, &earlier.gc) {
            vitals.gc_percent = percent(now.paused_share(before, wall));
            vitals.full_gcs = Some(now.full_collections_since(before));
            vitals.allocation_stalls = now.has_stalled_since(before);
            vitals.gc_cause.clone_from(&now.cause);
            vitals.heap_after_gc = now.surviving();
            vitals.heap_stays_full = now.stays_full();
        }
        vitals
    }
}

impl Inspector {
    /// The vital signs since `start`. `last` is the latest dump, and `has_answered` whether the
    /// JVM gave it.
    pub fn vitals(&self, start: &Totals, last: &Snapshot, has_answered: bool) -> Result<Vitals> {
        let now = Totals::take(self)?;
        let target = self.client.target_fs()?;
        let mut vitals = now.since(start);
        add_memory_and_threads(&mut vitals, &target);
        add_limits(&mut vitals, &target);
        let stats = match &now.counters {
            Some(counters) => self.client.memory.present_stats(counters),
            None if has_answered => self.stats().unwrap_or_default(),
            None => Default::default(),
        };
        // G1 counts nothing as used until it has filled its first region.
        let in_memory = || Some(self.client.memory.glance(Reader::heap_room)?.used);
        vitals.heap_used = stats.heap_used.or_else(in_memory);
        vitals.heap_committed = stats.heap_committed;
        vitals.heap_max = stats.heap_max;
        self.add_footprint(&mut vitals, &target);
        if vitals.heap_resident_bytes.is_none() {
            vitals.heap_resident_bytes = stats
                .heap_committed
                .filter(|&heap| Some(heap) < vitals.rss_bytes);
        }

        let workers = workers_of_busy_pools(last);
        if !workers.is_empty() {
            let read = self.read(|reader, deadline| reader.executors(&workers, deadline));
            vitals.executors = read.unwrap_or_default();
        }
        if has_answered && vitals.metaspace_bytes.is_none() {
            vitals.metaspace_bytes = self.ask_for_metaspace();
        }
        if !has_answered && !vitals.halted {
            self.add_safepoint(&mut vitals, &target, &now);
        }
        Ok(vitals)
    }

    /// The signs that cost little enough to take again and again. The resident memory is split
    /// only where the container is nearly full.
    pub fn cheap_vitals(&self, start: &Totals, now: &Totals) -> Result<Vitals> {
        let target = self.client.target_fs()?;
        let mut vitals = now.since(start);
        add_memory_and_threads(&mut vitals, &target);
        if let Some(counters) = &now.counters {
            let stats = Stats::from(counters);
            vitals.heap_used = stats.heap_used.filter(|_| !stats.has_stale_heap());
            vitals.heap_committed = stats.heap_committed;
            vitals.heap_max = stats.heap_max;
        }
        if vitals.memory_charged > vitals.memory_limit.map(|limit| limit / 4 * 3) {
            self.add_footprint(&mut vitals, &target);
        }
        Ok(vitals)
    }

    /// From JDK 17 on the counter is 0 until the first collection. This form of the command needs
    /// no safepoint (metaspaceDCmd.cpp).
    fn ask_for_metaspace(&self) -> Option<u64> {
        let call = self.client.call_within(PATIENCE).cautious();
        committed_metaspace(&call.text("jcmd", &["VM.metaspace basic scale=1"]).ok()?)
    }

    fn add_safepoint(&self, vitals: &mut Vitals, target: &TargetFs, now: &Totals) {
        let look = || safepoint::observe(target).unwrap_or(Safepoint::None);
        let first = look();
        if first == Safepoint::None {
            return;
        }
        let before = target.run_times();
        let looks = std::iter::once(first).chain(std::iter::repeat_with(look));
        if !safepoint::stays_stuck(looks) || self.has_collected_since(now) {
            return;
        }
        vitals.stuck_at_safepoint = true;
        for (nid, time) in target.run_times() {
            if before
                .get(&nid)
                .is_some_and(|&before| time > before + STOPPED_TIME)
            {
                vitals.running_past_safepoint.push(nid.into());
            }
        }
        vitals.running_past_safepoint.sort_unstable();
    }

    fn has_collected_since(&self, earlier: &Totals) -> bool {
        let last_end = |totals: &Totals| totals.gc.as_ref().map(GcReading::last_end);
        Totals::take(self).is_ok_and(|now| last_end(&now) != last_end(earlier))
    }

    fn add_footprint(&self, vitals: &mut Vitals, target: &TargetFs) {
        let Ok(footprint) = self.read(Reader::footprint) else {
            return;
        };
        vitals.heap_max = footprint.heap_limit.or(vitals.heap_max);
        vitals.heap_resident_bytes = footprint
            .heap
            .and_then(|heap| target.resident_bytes(&[heap]));
        if footprint.is_zgc {
            // The heap of ZGC is shared memory. The older one maps it three times, and the kernel
            // counts each mapping as resident.
            let shared = target.status.shared_memory;
            let heap = shared.min(vitals.heap_committed.unwrap_or(shared));
            vitals.heap_resident_bytes = Some(heap).filter(|&bytes| bytes > 0);
            vitals.rss_bytes = vitals
                .rss_bytes
                .map(|rss| rss.saturating_sub(shared - heap));
        }
        vitals.code_bytes = footprint.code.and_then(|code| target.resident_bytes(&code));
        vitals.stack_bytes = footprint
            .stacks
            .and_then(|stacks| target.resident_bytes(&stacks));
        vitals.direct_bytes = footprint.direct_bytes;
        vitals.direct_limit = footprint.direct_limit.or(vitals.heap_max);
        vitals.metaspace_limit = footprint.metaspace_limit;
    }
}

fn add_memory_and_threads(vitals: &mut Vitals, target: &TargetFs) {
    vitals.pid = target.pid();
    vitals.cpu_limit = target.cores();
    vitals.rss_bytes = Some(target.status.resident).filter(|&bytes| bytes > 0);
    if let Some(memory) = target.memory_usage() {
        vitals.memory_limit = Some(memory.limit);
        vitals.memory_charged = Some(memory.used);
    }
    vitals.threads = Some(target.status.threads.into());
}

fn add_limits(vitals: &mut Vitals, target: &TargetFs) {
    vitals.halted = target.ensure_running().is_err();
    vitals.thread_limit = target.thread_usage().map(|(usage, setting)| Limit {
        used: usage.used,
        limit: usage.limit,
        setting: setting.into(),
    });
    vitals.open_files_limit = target.descriptor_limit();
    let open = target.descriptors_under(vitals.open_files_limit.unwrap_or(u64::MAX));
    // Every JVM has a file open, so none means that we may not list them.
    vitals.open_files = Some(open).filter(|&count| count > 0);
}
