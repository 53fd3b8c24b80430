//! Running bursts with the ids that may trace the JVM.

use std::sync::Arc;
use std::time::Duration;

use crate::error::{Doing, Error, Result};
use crate::memory::LiveSource;
use crate::process::{Identity, Process, Status};
use crate::sys::burst::{Bursts, Choice, RecordLayout};
use crate::sys::hold::may_trace;

pub struct Tracer<'a> {
    process: &'a Process,
    /// Root without CAP_SYS_PTRACE may trace only as the JVM's user, whose ids are then here.
    borrowed_ids: Option<Status>,
    pub bursts: Bursts,
}

impl<'a> Tracer<'a> {
    pub fn new(process: &'a Arc<Process>, layout: RecordLayout, period: Duration) -> Result<Self> {
        let tids: Vec<_> = process.task_ids().take(8).collect();
        let may_trace = || may_trace(&tids).doing("start a helper process");
        let mut borrowed_ids = None;
        if !may_trace()? {
            let status = process.status()?;
            if !Identity::of(process, &status).run(may_trace)?? {
                return Err(Error::CannotStop { pid: process.pid() });
            }
            borrowed_ids = Some(status);
        }
        let memory = LiveSource::open(process.clone())?.file().try_clone();
        let memory = memory.doing("copy a descriptor")?;
        Ok(Self {
            process,
            borrowed_ids,
            bursts: Bursts::new(process.task_dir()?, memory, layout, period),
        })
    }

    pub fn run(&mut self, mut choice: Choice, length: Duration) -> Result<()> {
        let mut run = || self.bursts.run(&mut choice, length);
        let outcome = match &self.borrowed_ids {
            Some(status) => Identity::of(self.process, status).run(run)?,
            None => run(),
        };
        outcome.doing("sample the threads")
    }
}
