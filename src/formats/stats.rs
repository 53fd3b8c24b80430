//! What a JVM's counters say about its heap, collectors, classes and threads.

use serde::Serialize;

use super::perfdata::Counters;

/// The figures of `jstat -gcutil` and a few more. Each is `None` if this JVM or collector has no such counter.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs)] // Percentages are of current capacity, sizes in bytes, and counts since the start.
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
}

const SPACES: [&str; 4] = ["0.space.0", "0.space.1", "0.space.2", "1.space.0"];

impl From<&Counters> for Stats {
    fn from(counters: &Counters) -> Self {
        let count = |name: &str| u64::try_from(counters.number(name)?).ok();
        let sum =
            |values: &[Option<u64>]| values.iter().flatten().copied().reduce(u64::saturating_add);
        let ratio = |part: &str, whole: &str| {
            Some(count(part)? as f64 / count(whole).filter(|&whole| whole > 0)? as f64)
        };
        let percent = |area: &str| {
            ratio(
                &format!("sun.gc.{area}.used"),
                &format!("sun.gc.{area}.capacity"),
            )
            .map(|ratio| ratio * 100.0)
        };
        let gcs = |collector: u8| count(&format!("sun.gc.collector.{collector}.invocations"));
        let seconds = |collector: u8| {
            ratio(
                &format!("sun.gc.collector.{collector}.time"),
                "sun.os.hrt.frequency",
            )
        };
        let spaces = |figure: &str| {
            sum(&SPACES.map(|space| count(&format!("sun.gc.generation.{space}.{figure}"))))
        };
        let classes = |what: &str, shared: &str| {
            sum(&[
                count(&format!("java.cls.{what}Classes")),
                count(&format!("java.cls.shared{shared}Classes")),
            ])
        };
        let [young_max, old_max] =
            [0, 1].map(|generation| count(&format!("sun.gc.generation.{generation}.maxCapacity")));
        Self {
            survivor0_percent: percent("generation.0.space.1"),
            survivor1_percent: percent("generation.0.space.2"),
            eden_percent: percent("generation.0.space.0"),
            old_percent: percent("generation.1.space.0"),
            metaspace_percent: percent("metaspace"),
            class_space_percent: percent("compressedclassspace"),
            young_gcs: gcs(0),
            young_gc_seconds: seconds(0),
            full_gcs: gcs(1),
            full_gc_seconds: seconds(1),
            concurrent_gcs: gcs(2),
            concurrent_gc_seconds: seconds(2),
            gc_seconds: (0..3).filter_map(seconds).reduce(|a, b| a + b),
            // Some collectors publish nothing before their first run, and no heap is empty.
            heap_used: spaces("used").filter(|&used| used > 0),
            heap_committed: spaces("capacity"),
            // Collectors with regions let either generation take the whole heap, give or take some padding.
            heap_max: match (young_max, old_max) {
                (Some(young), Some(old))
                    if young.abs_diff(old) < 64
                        && counters.text("sun.gc.generation.0.name") != Some("new") =>
                {
                    Some(young.min(old) & !63)
                }
                _ => sum(&[young_max, old_max]),
            },
            classes: classes("loaded", "Loaded")
                .map(|loaded| loaded.saturating_sub(classes("unloaded", "Unloaded").unwrap_or(0))),
            threads: count("java.threads.live"),
        }
    }
}
