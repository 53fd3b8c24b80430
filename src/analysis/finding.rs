//! One conclusion in words, for the text and the page alike.

use serde::Serialize;

use super::observations::Observed;

/// Something that is wrong, or worth knowing.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What sort of thing.
    pub kind: FindingKind,
    /// Whether it is wrong.
    pub severity: Severity,
    /// It, in one line.
    pub title: String,
    /// The evidence, a line each.
    pub details: Vec<String>,
    /// The names of the threads that it is about, those at the cause first.
    pub threads: Vec<String>,
    /// The command that tells more. It says `PID` where the pid is not known.
    pub next: Option<String>,
    /// The number of the dump that shows it, if that need not be the last.
    #[serde(skip)]
    pub(crate) dump: Option<usize>,
    /// The places of its threads in that dump, where they are known. Names need not be unique.
    #[serde(skip)]
    pub(crate) places: Vec<usize>,
}

/// How much a [`Finding`] matters, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// Something is wrong.
    Problem,
    /// It is worth knowing, and normal under load.
    Note,
}

/// The sorts of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// The JVM has ended with a fatal error.
    Crash,
    /// Threads wait for each other.
    Deadlock,
    /// A thread holds up others.
    Blocker,
    /// Threads wait for a lock whose owner the dump does not show.
    Contention,
    /// Threads make no progress.
    Stuck,
    /// A pool grows.
    Growth,
    /// Something retains a large share of the heap.
    Holder,
    /// Threads wait for a pooled connection or a permit.
    PoolExhausted,
    /// Every worker of a pool is busy, or waits for a task of that same pool.
    Saturation,
    /// A thread or pool burns CPU.
    Hot,
    /// Virtual threads hold every carrier.
    Pinned,
    /// Collections take the time.
    Gc,
    /// The heap or the container is full, or the one is sized past the other.
    Memory,
    /// Threads or descriptors are running out.
    Limit,
    /// The JVM is held up at or before a safepoint.
    Safepoint,
}

impl Finding {
    /// A finding that is about no thread in particular.
    pub(crate) fn new(
        kind: FindingKind,
        severity: Severity,
        title: String,
        details: Vec<String>,
    ) -> Self {
        Self {
            kind,
            severity,
            title,
            details,
            threads: Vec::new(),
            next: None,
            dump: None,
            places: Vec::new(),
        }
    }

    /// Adds the threads that it is about.
    pub(super) fn add_threads<'a>(&mut self, threads: impl IntoIterator<Item = &'a Observed<'a>>) {
        for seen in threads {
            self.threads.push(seen.thread.label());
            self.places.push(seen.index);
        }
    }

    /// The words before its title.
    pub(crate) fn label(&self) -> String {
        match self.severity {
            Severity::Problem => self.kind_label().into(),
            Severity::Note => format!("{} (note)", self.kind_label()),
        }
    }

    pub(crate) fn kind_label(&self) -> &'static str {
        match (self.severity, self.kind) {
            (Severity::Note, FindingKind::PoolExhausted) => "Pool in full use",
            (_, kind) => kind.label(),
        }
    }

    pub(crate) fn problem(kind: FindingKind, title: String, details: Vec<String>) -> Self {
        Self::new(kind, Severity::Problem, title, details)
    }
}

impl FindingKind {
    /// A word for it.
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Crash => "Crash",
            Self::Deadlock => "Deadlock",
            Self::Blocker => "Blocker",
            Self::Contention => "Contention",
            Self::Stuck => "Stuck",
            Self::Growth => "Growth",
            Self::Holder => "Holder",
            Self::PoolExhausted => "Pool exhausted",
            Self::Saturation => "Saturated",
            Self::Hot => "Hot",
            Self::Pinned => "Pinned",
            Self::Gc => "GC",
            Self::Memory => "Memory",
            Self::Limit => "Limit",
            Self::Safepoint => "Safepoint",
        }
    }
}
