//! Taking a profile: from memory if we may trace the JVM, and otherwise from thread dumps.

mod dumps;
mod identify;
mod ledger;
mod sampler;
mod tracer;
mod virtual_threads;

use std::num::NonZeroU32;
use std::time::Duration;

use super::Inspector;
use crate::analysis::profile::{Profile, Recording};
use crate::attach::REPLY_TIMEOUT;
use crate::error::{Error, Result};
use crate::process::Process;
use crate::sys::wait::Deadline;
use ledger::Ledger;
use sampler::Sampler;

/// At a higher rate one sample would be in the way of the next, which favours the start of a task.
const HIGHEST_RATE: u32 = 1000;
/// A younger JVM may not have set up its memory yet.
const START_UP: Duration = Duration::from_secs(2);

/// How to take a profile.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProfileOptions {
    /// For how long to sample.
    pub duration: Duration,
    /// How many times a second to sample, up to 1,000.
    pub rate: NonZeroU32,
    /// Sample the threads that are inside a task, running or waiting, and not those on a CPU.
    pub wall: bool,
    /// How the names of the application's classes begin. See
    /// [`Analyzer::for_app`](crate::Analyzer::for_app).
    pub app: Vec<String>,
    /// Fail if the JVM's memory cannot be sampled, and take no thread dumps in its place.
    pub force: bool,
    /// Sample from memory even if cgroup v1 could freeze this process and not the JVM. A thread
    /// that stood at that moment would stand until the thaw.
    pub risk_freeze: bool,
}

impl Default for ProfileOptions {
    fn default() -> Self {
        Self {
            duration: Duration::from_secs(10),
            rate: const { NonZeroU32::new(100).unwrap() },
            wall: false,
            app: Vec::new(),
            force: false,
            risk_freeze: false,
        }
    }
}

impl Inspector {
    pub fn profile(&self, options: ProfileOptions) -> Result<Profile> {
        Ok(Profile::of(&self.record(&options)?, options.app))
    }

    pub fn record(&self, options: &ProfileOptions) -> Result<Recording> {
        let client = &self.client;
        if options.rate.get() > HIGHEST_RATE {
            let note = format_args!("sampling at {HIGHEST_RATE} Hz, which is the highest rate");
            client.options.note(note);
        }
        client.options.cancel.check()?;
        client.ensure_hotspot()?;
        let _untidy = client.options.cancel.until_tidy();
        let mut ledger = Ledger::open(&client.process)?;
        ledger.recording.is_wall = options.wall;
        let mut outcome = self.sample_memory(&mut ledger, options);
        while matches!(outcome, Err(Error::UnknownLayout { .. }))
            && client.process.age()? < START_UP
        {
            client.sleep(START_UP / 100)?;
            outcome = self.sample_memory(&mut ledger, options);
        }
        if let Err(obstacle) = &outcome
            && !ledger.recording.from_memory
            && !options.force
            && !client.process.has_exited()
        {
            client.options.note(format_args!(
                "{obstacle}; taking up to {} thread dumps a second instead: each pauses the JVM, \
                 and shows a thread only at a safepoint, so the shares are rough",
                dumps::MOST_DUMPS_A_SECOND
            ));
            outcome = dumps::sample(self, &mut ledger, options);
        }
        match outcome {
            Ok(()) | Err(Error::Interrupted) => {}
            Err(error) if ledger.recording.samples == 0 => return Err(error),
            Err(error) => {
                let error = client.process.unless_exited(error);
                (client.options).note(format_args!("{error}; the profile ends there"));
            }
        }
        Ok(ledger.close())
    }

    fn sample_memory(&self, ledger: &mut Ledger, options: &ProfileOptions) -> Result<()> {
        let client = &self.client;
        if !options.risk_freeze && Process::this()?.can_be_frozen_without(&client.process) {
            return Err(Error::CouldBeFrozen { pid: client.pid() });
        }
        let patience = client.options.timeout.unwrap_or(REPLY_TIMEOUT);
        let deadline = Deadline::after(options.duration.saturating_add(patience));
        client.memory.read(deadline, |reader, deadline| {
            reader.profile(deadline, |reader| {
                let mut sampler = Sampler::new(self, ledger, reader, options)?;
                if options.wall {
                    sampler.sample_wall_time(reader, options.duration)
                } else {
                    sampler.sample_cpu_time(reader, options.duration)
                }
            })
        })
    }
}
