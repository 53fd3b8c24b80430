//! Deadlines.

use std::time::{Duration, Instant};

/// When a wait began, and how long it may last.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    start: Instant,
    limit: Option<Duration>,
}

impl Deadline {
    pub fn after(limit: impl Into<Option<Duration>>) -> Self {
        Self {
            start: Instant::now(),
            limit: limit.into(),
        }
    }

    pub fn restart(&mut self) {
        self.start = Instant::now();
    }

    pub fn waited(&self) -> Duration {
        self.start.elapsed()
    }

    /// The time that is left, or `None` if there is no limit.
    pub fn left(&self) -> Option<Duration> {
        self.limit.map(|limit| limit.saturating_sub(self.waited()))
    }

    pub fn passed(&self) -> bool {
        self.left() == Some(Duration::ZERO)
    }

    /// `step`, or the time that is left if that is less.
    pub fn at_most(&self, step: Duration) -> Duration {
        self.left().map_or(step, |left| left.min(step))
    }

    /// The pause before the next look at a polled condition: a small part of the time waited so
    /// far.
    pub fn next_pause(&self) -> Duration {
        self.at_most(
            (self.waited() / 32).clamp(Duration::from_micros(20), Duration::from_millis(20)),
        )
    }
}
