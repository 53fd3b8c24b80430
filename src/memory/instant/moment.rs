//! Choosing the moment for the pause, and trying again.

use std::time::Duration;

use bytesize::ByteSize;

use super::Copier;
use super::backlog::Backlog;
use super::census::Census;
use super::pass::Blocks;
use super::pause::{Attempt, Setback};
use crate::error::{Error, Result};
use crate::options::LongWait;
use crate::process::{TargetFs, spare_memory};
use crate::sys::hold::HeldThread;
use crate::sys::wait::Deadline;

const POLL_INTERVAL: Duration = Duration::from_millis(1);
const LONGEST_BACKOFF: Duration = Duration::from_millis(100);
/// The passes that may come between the first one and a pause.
const MOST_PASSES: usize = 6;
/// If collections fall into so many of those, they are too frequent to get between.
const MOST_DISTURBED_PASSES: usize = 2;
/// This many changed bytes add a millisecond or two to the pause.
const LITTLE: u64 = 8 << 20;
/// The pauses that may come to nothing after their hashing has begun.
const MOST_LOST_PAUSES: u32 = 4;
/// After so many of those, no sleeping thread is spared.
const LOST_PAUSES_FOR_SLEEPERS: u32 = 2;

impl Copier<'_> {
    /// Ends with an instant in the store, and gives its threads.
    pub(super) fn find_instant(&mut self) -> Result<(Vec<HeldThread>, Census)> {
        let first_census = Census::take(&self.process);
        self.await_end_of_collection(self.deadline())?;
        self.catch_up(Blocks::All)?;
        let backlog = Backlog::with_capacity(self.backlog_capacity() as usize);
        let mut lost_pauses = 0;
        loop {
            self.settle()?;
            let earlier = (lost_pauses < LOST_PAUSES_FOR_SLEEPERS).then_some(&first_census);
            let setback = match self.pause_between_collections(&backlog, earlier)? {
                Ok(instant) => return Ok(instant),
                Err(setback) => setback,
            };
            lost_pauses += 1;
            if lost_pauses == MOST_LOST_PAUSES {
                return Err(self.refusal(setback));
            }
        }
    }

    /// The memory in which changed pages wait. If we share a container with the JVM, more than is
    /// spare there could get the JVM killed.
    fn backlog_capacity(&self) -> u64 {
        let allowed = (32 << 20) + self.sizes.heap_used / 25;
        allowed.min(spare_memory() / 2)
    }

    /// Makes passes until little is left to change. Each takes what changed during the one before,
    /// so each is shorter, unless a collection moves objects anywhere.
    fn settle(&mut self) -> Result<()> {
        let start = Deadline::after(None);
        let mut blocks = Blocks::All;
        let mut disturbed_passes = 0;
        let mut earlier = u64::MAX;
        for _ in 0..MOST_PASSES {
            self.await_end_of_collection(self.deadline())?;
            let before = self.reader.collector_state(self.deadline())?;
            self.catch_up(blocks)?;
            let changed = self.last_pass.changed;
            if self.reader.collector_state(self.deadline())? != before {
                disturbed_passes += 1;
                if disturbed_passes == MOST_DISTURBED_PASSES {
                    return self.await_next_collection(Deadline::after(start.waited() / 2));
                }
                blocks = Blocks::All;
                earlier = u64::MAX;
            } else if changed <= LITTLE || changed > earlier / 4 * 3 {
                break;
            } else {
                blocks = Blocks::Lively;
                earlier = changed;
            }
        }
        Ok(())
    }

    /// Where collections are frequent, most of what changes is garbage in eden, which is empty
    /// just after one.
    fn await_next_collection(&mut self, wait: Deadline) -> Result<()> {
        let before = self.reader.collector_state(self.deadline())?;
        while !wait.passed() {
            let now = self.reader.collector_state(self.deadline())?;
            if now.is_active || now.count != before.count {
                break;
            }
            self.options.cancel.sleep(POLL_INTERVAL)?;
        }
        Ok(())
    }

    /// What is copied during a collection is soon out of date. Another may follow at once.
    fn await_end_of_collection(&mut self, patience: Deadline) -> Result<()> {
        let before = self.reader.collector_state(self.deadline())?;
        let mut now = before;
        let mut long_wait = LongWait::default();
        while now.is_active && now.count == before.count {
            self.ensure_it_can_pass(Setback::Collecting, patience)?;
            let what = format_args!("a collection to end");
            long_wait.mention(self.options, patience.waited(), what);
            self.options.cancel.sleep(patience.next_pause())?;
            now = self.reader.collector_state(self.deadline())?;
        }
        Ok(())
    }

    /// Repeats the attempts that end before they have cost much.
    fn pause_between_collections(
        &mut self,
        backlog: &Backlog,
        earlier: Option<&Census>,
    ) -> Result<Result<(Vec<HeldThread>, Census), Setback>> {
        let patience = self.deadline();
        let mut long_wait = LongWait::default();
        loop {
            let mut census = Census::take(&self.process);
            let spared = match earlier {
                Some(earlier) => census.sleepers(earlier, &self.process)?,
                None => Vec::new(),
            };
            let paused_before = self.paused;
            let outcome = self.pause(Attempt {
                census: &mut census,
                spared: &spared,
                backlog,
            })?;
            let pause = self.paused - paused_before;
            let setback = match outcome {
                Ok(threads) => {
                    self.options.step(format_args!(
                        "stopped {} threads for {pause:.1?}, read {} and copied {}",
                        threads.len(),
                        ByteSize(self.last_pass.hashed),
                        ByteSize(self.last_pass.changed)
                    ));
                    return Ok(Ok((threads, census)));
                }
                Err(setback) => setback,
            };
            let step = format_args!("no instant after a pause of {pause:.1?}: {setback}");
            self.options.step(step);
            if setback == Setback::OutOfTime || self.paused >= self.max_pause {
                return Err(Error::PauseTooLong {
                    pid: self.process.pid(),
                    limit: self.max_pause,
                });
            }
            if matches!(setback, Setback::SlowDisk | Setback::RestlessThreads) {
                return Ok(Err(setback));
            }
            self.ensure_it_can_pass(setback, patience)?;
            let what = format_args!("a moment for the dump: {setback}");
            long_wait.mention(self.options, patience.waited(), what);
            // The JVM gets far more time than it loses.
            let backoff = (patience.waited() / 4).min(LONGEST_BACKOFF);
            self.options.cancel.sleep(backoff.max(4 * pause))?;
        }
    }

    /// Fails if waiting is of no use, or has lasted long enough.
    fn ensure_it_can_pass(&self, setback: Setback, patience: Deadline) -> Result<()> {
        match TargetFs::current(&self.process)?.ensure_running() {
            Err(Error::Stopped { .. } | Error::Frozen { .. }) if setback != Setback::Traced => {
                Err(self.refusal(format_args!("it is stopped, and {setback}")))
            }
            _ if patience.passed() => Err(Error::NoMoment {
                pid: self.process.pid(),
                waited: patience.waited(),
                reason: setback.to_string(),
            }),
            _ => Ok(()),
        }
    }
}
