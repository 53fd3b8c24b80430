//! Turning observations into episodes.

use super::{Change, Health};

/// It takes as many observations in a row to end an episode as to begin one, so that a dip does not
/// split it.
pub struct Alarm {
    state: Health,
    needed: u32,
    is_raised: bool,
    /// How many observations in a row have spoken against `is_raised`.
    contrary: u32,
}

impl Alarm {
    pub fn new(state: Health, needed: u32) -> Self {
        Self {
            state,
            needed,
            is_raised: false,
            contrary: 0,
        }
    }

    pub fn is_raised(&self) -> bool {
        self.is_raised
    }

    pub fn observe(&mut self, is_over_limit: bool, message: String) -> Option<Change> {
        if is_over_limit == self.is_raised {
            self.contrary = 0;
            return None;
        }
        self.contrary += 1;
        if self.contrary < self.needed {
            return None;
        }
        self.is_raised = is_over_limit;
        self.contrary = 0;
        let state = if is_over_limit {
            self.state
        } else {
            Health::Cleared
        };
        Some(Change { state, message })
    }
}
