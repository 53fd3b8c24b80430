//! The vital signs in a few rows.

use crate::analysis::vitals::{resident_parts, size};
use crate::snapshot::Vitals;

/// Each row's label and figures. What is not known is left out.
pub fn rows(vitals: &Vitals) -> Vec<(&'static str, String)> {
    let trigger = vitals
        .trigger
        .as_ref()
        .map(|it| format!("{}: {}", it.event, it.message));
    let mut rows = vec![
        ("Trigger", trigger.unwrap_or_default()),
        ("CPU", cpu(vitals).join("; ")),
        ("Heap", heap(vitals).join(", ")),
        ("Memory", memory(vitals)),
        ("Limits", limits(vitals).join(", ")),
    ];
    rows.retain(|(_, figures)| !figures.is_empty());
    rows
}

fn cpu(vitals: &Vitals) -> Vec<String> {
    let mut parts = Vec::new();
    if let Some(used) = vitals.cpu_percent {
        let limit = vitals
            .cpu_limit
            .map(|cores| format!(" of {:.0}%", cores * 100.0));
        parts.push(format!(
            "{used:.0}%{} over {:.1} s",
            limit.unwrap_or_default(),
            vitals.seconds
        ));
    }
    if let Some(share) = vitals.gc_percent {
        parts.push(format!("GC pauses take {share:.0}% of the time"));
    }
    parts
}

fn heap(vitals: &Vitals) -> Vec<String> {
    let figures = [
        (vitals.heap_used, "used"),
        (vitals.heap_after_gc, "after GC"),
        (vitals.heap_max, "at most"),
    ];
    let worded = |(bytes, what): (Option<u64>, &str)| Some(format!("{} {what}", size(bytes?)));
    figures.into_iter().filter_map(worded).collect()
}

fn memory(vitals: &Vitals) -> String {
    let Some(resident) = vitals.rss_bytes else {
        return String::new();
    };
    let mut text = format!("{} resident", size(resident));
    if let Some(limit) = vitals.memory_limit {
        text += &format!(", of a limit of {}", size(limit));
    }
    for (index, (name, bytes)) in resident_parts(vitals).into_iter().enumerate() {
        let separator = if index == 0 { ':' } else { ',' };
        text += &format!("{separator} {name} {}", size(bytes));
    }
    text
}

fn limits(vitals: &Vitals) -> Vec<String> {
    let mut parts = Vec::new();
    if let Some(threads) = vitals.threads {
        let limit = vitals
            .thread_limit
            .as_ref()
            .map(|limit| format!(" of {}", limit.limit));
        parts.push(format!("{threads}{} threads", limit.unwrap_or_default()));
    }
    if let Some(files) = vitals.open_files {
        let limit = vitals.open_files_limit.map(|limit| format!(" of {limit}"));
        parts.push(format!("{files}{} open files", limit.unwrap_or_default()));
    }
    parts
}
