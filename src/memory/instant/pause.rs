//! One attempt at an instant: stop every thread, take what has changed, and let go.

use std::thread::{Builder, scope};
use std::time::Duration;

use nix::errno::Errno;

use super::Copier;
use super::backlog::Backlog;
use super::census::Census;
use super::pass::Blocks;
use crate::error::{Doing, Error, Result};
use crate::process::{Identity, Process};
use crate::sys::hold::{HeldThread, Hold, Request};
use crate::sys::thread::join;
use crate::sys::wait::Deadline;

/// How often in a pause a write may be found waiting, which is looked for every 2 ms.
const MOST_STALLS: u32 = 5;
/// Room for the threads that are born between the census and the stop.
const SPARE_THREADS: usize = 1024;

/// Why an attempt has given no instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Setback {
    #[error("it is in the middle of a garbage collection")]
    Collecting,
    #[error("it is in the middle of {0}")]
    Unfinished(&'static str),
    #[error("its threads would not hold still")]
    RestlessThreads,
    #[error("a debugger or another tool is tracing it")]
    Traced,
    #[error("its memory changes faster than the disk takes it")]
    SlowDisk,
    #[error("the time for the pause is up")]
    OutOfTime,
}

pub struct Attempt<'a> {
    pub census: &'a mut Census,
    /// The threads that are not stopped.
    pub spared: &'a [u32],
    pub backlog: &'a Backlog,
}

impl Copier<'_> {
    /// If this gives threads, the store has the memory as it was while they stood.
    pub(super) fn pause(
        &mut self,
        mut attempt: Attempt,
    ) -> Result<Result<Vec<HeldThread>, Setback>> {
        let process = self.process.clone();
        let status = process.status()?;
        let tasks = process.task_dir()?;
        let memory = self.memory.clone();
        let request = Request {
            tasks: &tasks,
            memory: memory.file(),
            gate: self.reader.collector_flag(self.deadline())?,
            // Every collection that stops the world is begun by this thread.
            gatekeeper: process.task_named("VM Thread"),
            spared: attempt.spared,
            limit: self.max_pause.saturating_sub(self.paused),
        };
        let hold = Hold::new().doing("make an eventfd")?;
        let is_as_its_user = self.traces_as_its_user;
        let run_hold = || {
            let run = || hold.run(&request, status.threads as usize + SPARE_THREADS);
            let outcome = if is_as_its_user {
                Identity::of(&process, &status).run(run)
            } else {
                Ok(run())
            };
            hold.abandon();
            outcome
        };
        let this = Process::this()?;
        let (taken, outcome) = scope(|scope| {
            let holder = Builder::new().spawn_scoped(scope, run_hold);
            let holder = holder.doing("start a thread")?;
            let taken = self.take_changes(&hold, &mut attempt, &this);
            hold.release();
            Ok::<_, Error>((taken, join(holder)?))
        })?;
        self.paused += outcome.pause;
        attempt
            .backlog
            .flush(&self.store.file)
            .map_err(Error::Output)?;
        self.options.cancel.check()?;
        self.process.status()?;

        let threads = match outcome.threads {
            Ok(threads) => threads,
            Err(Errno::EAGAIN) if outcome.pause == Duration::ZERO => {
                return Ok(Err(Setback::Collecting));
            }
            Err(Errno::ETIMEDOUT | Errno::ECANCELED) => return Ok(Err(Setback::OutOfTime)),
            Err(Errno::ENOSPC) => return Ok(Err(Setback::RestlessThreads)),
            Err(Errno::EPERM) => return Ok(Err(Setback::Traced)),
            Err(cause) => return Err(cause).doing("stop the JVM's threads"),
        };
        Ok(taken?.map(|()| threads))
    }

    /// This is all that is done while the threads stand. It tells the observer nothing, which could
    /// block.
    fn take_changes(
        &mut self,
        hold: &Hold,
        attempt: &mut Attempt,
        this: &Process,
    ) -> Result<Result<(), Setback>> {
        let Some(listed) = hold.await_stop() else {
            return Ok(Err(Setback::OutOfTime));
        };
        // A listing can skip a thread when another ends just then.
        if self.process.status()?.threads as usize > listed {
            return Ok(Err(Setback::RestlessThreads));
        }
        if let Some(work) = self
            .reader
            .unfinished_work(Deadline::after(self.max_pause))?
        {
            return Ok(Err(Setback::Unfinished(work)));
        }
        attempt.census.add_newborn(&self.process);
        self.plan()?;

        let cancel = &self.options.cancel;
        let mut stalls = 0;
        let should_go_on = |_| {
            stalls += u32::from(attempt.backlog.is_stalled(this));
            let should_go_on = stalls < MOST_STALLS && hold.is_holding() && !cancel.is_cancelled();
            if !should_go_on {
                hold.release();
            }
            should_go_on
        };
        let tally = self.pass(Blocks::All, attempt.backlog, should_go_on)?;
        self.last_pass = tally;
        if !tally.is_whole {
            return Ok(Err(Setback::SlowDisk));
        }
        if !attempt.census.still_sleep(attempt.spared, &self.process) || tally.unreadable > 0 {
            return Ok(Err(Setback::RestlessThreads));
        }
        Ok(Ok(()))
    }
}
