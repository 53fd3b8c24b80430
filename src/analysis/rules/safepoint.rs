//! A JVM that is held up at or before a safepoint.

use super::Findings;
use crate::analysis::observations::{Observations, Observed};
use crate::analysis::{Finding, FindingKind};
use crate::snapshot::ThreadState;

/// Tells whether the JVM is held up.
pub fn find(seen: &Observations, findings: &mut Findings) -> bool {
    let Some(vitals) = seen.vitals() else {
        return false;
    };
    if vitals.halted {
        let title = "the whole process is stopped or frozen".into();
        let mut finding = Finding::problem(FindingKind::Stuck, title, Vec::new());
        finding.next = Some(seen.command("doctor"));
        findings.add(finding);
    }
    if !vitals.stuck_at_safepoint {
        return false;
    }
    let is_holder = |seen: &Observed| {
        runs_java(seen)
            && seen
                .thread
                .nid
                .is_some_and(|nid| vitals.running_past_safepoint.contains(&nid))
    };
    let holders: Vec<_> = seen.threads.iter().copied().filter(is_holder).collect();
    let mut title = "the JVM is stuck at a safepoint, and no Java code can run".to_owned();
    let mut details = Vec::new();
    if let [first, others @ ..] = &holders[..] {
        title = format!(
            "\"{}\" keeps the JVM from a safepoint",
            first.thread.label()
        );
        if let Some(place) = first.place() {
            title += &format!(", in {place}");
        }
        for other in others.iter().take(3) {
            details.push(format!(
                "\"{}\" still {} too",
                other.thread.label(),
                other.doing(1)
            ));
        }
        details.push("every other thread has stopped, and waits for it".into());
        details.push(
            "a compiled loop over an int may not poll: see -XX:+UseCountedLoopSafepoints".into(),
        );
    } else {
        details.push(
            "the JVM's own thread may be writing to a pipe that is full, or to a slow disk".into(),
        );
    }
    let mut finding = Finding::problem(FindingKind::Safepoint, title, details);
    finding.add_threads(&holders);
    finding.next = Some(seen.command("threaddump --force"));
    findings.add(finding);
    true
}

/// A thread in native code runs on without holding up a safepoint.
fn runs_java(seen: &Observed) -> bool {
    let is_in_java = seen
        .thread
        .frames
        .first()
        .is_some_and(|top| !top.is_native());
    seen.thread.state == Some(ThreadState::Runnable) && is_in_java
}
