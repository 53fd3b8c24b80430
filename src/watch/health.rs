//! What a watcher reports.

/// A change in what a [`Watcher`](super::Watcher) knows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// The new state.
    pub state: Health,
    /// What was seen.
    pub message: String,
}

/// A state that a watched JVM has entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Health {
    /// It has missed a heartbeat.
    Suspect,
    /// It has missed enough in a row.
    Hung,
    /// Its listener is serving someone else, which is no hang.
    Busy,
    /// It answers again.
    Recovered,
    /// It uses too much CPU.
    Cpu,
    /// Too much of its heap survives collections.
    Heap,
    /// It has a deadlock.
    Deadlock,
    /// Its CPU use or heap is back under the limit, or its deadlock has ended.
    Cleared,
}

impl Health {
    /// One lowercase word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Suspect => "suspect",
            Self::Hung => "hung",
            Self::Busy => "busy",
            Self::Recovered => "recovered",
            Self::Cpu => "cpu",
            Self::Heap => "heap",
            Self::Deadlock => "deadlock",
            Self::Cleared => "cleared",
        }
    }

    /// Whether this begins an episode that is worth evidence.
    pub fn is_alarm(self) -> bool {
        matches!(self, Self::Hung | Self::Cpu | Self::Heap | Self::Deadlock)
    }
}
