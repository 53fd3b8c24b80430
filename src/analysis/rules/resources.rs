//! What the vital signs show: collections that take the time, and memory or limits that run out.

use super::Findings;
use crate::analysis::observations::Observations;
use crate::analysis::vitals::{gc_cost, percent, resident_parts, size, thrashes};
use crate::analysis::{Finding, FindingKind, Severity, count};
use crate::snapshot::Vitals;

/// The percentages of the time, or of a limit, from which there is something to say.
const MUCH_GC: f64 = 25.0;
const NEARLY_FULL: f64 = 80.0;
const FULL: f64 = 90.0;

const FIND_HOLDERS: &str = "inspectheap --holders";

pub fn find(seen: &Observations, findings: &mut Findings) {
    let Some(vitals) = seen.vitals() else {
        return;
    };
    if let Some(finding) = ending(vitals, seen.snapshot.crash.is_some()) {
        findings.add_weighing(finding, usize::MAX);
        // No command can tell more of a JVM that has gone.
        return;
    }
    if let Some(finding) = gc(vitals) {
        // The JDK asks for a collection whenever a direct buffer does not fit (Bits.java).
        if direct_buffers(vitals).is_some() && !vitals.heap_stays_full {
            findings.add_last(finding);
        } else {
            findings.add(finding);
        }
    }
    for rule in [
        heap,
        direct_buffers,
        metaspace,
        container,
        threads,
        descriptors,
    ] {
        if let Some(finding) = rule(vitals) {
            findings.add(finding);
        }
    }
    if let Some(finding) = sizing(vitals) {
        findings.add_last(finding);
    }
}

fn finding(
    kind: FindingKind,
    is_wrong: bool,
    title: String,
    details: Vec<String>,
    next: String,
) -> Option<Finding> {
    let mut finding = Finding::new(kind, Severity::problem_if(is_wrong), title, details);
    finding.next = Some(next);
    Some(finding)
}

fn command(vitals: &Vitals, arguments: &str) -> String {
    format!("rattach {} {arguments}", vitals.pid)
}

/// How the JVM has ended, if only `watch` has seen that.
fn ending(vitals: &Vitals, has_crash_report: bool) -> Option<Finding> {
    let trigger = vitals.trigger.as_ref()?;
    let (kind, details) = match &*trigger.event {
        "killed" => (
            FindingKind::Memory,
            largest_part(vitals).into_iter().collect(),
        ),
        "crashed" if !has_crash_report => (FindingKind::Crash, Vec::new()),
        _ => return None,
    };
    Some(Finding::problem(kind, trigger.message.clone(), details))
}

fn largest_part(vitals: &Vitals) -> Option<String> {
    // Unless the heap is known, the parts do not add up.
    vitals.heap_resident_bytes?;
    let (name, bytes) = resident_parts(vitals)
        .into_iter()
        .max_by_key(|(_, bytes)| *bytes)?;
    Some(format!(
        "the largest part of this JVM's {} is {name}, with {}",
        size(vitals.rss_bytes?),
        size(bytes)
    ))
}

fn gc(vitals: &Vitals) -> Option<Finding> {
    if vitals.gc_percent? < MUCH_GC && !vitals.allocation_stalls {
        return None;
    }
    let mut details = Vec::new();
    if let Some(full @ 1..) = vitals.full_gcs {
        details.push(format!(
            "{} in {:.1} s",
            count(full as usize, "full collection"),
            vitals.seconds
        ));
    }
    if let (Some(left), Some(max)) = (vitals.heap_after_gc, vitals.heap_max) {
        details.push(format!("they leave {} of {} in use", size(left), size(max)));
    }
    if let Some(cause) = &vitals.gc_cause {
        details.push(format!("the cause of the latest: {cause}"));
    }
    let title = gc_cost(vitals);
    let next = if vitals.heap_stays_full {
        FIND_HOLDERS
    } else {
        "stat"
    };
    finding(
        FindingKind::Gc,
        thrashes(vitals),
        title,
        details,
        command(vitals, next),
    )
}

fn heap(vitals: &Vitals) -> Option<Finding> {
    let (left, max) = (vitals.heap_after_gc?, vitals.heap_max?);
    let share = percent(left, max);
    if !vitals.heap_stays_full && share < FULL {
        return None;
    }
    let title = format!(
        "the heap is {share:.0}% full after GC: {} of {}",
        size(left),
        size(max)
    );
    let detail = if vitals.heap_stays_full {
        "the collector cannot make room: a leak, or too small a heap"
    } else {
        "some of that may be garbage that only a full collection finds"
    };
    finding(
        FindingKind::Memory,
        vitals.heap_stays_full,
        title,
        vec![detail.into()],
        command(vitals, FIND_HOLDERS),
    )
}

fn direct_buffers(vitals: &Vitals) -> Option<Finding> {
    let (used, limit) = (vitals.direct_bytes?, vitals.direct_limit?);
    if percent(used, limit) < NEARLY_FULL {
        return None;
    }
    let title = format!(
        "direct buffers take {} of the {} that they may",
        size(used),
        size(limit)
    );
    let detail = "at -XX:MaxDirectMemorySize the JVM collects, and then throws OutOfMemoryError";
    finding(
        FindingKind::Memory,
        percent(used, limit) >= FULL,
        title,
        vec![detail.into()],
        command(vitals, FIND_HOLDERS),
    )
}

fn metaspace(vitals: &Vitals) -> Option<Finding> {
    let (used, limit) = (vitals.metaspace_bytes?, vitals.metaspace_limit?);
    if percent(used, limit) < FULL {
        return None;
    }
    let title = format!(
        "the metaspace takes {} of the {} that it may",
        size(used),
        size(limit)
    );
    let detail = "-XX:MaxMetaspaceSize is too small, or class loaders leak";
    finding(
        FindingKind::Memory,
        true,
        title,
        vec![detail.into()],
        command(vitals, "jcmd VM.classloader_stats"),
    )
}

fn container(vitals: &Vitals) -> Option<Finding> {
    let (used, limit) = (vitals.memory_charged?, vitals.memory_limit?);
    let share = percent(used, limit);
    if share < NEARLY_FULL {
        return None;
    }
    let title = format!(
        "the container is {share:.0}% full: {} of {}",
        size(used),
        size(limit)
    );
    let mut details = Vec::from_iter(largest_part(vitals));
    if let Some(rss) = vitals.rss_bytes
        && used > rss.saturating_add(limit / 10)
    {
        details.push(format!(
            "other processes, and files in memory, take {}",
            size(used - rss)
        ));
    }
    let has_objects = vitals.heap_resident_bytes.max(vitals.direct_bytes) > vitals.other_bytes();
    let next = if has_objects {
        FIND_HOLDERS
    } else {
        "jcmd VM.native_memory summary"
    };
    details.push("at the limit the kernel kills it, with no OutOfMemoryError".into());
    finding(
        FindingKind::Memory,
        share >= FULL,
        title,
        details,
        command(vitals, next),
    )
}

/// This is not yet the cause of anything, so it must not come before one.
fn sizing(vitals: &Vitals) -> Option<Finding> {
    let (max, limit) = (vitals.heap_max?, vitals.memory_limit?);
    if max < limit {
        return None;
    }
    let title = format!(
        "the heap may grow to {}, past the container's limit of {}",
        size(max),
        size(limit)
    );
    let detail = "the kernel will kill the JVM before its heap is full: lower -Xmx";
    finding(
        FindingKind::Memory,
        true,
        title,
        vec![detail.into()],
        command(vitals, "printflag MaxHeapSize"),
    )
}

fn threads(vitals: &Vitals) -> Option<Finding> {
    let limit = vitals.thread_limit.as_ref()?;
    let share = percent(limit.used, limit.limit);
    if share < NEARLY_FULL {
        return None;
    }
    let title = format!(
        "{} of {} threads are in use ({})",
        limit.used, limit.limit, limit.setting
    );
    let detail = format!(
        "this JVM has {}; at the limit, starting one throws OutOfMemoryError",
        vitals.threads?
    );
    finding(
        FindingKind::Limit,
        share >= FULL,
        title,
        vec![detail],
        command(vitals, "threaddump --force"),
    )
}

fn descriptors(vitals: &Vitals) -> Option<Finding> {
    let (used, limit) = (vitals.open_files?, vitals.open_files_limit?);
    let share = percent(used, limit);
    if share < NEARLY_FULL {
        return None;
    }
    let title = format!("{used} of {limit} file descriptors are in use (ulimit -n)");
    let detail = "at the limit it can neither accept a connection nor open a file";
    let next = format!("ls -l /proc/{}/fd", vitals.pid);
    finding(
        FindingKind::Limit,
        share >= FULL,
        title,
        vec![detail.into()],
        next,
    )
}
