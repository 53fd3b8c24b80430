//! The fatal error of a JVM that has crashed.

use super::Findings;
use crate::analysis::groups::outline;
use crate::analysis::observations::{Observations, Observed};
use crate::analysis::{Finding, FindingKind};

pub fn find(seen: &Observations, findings: &mut Findings) {
    let Some(crash) = &seen.snapshot.crash else {
        return;
    };
    let mut finding = Finding::problem(FindingKind::Crash, crash.to_string(), Vec::new());
    // A virtual thread runs under the nid of its carrier, so only the id tells the two apart.
    let has_crashed = |seen: &&Observed| match crash.id {
        Some(id) => seen.thread.id == Some(id),
        None => seen.thread.nid == crash.nid,
    };
    if let Some(crashed) = seen.threads.iter().find(has_crashed) {
        finding.threads.push(crashed.thread.label());
        for frame in outline(&crashed.thread.frames, crashed.conduct.own_frame) {
            finding.details.push(format!("at {frame}"));
        }
    }
    findings.add(finding);
}
