//! One conclusion in words, for the text and the page alike.

use serde::Serialize;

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
        }
    }
}
