//! What a JVM's counters say about its heap, collectors, classes and threads.

use serde::Serialize;

use super::heap_usage::{HeapUsage, Parts, Space};
use super::perfdata::Counters;

/// The figures of `jstat -gcutil` and a few more. Each is `None` if this JVM or collector has no
/// such counter.
///
/// Percentages are of the current capacity, sizes are in bytes, and counts and times are totals
/// since the JVM started.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
#[non_exhaustive]
pub struct Stats {
    pub survivor0_percent: Option<f64>,
    pub survivor1_percent: Option<f64>,
    pub eden_percent: Option<f64>,
    pub old_percent: Option<f64>,
    pub metaspace_percent: Option<f64>,
    pub class_space_percent: Option<f64>,
    pub young_gcs: Option<u64>,
    pub young_gc_seconds: Option<f64>,
    pub full_gcs: Option<u64>,
    pub full_gc_seconds: Option<f64>,
    pub concurrent_gcs: Option<u64>,
    pub concurrent_gc_seconds: Option<f64>,
    pub gc_seconds: Option<f64>,
    pub heap_used: Option<u64>,
    pub heap_committed: Option<u64>,
    pub heap_max: Option<u64>,
    pub classes: Option<u64>,
    pub threads: Option<u64>,
    /// The names of the fields that are not the present figures, but those of the last collection.
    pub as_of_last_gc: Vec<&'static str>,
}

impl Stats {
    pub(crate) fn has_stale_heap(&self) -> bool {
        self.as_of_last_gc.contains(&"heap_used")
    }

    /// Takes over the present figures of the heap.
    pub(crate) fn update_heap(&mut self, usage: &HeapUsage) {
        let percent = |space: Space| Some(ratio(space.used, space.capacity)? * 100.0);
        let mut updated = vec!["heap_used"];
        self.heap_used = Some(usage.used);
        if usage.committed.is_some() {
            self.heap_committed = usage.committed;
            updated.push("heap_committed");
        }
        if let Parts::Spaces { eden, old } = usage.parts {
            self.eden_percent = percent(eden);
            self.old_percent = percent(old);
            updated.extend(["eden_percent", "old_percent"]);
        }
        self.as_of_last_gc.retain(|name| !updated.contains(name));
    }
}

// The spaces and collectors, as the counters name them.
const EDEN: &str = "generation.0.space.0";
const SURVIVOR_0: &str = "generation.0.space.1";
const SURVIVOR_1: &str = "generation.0.space.2";
const OLD: &str = "generation.1.space.0";
const YOUNG_GC: &str = "collector.0";
const FULL_GC: &str = "collector.1";
const CONCURRENT_GC: &str = "collector.2";

/// A collector with regions adds a few bytes to its capacities, but fewer than this.
const PADDING_LIMIT: u64 = 64;

impl From<&Counters> for Stats {
    fn from(counters: &Counters) -> Self {
        let figures = Figures(counters);
        let collectors = [YOUNG_GC, FULL_GC, CONCURRENT_GC];
        let seconds = collectors.map(|collector| figures.seconds(collector));
        let [young_gc_seconds, full_gc_seconds, concurrent_gc_seconds] = seconds;
        Self {
            survivor0_percent: figures.percent_used(SURVIVOR_0),
            survivor1_percent: figures.percent_used(SURVIVOR_1),
            eden_percent: figures.percent_used(EDEN),
            old_percent: figures.percent_used(OLD),
            metaspace_percent: figures.percent_used("metaspace"),
            class_space_percent: figures.percent_used("compressedclassspace"),
            young_gcs: figures.gc(YOUNG_GC, "invocations"),
            young_gc_seconds,
            full_gcs: figures.gc(FULL_GC, "invocations"),
            full_gc_seconds,
            concurrent_gcs: figures.gc(CONCURRENT_GC, "invocations"),
            concurrent_gc_seconds,
            gc_seconds: seconds.into_iter().flatten().reduce(|a, b| a + b),
            // Some collectors publish nothing before their first run, and no heap is empty.
            heap_used: figures.heap("used").filter(|&used| used > 0),
            heap_committed: figures.heap("capacity"),
            heap_max: figures.heap_max(),
            classes: figures.classes(),
            threads: figures.count("java.threads.live"),
            as_of_last_gc: figures.stale_fields(),
        }
    }
}

/// From JDK 25 on, Serial and Parallel update their counters only at a collection.
pub(super) fn shows_eden_as_left(counters: &Counters) -> bool {
    let figures = Figures(counters);
    figures.has_fixed_generations() && !figures.has_sampler()
}

struct Figures<'a>(&'a Counters);

impl Figures<'_> {
    fn count(&self, name: &str) -> Option<u64> {
        self.0.number(name)?.try_into().ok()
    }

    fn gc(&self, subject: &str, figure: &str) -> Option<u64> {
        self.count(&format!("sun.gc.{subject}.{figure}"))
    }

    fn percent_used(&self, space: &str) -> Option<f64> {
        Some(ratio(self.gc(space, "used")?, self.gc(space, "capacity")?)? * 100.0)
    }

    fn seconds(&self, collector: &str) -> Option<f64> {
        let ticks = self.gc(collector, "time")?;
        ratio(ticks, self.count("sun.os.hrt.frequency")?)
    }

    /// A figure, summed over the heap's spaces.
    fn heap(&self, figure: &str) -> Option<u64> {
        sum([EDEN, SURVIVOR_0, SURVIVOR_1, OLD].map(|space| self.gc(space, figure)))
    }

    fn heap_max(&self) -> Option<u64> {
        let young = self.gc("generation.0", "maxCapacity");
        let old = self.gc("generation.1", "maxCapacity");
        // A collector with regions lets either generation take the whole heap. Fixed
        // generations may be of the same size by chance.
        if let (Some(young), Some(old)) = (young, old)
            && young.abs_diff(old) < PADDING_LIMIT
            && !self.has_fixed_generations()
        {
            let padded = young.min(old);
            return Some(padded - padded % PADDING_LIMIT);
        }
        // From JDK 28 on, Parallel lets its old generation grow into the young one.
        let is_parallel = self.0.text("sun.gc.policy.name") == Some("ParScav:MSC");
        if is_parallel && self.feature_version() >= Some(28) {
            return old;
        }
        sum([young, old])
    }

    fn feature_version(&self) -> Option<u32> {
        let version = self.0.text("java.property.java.vm.specification.version")?;
        version.parse().ok()
    }

    /// The counters of the metaspace change only at a collection, and under some collectors those
    /// of the heap do too.
    fn stale_fields(&self) -> Vec<&'static str> {
        let mut stale = Vec::new();
        if self.is_zgc() || shows_eden_as_left(self.0) {
            stale.extend(["eden_percent", "old_percent", "heap_used", "heap_committed"]);
        }
        stale.extend(["metaspace_percent", "class_space_percent"]);
        stale
    }

    /// In JDK 11 ZGC has no collector counters, but no other heap is just an "old" generation.
    fn is_zgc(&self) -> bool {
        let name = |subject| self.0.text(&format!("sun.gc.{subject}.name"));
        let is_all_old = name("generation.0").is_none() && name("generation.1") == Some("old");
        is_all_old || name(CONCURRENT_GC).is_some_and(|name| name.starts_with('Z'))
    }

    /// Serial, Parallel and CMS call their young generation "new".
    fn has_fixed_generations(&self) -> bool {
        self.0.text("sun.gc.generation.0.name") == Some("new")
    }

    /// Before JDK 25 a task samples fixed generations every 50 ms, and a clock with them
    /// (statSampler.cpp).
    fn has_sampler(&self) -> bool {
        self.count("sun.os.hrt.ticks").is_some()
    }

    /// The classes that are loaded now.
    fn classes(&self) -> Option<u64> {
        let total = |names: [&str; 2]| sum(names.map(|name| self.count(name)));
        let loaded = total(["java.cls.loadedClasses", "java.cls.sharedLoadedClasses"])?;
        let unloaded = total(["java.cls.unloadedClasses", "java.cls.sharedUnloadedClasses"]);
        Some(loaded.saturating_sub(unloaded.unwrap_or(0)))
    }
}

/// The sum of the values that are there, if any is.
fn sum(values: impl IntoIterator<Item = Option<u64>>) -> Option<u64> {
    values.into_iter().flatten().reduce(u64::saturating_add)
}

fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}
