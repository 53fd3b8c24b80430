//! One question at a time.
//!
//! The listener is a Java thread. Reading a flag needs no safepoint, yet it cannot answer while one is pending.

use std::time::Duration;

use crate::analysis::find_deadlocks;
use crate::attach::{Pending, Request};
use crate::detect::safepoint::{self, Safepoint};
use crate::error::{Error, Result};
use crate::formats::thread_dump;
use crate::jvm::Jvm;
use crate::sys::wait::Deadline;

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
    /// Why the last heartbeat could not be a question.
    unattachable: Option<Error>,
}

impl<'a> Heartbeat<'a> {
    pub fn new(jvm: &'a Jvm, wants_dumps: bool) -> Self {
        Self {
            jvm,
            wants_dumps,
            takes_dumps: false,
            outstanding: None,
            unattachable: None,
        }
    }

    pub fn beat(&mut self, interval: Deadline) -> Result<Beat> {
        // Asking again would only hold the JVM's thread under ptrace again.
        if matches!(self.unattachable, Some(Error::ForeignHandler { .. })) {
            return self.look_from_outside();
        }
        match self.try_beat(interval) {
            Err(Error::Died { pid }) => Err(Error::Exited { pid }),
            // Other clients have filled its queue.
            Err(Error::ListenerTimeout { .. }) => self.behind_another(),
            Err(Error::HandshakeTimeout { cause, .. }) => Ok(Beat::Missed(cause)),
            Err(Error::ReplyTimeout { .. }) => Ok(Beat::Missed(UNANSWERED.into())),
            Err(
                error @ (Error::Stopped { .. }
                | Error::Frozen { .. }
                | Error::NotReady { .. }
                | Error::CutShort { .. }),
            ) => Ok(Beat::Missed(error.to_string())),
            Err(error)
                if error.memory_would_answer() && !matches!(error, Error::NoSocket { .. }) =>
            {
                if self.unattachable.is_none() {
                    self.jvm.client.options.note(format_args!(
                        "{error}; watching it from outside, and reading its memory instead"
                    ));
                }
                self.unattachable = Some(error);
                self.look_from_outside()
            }
            outcome => {
                self.unattachable = None;
                outcome
            }
        }
    }

    /// A heartbeat for a JVM that cannot be asked.
    fn look_from_outside(&self) -> Result<Beat> {
        let target = self.jvm.target_fs()?;
        if let Err(halted) = target.ensure_running() {
            return Ok(Beat::Missed(halted.to_string()));
        }
        if safepoint::observe(&target)? != Safepoint::None {
            return Ok(Beat::Missed(UNANSWERED.into()));
        }
        let dump = self
            .wants_dumps
            .then(|| self.jvm.forced_threads().ok())
            .flatten();
        Ok(Beat::Answered {
            deadlocks: dump
                .filter(|dump| dump.coverage.monitors)
                .map(|dump| find_deadlocks(&dump).len()),
        })
    }

    fn try_beat(&mut self, interval: Deadline) -> Result<Beat> {
        let left = || interval.left().unwrap_or_default();
        let call = || self.jvm.client.call_within(left().max(LEAST_HANDSHAKE));
        let request = if self.takes_dumps {
            Request::new("threaddump", &[])
        } else {
            Request::new("printflag", &["MaxHeapSize"])
        };
        let pending = self
            .outstanding
            .take()
            .map_or_else(|| call().submit(&request), Ok)?;
        if !pending.arrives_within(left())? {
            let was_taken = pending.was_taken();
            self.outstanding = Some(pending);
            self.jvm.target_fs()?.ensure_running()?;
            return if was_taken {
                Ok(Beat::Missed(UNANSWERED.into()))
            } else {
                self.behind_another()
            };
        }
        let body = pending
            .with_limit(left().max(LEAST_HANDSHAKE))
            .reply()?
            .into_bytes()?;
        let deadlocks = self
            .takes_dumps
            .then(|| find_deadlocks(&thread_dump::parse_one(&body)).len());
        self.takes_dumps = self.wants_dumps && call().negotiate(None).is_ok();
        Ok(Beat::Answered { deadlocks })
    }

    /// The listener is serving someone else. That is a hang only if their request, or any other, is stuck at or
    /// before its safepoint.
    fn behind_another(&self) -> Result<Beat> {
        Ok(
            if safepoint::observe(&self.jvm.target_fs()?)? == Safepoint::Stuck {
                Beat::Missed(UNANSWERED.into())
            } else {
                Beat::Busy
            },
        )
    }
}
