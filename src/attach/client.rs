//! One JVM, and what we remember of it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::wire::Protocol;
use super::{Call, Preflight, REPLY_TIMEOUT, conditions};
use crate::detect::discover::Target;
use crate::detect::{CounterFile, Libraries};
use crate::error::{Error, Result};
use crate::memory::LiveReader;
use crate::options::Options;
use crate::process::{Process, TargetFs};

/// How often we look at a process that may be about to become a JVM.
const START_POLL: Duration = Duration::from_millis(5);

/// A client keeps no connection, because an idle one would block every other client of the JVM.
#[derive(Debug)]
pub struct Client {
    pub process: Arc<Process>,
    pub options: Options,
    pub memory: LiveReader,
    pub(super) protocol: OnceLock<Protocol>,
}

impl Client {
    pub fn open(target: &Target, options: Options) -> Result<Self> {
        Ok(Self::new(Process::open(target.resolve()?)?, options))
    }

    pub(super) fn new(process: Process, options: Options) -> Self {
        let process = Arc::new(process);
        Self {
            memory: LiveReader::new(process.clone()),
            process,
            options,
            protocol: OnceLock::new(),
        }
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// A call for requests that a JVM answers at once if it is well.
    pub fn call(&self) -> Call<'_> {
        Call::new(self, self.options.timeout, Some(REPLY_TIMEOUT))
    }

    /// A call for requests that may rightly take any length of time.
    pub fn open_ended_call(&self) -> Call<'_> {
        Call::new(self, self.options.timeout, None)
    }

    /// A call that takes `limit` at most in all, unless the options set a timeout.
    pub fn call_within(&self, limit: Duration) -> Call<'_> {
        Call::new(self, self.options.timeout.or(Some(limit)), None)
    }

    pub fn preflight(&self) -> Result<Preflight<'_>> {
        Preflight::new(self)
    }

    pub fn target_fs(&self) -> Result<TargetFs<'_>> {
        TargetFs::current(&self.process)
    }

    /// Sleeps for `length`, and fails as soon as the JVM exits.
    pub fn sleep(&self, length: Duration) -> Result<()> {
        self.process
            .sleep_unless_exited(length, &self.options.cancel)
    }

    /// Fails unless the process is a HotSpot JVM. Does not attach.
    pub fn ensure_hotspot(&self) -> Result<()> {
        loop {
            let preflight = self.preflight()?;
            let Err(error) = conditions::hotspot(&preflight) else {
                return Ok(());
            };
            if !(preflight.is_young() && preflight.may_be_starting(&error)) {
                return Err(self.process.unless_exited(error));
            }
            self.options.cancel.sleep(START_POLL)?;
        }
    }

    /// If the process runs no HotSpot, that explains a failure better than what its memory lacks.
    pub fn unless_no_hotspot(&self, error: Error) -> Error {
        match self.ensure_hotspot() {
            Err(better @ (Error::NotJvm { .. } | Error::NoVm { .. } | Error::OpenJ9 { .. })) => {
                better
            }
            _ => error,
        }
    }

    pub fn counter_file(&self) -> Result<CounterFile> {
        let find = || {
            let target = self.target_fs()?;
            CounterFile::mapped(&target, &Libraries::of(&self.process, &target.status)?)
        };
        if let Ok(file) = find() {
            return Ok(file);
        }
        // This names a process that is no JVM, and waits for one that is about to be.
        self.ensure_hotspot()?;
        find()
    }
}
