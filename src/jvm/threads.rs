//! The methods for threads.

use std::io::Write;
use std::time::Duration;

use super::Jvm;
use crate::analysis::Analysis;
use crate::analysis::profile::Profile;
use crate::attach::operations::ThreadDumpOptions;
use crate::error::Result;
use crate::inspect::examine::AnalyzeOptions;
use crate::inspect::fallback::Answer;
use crate::inspect::profile::ProfileOptions;
use crate::snapshot::{HotThread, Snapshot};

impl Jvm {
    /// Writes the JVM's thread dump, byte for byte. A slow `out` does not hold up the JVM.
    pub fn thread_dump(&self, options: ThreadDumpOptions, out: impl Write + Send) -> Result<()> {
        self.inspector.thread_dump(options, out)
    }

    /// A thread dump, parsed.
    pub fn threads(&self, options: ThreadDumpOptions) -> Result<Snapshot> {
        self.inspector.threads(options)
    }

    /// Writes an ordinary thread dump with [`ThreadDumpOptions::force`], in the JVM's own layout.
    pub fn forced_thread_dump(&self, out: impl Write) -> Result<()> {
        self.inspector.forced_thread_dump(out)
    }

    /// The threads of a [forced thread dump](Jvm::forced_thread_dump).
    pub fn forced_threads(&self) -> Result<Snapshot> {
        self.inspector.forced_threads()
    }

    /// All that an [`Analysis`] can use and the JVM's memory tells.
    pub fn forced_threads_for_analysis(&self) -> Result<Snapshot> {
        self.inspector.forced_threads_for_analysis()
    }

    /// Whether the JVM is known to have virtual threads, which an ordinary dump leaves out.
    pub fn has_virtual_threads(&self) -> bool {
        self.inspector.has_virtual_threads()
    }

    /// The threads of [`Jvm::threads`], or if attach is impossible or goes unanswered, of
    /// [`Jvm::forced_threads`].
    pub fn threads_by_any_means(&self) -> Result<Answer<Snapshot>> {
        self.inspector.threads_by_any_means()
    }

    /// A dump with all that an [`Analysis`] can use, at the least cost to the JVM.
    ///
    /// If attach is impossible or goes unanswered, this is a [forced dump](Jvm::forced_threads).
    pub fn threads_for_analysis(&self) -> Result<Snapshot> {
        Ok(self.inspector.threads_for_analysis()?.value)
    }

    /// Takes a few dumps and the vital signs, and says what is wrong.
    pub fn analyze(&self, options: AnalyzeOptions) -> Result<Analysis> {
        self.inspector.analyze(options, |_| ())
    }

    /// The same, and shows each dump to `each` on the way.
    pub(crate) fn analyze_each(
        &self,
        options: AnalyzeOptions,
        each: impl FnMut(&Snapshot),
    ) -> Result<Analysis> {
        self.inspector.analyze(options, each)
    }

    /// Samples the threads' stacks, and says where the time goes.
    ///
    /// If the call is cancelled or the JVM exits meanwhile, this gives the profile so far.
    pub fn profile(&self, options: ProfileOptions) -> Result<Profile> {
        self.inspector.profile(options)
    }

    /// Watches the threads for `interval`, and gives those that used CPU, the busiest first.
    ///
    /// `dump` is called afterwards for their names and stacks: [`Jvm::threads`] or
    /// [`Jvm::forced_threads`].
    pub fn hot_threads(
        &self,
        interval: Duration,
        dump: impl FnOnce() -> Result<Snapshot>,
    ) -> Result<Vec<HotThread>> {
        self.inspector.hot_threads(interval, dump)
    }

    /// Makes the JVM print a thread dump on its own standard output.
    pub fn data_dump(&self) -> Result<()> {
        self.client().call().data_dump()
    }
}
