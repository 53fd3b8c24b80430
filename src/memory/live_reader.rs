//! The reader of a running JVM, which is opened when it is first needed.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{LiveSource, Reader};
use crate::error::Result;
use crate::formats::perfdata::Counters;
use crate::formats::stats::Stats;
use crate::process::Process;
use crate::sys::wait::Deadline;

/// How long a reading may take whose caller can do without it.
const GLANCE_LIMIT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct LiveReader {
    process: Arc<Process>,
    /// A reading takes the reader out and puts it back. A second reading at the same time opens its
    /// own, so that it does not spend its timeout on waiting.
    idle: Mutex<Option<Reader>>,
}

impl LiveReader {
    pub fn new(process: Arc<Process>) -> Self {
        Self {
            process,
            idle: Mutex::default(),
        }
    }

    /// Makes one reading. A reader that fails is dropped, so the next reading starts afresh.
    pub fn read<T>(
        &self,
        deadline: Deadline,
        read: impl FnOnce(&mut Reader, Deadline) -> Result<T>,
    ) -> Result<T> {
        let idle = self.idle().take();
        let mut reader = match idle {
            Some(reader) => reader,
            None => Reader::open(LiveSource::open(self.process.clone())?, deadline)?,
        };
        let found = read(&mut reader, deadline)?;
        *self.idle() = Some(reader);
        Ok(found)
    }

    /// Makes a short reading, and gives nothing if that fails for any reason.
    pub fn glance<T>(&self, read: impl FnOnce(&mut Reader, Deadline) -> Result<T>) -> Option<T> {
        self.read(Deadline::after(GLANCE_LIMIT), read).ok()
    }

    /// What the counters say, with the present heap if they lack it and the memory has it.
    pub fn present_stats(&self, counters: &Counters) -> Stats {
        let mut stats = Stats::from(counters);
        if stats.has_stale_heap()
            && let Some(usage) = self.glance(Reader::heap_usage)
        {
            stats.update_heap(&usage);
        }
        stats
    }

    fn idle(&self) -> MutexGuard<'_, Option<Reader>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
