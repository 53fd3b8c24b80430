//! An [`Analysis`] for people and for other tools.

mod escape;
mod folded;
pub(crate) mod holders;
pub(crate) mod hot_threads;
#[cfg(feature = "html")]
mod html;
pub(crate) mod profile;
pub(crate) mod text;
pub(crate) mod vitals;

pub(crate) use escape::escape_controls;
pub use folded::FoldedStacks;

use crate::analysis::{Analysis, Severity, count};

/// An [`Analysis`] for people to read. `Display` gives it as one screen of text, in which control
/// characters are spelled out.
#[derive(Clone, Copy, Debug)]
pub struct Report<'a> {
    analysis: &'a Analysis,
}

impl<'a> Report<'a> {
    /// The report on an analysis.
    pub fn new(analysis: &'a Analysis) -> Self {
        Self { analysis }
    }

    /// Whether there is more than a heap dump.
    fn has_threads(&self) -> bool {
        self.analysis.dumps > 0 || self.analysis.heap.is_none()
    }

    /// What to say if nothing is wrong.
    fn verdict(&self) -> Option<&'static str> {
        if !self.has_threads() {
            return None;
        }
        match self.analysis.findings.first() {
            None => Some("No findings."),
            Some(worst) if worst.severity == Severity::Note => {
                Some("No problem found, only notes.")
            }
            Some(_) => None,
        }
    }

    /// What was looked for, so that a report without a problem does not read as "healthy".
    fn looked_for(&self) -> Vec<String> {
        let analysis = self.analysis;
        let mut sought = Vec::new();
        if analysis.last.coverage.monitors {
            sought.extend(["deadlocks", "queues at locks"]);
        }
        sought.push("exhausted and saturated pools");
        if analysis
            .last
            .threads
            .iter()
            .any(|thread| thread.cpu_millis.is_some())
        {
            sought.push("hot threads");
        }
        if analysis.is_series {
            sought.push("stuck and leaking threads");
        }
        let mut lines = vec![format!("Looked for: {}.", sought.join(", "))];
        let unseen = match (&analysis.vitals, analysis.is_series) {
            (Some(_), true) => "errors, slow answers, or a leak that is still small",
            (Some(_), false) => "what lasts, which takes several dumps",
            (None, true) => "GC, memory or limits, which take a live JVM or a bundle",
            (None, false) => "what lasts, which takes several dumps; nor GC, memory or limits",
        };
        lines.push(format!("This cannot show {unseen}."));
        lines
    }

    /// The size of the evidence, such as `3 dumps, 52 threads, Java 21`.
    fn extent(&self) -> String {
        let analysis = self.analysis;
        if let Some(heap) = &analysis.heap
            && !self.has_threads()
        {
            return holders::extent(heap);
        }
        let dumps = count(analysis.dumps, "dump");
        let mut extent = format!("{dumps}, {}", count(analysis.threads, "thread"));
        if analysis.virtual_threads > 0 {
            extent += &format!(" ({} virtual)", analysis.virtual_threads);
        }
        if let Some(version) = analysis.last.java_version() {
            extent += &format!(", Java {version}");
        }
        if let Some(time) = &analysis.last.time {
            extent += &format!(", {time}");
        }
        extent
    }
}
