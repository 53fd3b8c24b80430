//! The public face: one typed method for each operation.

mod operations;

use std::io::Write;
use std::time::Duration;

pub use operations::{Objects, RawReply};

use crate::attach::{Call, Client, Preflight, Request, verdict};
use crate::detect::discover::Target;
use crate::detect::{CounterFile, Libraries};
use crate::error::{Error, ErrorKind, Result};
use crate::formats::perfdata::Counters;
use crate::formats::stats::Stats;
use crate::inspect::forced::Forced;
use crate::options::{LongWait, Options};
use crate::process::{Process, TargetFs};
use crate::sys::wait::{self, Deadline};

/// A running JVM.
///
/// The handle stays with one process even if its pid is reused. It keeps no connection, and may be shared
/// between threads. `Ok` from any method means that the operation worked and that its output is whole.
#[derive(Debug)]
pub struct Jvm {
    pub(crate) client: Client,
    pub(crate) forced: Forced,
}

impl Jvm {
    /// Finds the process, with default options. Nothing is sent to it before the first operation.
    pub fn open(target: impl Into<Target>) -> Result<Self> {
        Self::open_with(&target.into(), Options::default())
    }

    /// Like [`Jvm::open`], with options.
    pub fn open_with(target: &Target, options: Options) -> Result<Self> {
        Ok(Self {
            client: Client::new(Process::open(target.resolve()?)?, options),
            forced: Forced::default(),
        })
    }

    /// Waits up to `limit` for the target to appear and become attachable.
    ///
    /// A process that exists is returned even if it never does, and the first operation then says why.
    pub fn wait_for(target: &Target, options: Options, limit: Duration) -> Result<Self> {
        let (deadline, mut long_wait) = (Deadline::after(limit), LongWait::default());
        loop {
            let found = Self::open_with(target, options.clone());
            let may_change = match &found {
                Ok(jvm) => jvm.diagnose(false).into_result().is_err_and(|error| {
                    use Error::*;
                    !matches!(
                        error,
                        Disabled { .. }
                            | OpenJ9 { .. }
                            | ForeignHandler { .. }
                            | UnknownHandler { .. }
                    ) && matches!(error.kind(), ErrorKind::NoJvm | ErrorKind::Unattachable)
                }),
                Err(error) => matches!(error, Error::NoProcess { .. } | Error::NoMatch { .. }),
            };
            if !may_change || deadline.passed() {
                return found;
            }
            long_wait.mention(
                &options,
                deadline.waited(),
                format_args!("{target} to become attachable"),
            );
            // A search by name reads all of /proc, so a long wait slows down.
            wait::pause(
                deadline.at_most(
                    (deadline.waited() / 8)
                        .clamp(Duration::from_millis(10), Duration::from_millis(250)),
                ),
            )?;
        }
    }

    /// The process id, in our pid namespace.
    pub fn pid(&self) -> u32 {
        self.process().pid()
    }

    /// The main class or jar, or the program that embeds the JVM.
    pub fn main(&self) -> Result<String> {
        let preflight = self.preflight()?;
        Ok(preflight.runtime().main(&preflight.status))
    }

    /// Fails unless the process is a HotSpot JVM. Does not attach.
    pub fn ensure_hotspot(&self) -> Result<()> {
        self.client.ensure_hotspot()
    }

    /// Every counter that the JVM publishes. Needs no attach, and works on a JVM that is stuck.
    pub fn counters(&self) -> Result<Counters> {
        self.counter_file()?.read()
    }

    pub(crate) fn counter_file(&self) -> Result<CounterFile> {
        let find = || {
            let target = self.target_fs()?;
            CounterFile::mapped(&target, &Libraries::of(self.process(), &target.status)?)
        };
        // A process that is no JVM is called that, and one that is about to be gets its moment.
        find().or_else(|_| self.ensure_hotspot().and_then(|()| find()))
    }

    /// Heap, GC, class and thread figures from the [counters](Jvm::counters).
    pub fn stats(&self) -> Result<Stats> {
        Ok(Stats::from(&self.counters()?))
    }

    /// Sleeps for `length`, and fails as soon as the JVM exits.
    pub fn sleep(&self, length: Duration) -> Result<()> {
        self.process().sleep_unless_exited(length)
    }

    pub(crate) fn process(&self) -> &Process {
        &self.client.process
    }

    pub(crate) fn target_fs(&self) -> Result<TargetFs<'_>> {
        TargetFs::current(self.process())
    }

    pub(crate) fn preflight(&self) -> Result<Preflight<'_>> {
        Preflight::new(self.process(), &self.client.options)
    }
}

impl Call<'_> {
    /// Runs a request and writes its result to `out`. A short reply that reports a failure is not written.
    pub(crate) fn stream(
        &self,
        request: &Request,
        out: &mut (impl Write + Send + ?Sized),
    ) -> Result<()> {
        let mut reply = self.send(request)?;
        let judge = |status, head: &[u8], tail: &[u8]| {
            verdict::judge(self.client.process.pid(), request, status, head, tail)
        };
        if reply.status != 0 {
            let status = reply.status;
            return reply
                .into_bytes()
                .and_then(|body| judge(status, &body, &body));
        }
        if reply.ended
            && let Err(refusal @ Error::Refused { .. }) = judge(0, &reply.head, &reply.head)
        {
            return reply.ensure_whole(0).and(Err(refusal));
        }
        let tail = reply.copy_to(out)?;
        judge(0, &reply.head, &tail)
    }

    pub(crate) fn bytes(&self, request: &Request) -> Result<Vec<u8>> {
        verdict::body(self.client.process.pid(), request, self.send(request)?)
    }

    pub(crate) fn text(&self, name: &str, arguments: &[&str]) -> Result<String> {
        Ok(crate::formats::text(&self.bytes(&Request::new(name, arguments))?).into_owned())
    }
}
