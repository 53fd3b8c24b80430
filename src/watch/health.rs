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
    /// It answers again, and is in no other trouble.
    Recovered,
    /// It uses too much CPU.
    Cpu,
    /// Too much of its heap survives collections.
    Heap,
    /// It has a deadlock.
    Deadlock,
    /// Its CPU use, heap or collections are back under the limit, or its deadlock has ended.
    Cleared,
    /// Collections have taken over.
    Gc,
    /// It has ended with a fatal error.
    Crashed,
    /// The kernel's OOM killer has ended it.
    Killed,
    /// It has ended in any other way, or in one that left no sign.
    Exited,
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
            Self::Gc => "gc",
            Self::Crashed => "crashed",
            Self::Killed => "killed",
            Self::Exited => "exited",
        }
    }

    /// Whether this begins an episode that is worth evidence.
    pub fn is_alarm(self) -> bool {
        matches!(
            self,
            Self::Hung | Self::Cpu | Self::Heap | Self::Deadlock | Self::Gc
        ) || self.is_fatal()
    }

    /// Whether the JVM has come to a bad end.
    pub fn is_fatal(self) -> bool {
        matches!(self, Self::Crashed | Self::Killed)
    }
}
