//! Analysing a live JVM: a few dumps, and its vital signs meanwhile.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use super::Inspector;
use super::vitals::Totals;
use crate::analysis::{Analysis, Analyzer, count};
use crate::error::{Error, Result};
use crate::snapshot::{Snapshot, Thread, ThreadKind};

/// How to analyse a live JVM.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AnalyzeOptions {
    /// How many dumps to take. One cannot tell a lasting wait from a momentary one.
    pub count: NonZeroU32,
    /// The time from the end of one dump to the next, in which the JVM is left alone.
    pub interval: Duration,
    /// How the names of the application's classes begin. See [`Analyzer::for_app`].
    pub app: Vec<String>,
    /// Read the JVM's memory, and do not ask it.
    pub force: bool,
    /// Keep every dump for the page, as is the default. See [`Analyzer::keeping_dumps`].
    pub keep_dumps: bool,
}

impl Default for AnalyzeOptions {
    fn default() -> Self {
        Self {
            count: const { NonZeroU32::new(3).unwrap() },
            interval: Duration::from_millis(500),
            app: Vec::new(),
            force: false,
            keep_dumps: true,
        }
    }
}

impl Inspector {
    /// Shows each dump to `each` on the way.
    pub fn analyze(
        &self,
        options: AnalyzeOptions,
        each: impl FnMut(&Snapshot),
    ) -> Result<Analysis> {
        let mut analyzer = Analyzer::for_app(options.app.clone());
        if options.keep_dumps {
            analyzer = analyzer.keeping_dumps();
        }
        match self.take_series(&options, &mut analyzer, each) {
            Err(gone @ (Error::Exited { .. } | Error::Died { .. })) if analyzer.dumps() > 0 => {
                let taken = count(analyzer.dumps(), "dump");
                self.client
                    .options
                    .note(format_args!("{gone}, after {taken}"));
            }
            outcome => outcome?,
        }
        Ok(analyzer.finish())
    }

    fn take_series(
        &self,
        options: &AnalyzeOptions,
        analyzer: &mut Analyzer,
        mut each: impl FnMut(&Snapshot),
    ) -> Result<()> {
        let start = Totals::take(self)?;
        // A JVM that has once failed to answer is not waited for again.
        let mut from_memory = options.force;
        let mut previous: Option<Instant> = None;
        for number in 1..=options.count.get() {
            if let Some(previous) = previous {
                self.client
                    .sleep(options.interval.saturating_sub(previous.elapsed()))?;
            }
            let mut dump = if from_memory {
                self.forced_threads_for_analysis()?
            } else {
                let answer = self.threads_for_analysis()?;
                from_memory = answer.from_memory;
                answer.value
            };
            if options.count.get() > 1 {
                self.add_cpu_times(&mut dump);
            }
            let now = Instant::now();
            let gap = previous.replace(now).map(|previous| now - previous);
            if number == options.count.get() {
                dump.vitals = Some(Box::new(self.vitals(&start, &dump, !from_memory)?));
            }
            each(&dump);
            analyzer.add_after(dump, gap);
            self.client.options.step(format_args!("took dump {number}"));
        }
        Ok(())
    }

    /// A dump of JDK 8 has no CPU times, nor has one from memory.
    fn add_cpu_times(&self, dump: &mut Snapshot) {
        let lacks_time =
            |thread: &Thread| thread.kind != ThreadKind::Virtual && thread.cpu_millis.is_none();
        if !dump.threads.iter().any(lacks_time) {
            return;
        }
        let Ok(target) = self.client.target_fs() else {
            return;
        };
        let times = target.run_times();
        for thread in dump.threads.iter_mut().filter(|thread| lacks_time(thread)) {
            let time = thread.nid.and_then(|nid| times.get(&nid.try_into().ok()?));
            thread.cpu_millis = time.map(|time| time.as_secs_f64() * 1000.0);
        }
    }
}
