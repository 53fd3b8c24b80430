//! Judging and wording the vital signs.

use crate::snapshot::Vitals;

/// Whether collections have taken over. One long pause does not show that.
pub fn thrashes(vitals: &Vitals) -> bool {
    let share = vitals.gc_percent.unwrap_or(0.0);
    let is_repeated = vitals.full_gcs.is_some_and(|full| full > 1);
    vitals.heap_stays_full && (share >= 25.0 || vitals.allocation_stalls)
        || is_repeated && share >= 50.0
}

/// What collections cost the application, in words.
pub fn gc_cost(vitals: &Vitals) -> String {
    if vitals.allocation_stalls {
        return "threads stall until collections find them memory".into();
    }
    format!(
        "collections take {:.0}% of the time",
        vitals.gc_percent.unwrap_or(0.0)
    )
}

/// The known parts of the resident memory, by name.
pub fn resident_parts(vitals: &Vitals) -> Vec<(&'static str, u64)> {
    let parts = [
        ("heap", vitals.heap_resident_bytes),
        ("direct buffers", vitals.direct_bytes),
        ("metaspace", vitals.metaspace_bytes),
        ("code", vitals.code_bytes),
        ("stacks", vitals.stack_bytes),
        ("the rest", vitals.other_bytes()),
    ];
    parts
        .into_iter()
        .filter_map(|(name, bytes)| Some((name, bytes?)))
        .collect()
}

pub fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}
