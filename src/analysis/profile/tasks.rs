//! Which threads a profile of wall time counts: those that are inside a task.

use foldhash::HashMap;

use crate::analysis::activity::{self, Activity};
use crate::analysis::code::AppCode;
use crate::snapshot::{Stack, Thread};

/// Judges each distinct stack once.
pub struct Tasks {
    app: AppCode,
    known: HashMap<Stack, Activity>,
}

impl Tasks {
    pub fn new(prefixes: Vec<String>) -> Self {
        Self {
            app: AppCode { prefixes },
            known: HashMap::default(),
        }
    }

    /// `is_known_busy` settles the case in which the stack shows neither work nor a wait for work.
    pub fn is_in_task(&mut self, frames: &Stack, is_known_busy: bool) -> bool {
        match self.activity(frames) {
            Activity::Rests => is_known_busy && !frames.is_empty(),
            activity => !activity.is_idle(),
        }
    }

    /// Whether a thread that Java calls runnable may be using a CPU.
    pub fn may_run(&mut self, frames: &Stack) -> bool {
        !frames.is_empty() && matches!(self.activity(frames), Activity::Runs | Activity::Rests)
    }

    fn activity(&mut self, frames: &Stack) -> Activity {
        *self.known.entry(frames.clone()).or_insert_with(|| {
            let thread = Thread {
                frames: frames.clone(),
                ..Thread::default()
            };
            activity::of_all(&[thread], &self.app)[0].activity
        })
    }
}
