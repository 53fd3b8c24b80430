//! The heartbeat: a small request to the JVM, of which only one is ever outstanding.
//!
//! The listener is a Java thread. Reading a flag needs no safepoint, yet it cannot answer while one
//! is pending.

use std::time::Duration;

use crate::analysis::find_deadlocks;
use crate::attach::{Call, Pending, Request};
use crate::detect::safepoint::{self, Safepoint};
use crate::error::{Error, Result};
use crate::formats::thread_dump;
use crate::inspect::Inspector;
use crate::snapshot::Snapshot;
use crate::sys::wait::Deadline;

/// A first attach may take this long however short the interval is.
const LEAST_HANDSHAKE: Duration = Duration::from_millis(500);

pub enum Beat {
    /// With the number of deadlocks, if the heartbeat was a thread dump.
    Answered {
        deadlocks: Option<usize>,
    },
    Busy,
    Missed(String),
}

pub struct Heartbeat<'a> {
    inspector: &'a Inspector,
    wants_dumps: bool,
    /// Dumps begin only once the JVM's protocol is known, because asking for that is a second
    /// request.
    takes_dumps: bool,
    outstanding: Option<Pending<'a>>,
    /// Why the JVM could not be attached at the last heartbeat.
    unattachable: Option<Error>,
}

impl<'a> Heartbeat<'a> {
    pub fn new(inspector: &'a Inspector, wants_dumps: bool) -> Self {
        Self {
            inspector,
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
        match self.ask(interval) {
            Ok(beat) => {
                self.unattachable = None;
                Ok(beat)
            }
            Err(error) => self.interpret(error),
        }
    }

    fn ask(&mut self, interval: Deadline) -> Result<Beat> {
        let pending = match self.outstanding.take() {
            Some(pending) => pending,
            None if self.takes_dumps => self
                .call(interval)
                .submit(&Request::new("threaddump", &[]))?,
            None => self
                .call(interval)
                .submit(&Request::new("printflag", &["MaxHeapSize"]))?,
        };
        if !pending.arrives_within(interval.left().unwrap_or_default())? {
            let was_taken = pending.was_taken();
            self.outstanding = Some(pending);
            self.inspector.client.target_fs()?.ensure_running()?;
            return if was_taken {
                Ok(stuck())
            } else {
                self.behind_another()
            };
        }
        let body = pending
            .with_limit(time_for_request(interval))
            .reply()?
            .into_bytes()?;
        let mut deadlocks = None;
        if self.takes_dumps {
            deadlocks = Some(self.count_deadlocks(&thread_dump::parse_one(&body)));
        }
        self.takes_dumps = self.wants_dumps && self.call(interval).negotiate().is_ok();
        Ok(Beat::Answered { deadlocks })
    }

    /// What a request that has failed tells of the JVM.
    fn interpret(&mut self, error: Error) -> Result<Beat> {
        use Error::*;
        match error {
            Died { pid } => Err(Exited { pid }),
            // Other clients have filled its queue.
            ListenerTimeout { .. } => self.behind_another(),
            HandshakeTimeout { cause, .. } => Ok(Beat::Missed(cause)),
            ReplyTimeout { .. } => Ok(stuck()),
            Stopped { .. } | Frozen { .. } | NotReady { .. } | CutShort { .. } => {
                Ok(Beat::Missed(error.to_string()))
            }
            _ if error.calls_for_memory() => {
                if self.unattachable.is_none() {
                    let options = &self.inspector.client.options;
                    options.note(format_args!(
                        "{error}; watching it from outside, and reading its memory instead"
                    ));
                }
                self.unattachable = Some(error);
                self.look_from_outside()
            }
            _ => Err(error),
        }
    }

    /// A heartbeat for a JVM that cannot be asked.
    fn look_from_outside(&self) -> Result<Beat> {
        let target = self.inspector.client.target_fs()?;
        if let Err(halted) = target.ensure_running() {
            return Ok(Beat::Missed(halted.to_string()));
        }
        if safepoint::observe(&target)? != Safepoint::None {
            return Ok(stuck());
        }
        let mut deadlocks = None;
        if self.wants_dumps
            && let Ok(dump) = self.inspector.forced_threads()
            && dump.coverage.monitors
        {
            deadlocks = Some(self.count_deadlocks(&dump));
        }
        Ok(Beat::Answered { deadlocks })
    }

    /// An ordinary dump leaves virtual threads out, so those are read from memory.
    fn count_deadlocks(&self, ordinary: &Snapshot) -> usize {
        let found = find_deadlocks(ordinary).len();
        if !self.inspector.has_virtual_threads() {
            return found;
        }
        match self.inspector.forced_threads_with_virtual() {
            Ok(all) => found.max(find_deadlocks(&all).len()),
            Err(_) => found,
        }
    }

    /// The listener is serving someone else. That is a hang only if their request, or any other, is
    /// stuck at or before its safepoint.
    fn behind_another(&self) -> Result<Beat> {
        match safepoint::observe(&self.inspector.client.target_fs()?)? {
            Safepoint::Stuck => Ok(stuck()),
            _ => Ok(Beat::Busy),
        }
    }

    fn call(&self, interval: Deadline) -> Call<'a> {
        let client = &self.inspector.client;
        client.call_within(time_for_request(interval)).cautious()
    }
}

fn time_for_request(interval: Deadline) -> Duration {
    interval.left().unwrap_or_default().max(LEAST_HANDSHAKE)
}

fn stuck() -> Beat {
    Beat::Missed("it is stuck at or before a safepoint".into())
}
