//! One question at a time.
//!
//! The listener is a Java thread. Reading a flag needs no safepoint, yet it cannot answer while one is pending.

use std::time::Duration;

use crate::attach::{Pending, Request};
use crate::error::{Error, Result};
use crate::formats::thread_dump;
use crate::hotspot::VM_THREAD;
use crate::jvm::Jvm;
use crate::process::Process;
use crate::wait::{self, Deadline};

/// A first attach may take this long however short the interval is.
const LEAST_HANDSHAKE: Duration = Duration::from_millis(500);
const UNANSWERED: &str = "it is stuck at or before a safepoint";

pub enum Beat {
    /// With the number of deadlocks, if the heartbeat was a thread dump.
    Answered {
        deadlocks: Option<usize>,
    },
    Busy,
    Missed(String),
}

pub struct Heartbeat<'a> {
    jvm: &'a Jvm,
    wants_dumps: bool,
    /// A dump needs the protocol, and asking for that would be a second question.
    takes_dumps: bool,
    outstanding: Option<Pending<'a>>,
}

impl<'a> Heartbeat<'a> {
    pub fn new(jvm: &'a Jvm, wants_dumps: bool) -> Self {
        Self { jvm, wants_dumps, takes_dumps: false, outstanding: None }
    }

    pub fn beat(&mut self, interval: Deadline) -> Result<Beat> {
        match self.try_beat(interval) {
            Err(Error::Died { pid }) => Err(Error::Exited { pid }),
            // Other clients have filled its queue.
            Err(Error::ListenerTimeout { .. }) => self.behind_another(),
            Err(Error::HandshakeTimeout { .. } | Error::ReplyTimeout { .. }) => Ok(Beat::Missed(UNANSWERED.into())),
            Err(
                error
                @ (Error::Stopped { .. } | Error::Frozen { .. } | Error::NotReady { .. } | Error::CutShort { .. }),
            ) => Ok(Beat::Missed(error.to_string())),
            outcome => outcome,
        }
    }

    fn try_beat(&mut self, interval: Deadline) -> Result<Beat> {
        let left = || interval.left().unwrap_or_default();
        let call = || self.jvm.client.call_within(left().max(LEAST_HANDSHAKE));
        let request = if self.takes_dumps {
            Request::new("threaddump", &[])
        } else {
            Request::new("printflag", &["MaxHeapSize"])
        };
        let pending = self.outstanding.take().map_or_else(|| call().submit(&request), Ok)?;
        if !pending.arrives_within(left())? {
            let was_taken = pending.was_taken();
            self.outstanding = Some(pending);
            let process = self.jvm.process();
            process.ensure_running(&process.status()?)?;
            return if was_taken { Ok(Beat::Missed(UNANSWERED.into())) } else { self.behind_another() };
        }
        let body = pending.with_limit(left().max(LEAST_HANDSHAKE)).reply()?.into_bytes()?;
        let deadlocks = self.takes_dumps.then(|| thread_dump::parse_one(&body).deadlocks().len());
        self.takes_dumps = self.wants_dumps && call().greet(None).is_ok();
        Ok(Beat::Answered { deadlocks })
    }

    /// The listener is serving someone else. That is a hang only if their request, or any other, cannot get its safepoint.
    fn behind_another(&self) -> Result<Beat> {
        Ok(if awaits_safepoint(self.jvm.process())? { Beat::Missed(UNANSWERED.into()) } else { Beat::Busy })
    }
}

/// The VM thread is idle on a futex, or works. Only while it waits for threads to stop does it take short naps,
/// or on JDK 8 yield in a loop, which costs system time and writes nothing.
fn awaits_safepoint(process: &Process) -> Result<bool> {
    const LOOKS: usize = 10;
    let Some(tid) = process.task_named(VM_THREAD) else { return Ok(false) };
    let status = process.status()?;
    let entry = |name: &str| {
        let file = process.open_guarded(&status, &format!("task/{tid}/{name}"), nix::fcntl::OFlag::O_RDONLY);
        file.ok().and_then(|file| std::io::read_to_string(file).ok()).unwrap_or_default()
    };
    let written = || entry("io").lines().find(|line| line.starts_with("wchar")).map(str::to_owned);
    let (before, written_before, mut has_napped) = (process.task_stat(tid)?, written(), false);
    for _ in 0..LOOKS {
        match &*entry("wchan") {
            "0" | "" if process.task_stat(tid)?.state == 'R' => {}
            place if place.contains("nanosleep") || place == "0" && has_napped => has_napped = true,
            _ => return Ok(false),
        }
        wait::pause(Duration::from_millis(10))?;
    }
    let after = process.task_stat(tid)?;
    Ok(has_napped || after.utime - before.utime <= after.stime - before.stime && written() == written_before)
}
