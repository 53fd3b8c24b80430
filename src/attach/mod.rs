//! The attach protocol: checks, handshake, request and reply.

pub mod doctor;
pub mod flags;
mod handshake;
pub mod jcmd;
pub mod leftovers;
mod listener;
mod preflight;
mod quit_handler;
mod reply;
mod socket;
mod spool;
mod trigger;
pub mod verdict;
mod wire;

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use preflight::Preflight;
pub use reply::{Pending, Reply};
pub use spool::decouple;
pub use wire::Request;

use crate::error::{Error, Result};
use crate::options::Options;
use crate::process::Process;
use crate::sys::wait::{self, Deadline};
use wire::Protocol;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// A listener that is well takes a request long before this.
const TAKE_TIMEOUT: Duration = Duration::from_millis(20);
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

/// One JVM, and what we remember of it. No connection is kept: an idle one would block every other client.
#[derive(Debug)]
pub struct Client {
    pub process: Arc<Process>,
    pub options: Options,
    protocol: OnceLock<Protocol>,
}

/// One or more requests under one timeout.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub client: &'a Client,
    deadline: Option<Deadline>,
    /// Whether a request that may rightly take any length of time gets it.
    is_patient: bool,
}

impl Client {
    pub fn new(process: Process, options: Options) -> Self {
        Self {
            process: Arc::new(process),
            options,
            protocol: OnceLock::new(),
        }
    }

    /// Fails unless the process is a HotSpot JVM. Does not attach.
    pub fn ensure_hotspot(&self) -> Result<()> {
        loop {
            let preflight = Preflight::new(&self.process, &self.options)?;
            match preflight.hotspot() {
                Err(error) if preflight.may_be_starting(&error) && preflight.is_young() => {
                    wait::pause(Duration::from_millis(5))?
                }
                outcome => {
                    return outcome
                        .map(drop)
                        .map_err(|error| self.process.unless_exited(error));
                }
            }
        }
    }

    /// Removes a socket whose listener has ended, so that the next request begins with a handshake.
    fn forget_socket(&self) -> Result<()> {
        let preflight = Preflight::new(&self.process, &self.options)?;
        preflight
            .dirs()?
            .iter()
            .try_for_each(|dir| socket::remove_abandoned(preflight.target_fs()?, dir))
    }

    pub fn call(&self) -> Call<'_> {
        Call {
            client: self,
            deadline: self.options.timeout.map(Deadline::after),
            is_patient: true,
        }
    }

    /// A call that takes `limit` at most, unless the options set a timeout.
    pub fn call_within(&self, limit: Duration) -> Call<'_> {
        Call {
            deadline: Some(Deadline::after(self.options.timeout.unwrap_or(limit))),
            ..self.call()
        }
    }
}

impl<'a> Call<'a> {
    /// The same call, for diagnostic commands that a JVM answers at once if it is well.
    pub fn brief(self) -> Self {
        Self {
            is_patient: false,
            ..self
        }
    }

    /// Sends a request and waits for the start of the reply.
    pub fn send(&self, request: &Request) -> Result<Reply<'a>> {
        self.submit(request)?.reply()
    }

    /// Sends a request without waiting.
    pub fn submit(&self, request: &Request) -> Result<Pending<'a>> {
        let limit = if self.is_patient && request.is_open_ended() {
            None
        } else {
            Some(REPLY_TIMEOUT)
        };
        request.ensure_sendable()?;
        if request.runs_java() {
            listener::ensure_can_load_classes(&self.client.process)?;
        }
        if request.needs_protocol() && self.client.protocol.get().is_none() {
            // The handshake may find out from the JVM's version.
            let stream = self.connect()?;
            if self.client.protocol.get().is_some() {
                return self.deliver(
                    stream,
                    &request.encode(self.protocol())?,
                    request.title(),
                    limit,
                );
            }
            self.learn_protocol(stream, limit)?;
        }
        self.deliver(
            self.connect()?,
            &request.encode(self.protocol())?,
            request.title(),
            limit,
        )
    }

    fn protocol(&self) -> Protocol {
        self.client.protocol.get().copied().unwrap_or_default()
    }

    /// Makes sure that the JVM listens, and that we know what it offers.
    pub fn negotiate(&self, limit: Option<Duration>) -> Result<()> {
        match self.client.protocol.get() {
            Some(_) => Ok(()),
            None => self.learn_protocol(self.connect()?, limit),
        }
    }

    /// The question leaves no trace in the JVM's output.
    fn learn_protocol(&self, stream: UnixStream, limit: Option<Duration>) -> Result<()> {
        let answer = self
            .deliver(stream, wire::GET_VERSION, "a first question", limit)?
            .reply()
            .and_then(Reply::into_bytes);
        let answer = answer.map_err(|error| match error {
            Error::ReplyTimeout { pid, waited, .. } => Error::ListenerTimeout { pid, waited },
            error => error,
        })?;
        let protocol = self
            .client
            .protocol
            .get_or_init(|| Protocol::parse(&answer));
        self.client
            .options
            .step(format_args!("the JVM offers {protocol}"));
        Ok(())
    }

    fn connect(&self) -> Result<UnixStream> {
        handshake::connect(self.client, self.deadline(Some(HANDSHAKE_TIMEOUT)))
            .map_err(|error| self.client.process.unless_exited(error))
    }

    /// A listener ends when it cannot accept, as for want of a descriptor. Its socket then takes requests that
    /// nobody will read, until a handshake replaces it.
    fn deliver(
        &self,
        stream: UnixStream,
        bytes: &[u8],
        title: &str,
        limit: Option<Duration>,
    ) -> Result<Pending<'a>> {
        let pending = self.transmit(stream, bytes, title, limit)?;
        if pending.is_taken_within(self.deadline(limit).at_most(TAKE_TIMEOUT))?
            || !listener::is_gone(&self.client.process)
        {
            return Ok(pending);
        }
        self.client.forget_socket()?;
        self.transmit(self.connect()?, bytes, title, limit)
    }

    fn transmit(
        &self,
        mut stream: UnixStream,
        bytes: &[u8],
        title: &str,
        limit: Option<Duration>,
    ) -> Result<Pending<'a>> {
        let deadline = self.deadline(limit);
        // Only a request beyond the socket's buffer can block here.
        let _ = stream.set_write_timeout(Some(
            deadline
                .at_most(REPLY_TIMEOUT)
                .max(Duration::from_millis(1)),
        ));
        // A JVM that has hung up is found out when we read.
        if stream
            .write_all(bytes)
            .is_err_and(|cause| cause.kind() == std::io::ErrorKind::WouldBlock)
        {
            return Err(Error::ListenerTimeout {
                pid: self.client.process.pid(),
                waited: deadline.waited(),
            });
        }
        self.client.options.step(format_args!("sent {title}"));
        Ok(Pending::new(self.client, stream, title, deadline))
    }

    fn deadline(&self, default: Option<Duration>) -> Deadline {
        self.deadline.unwrap_or_else(|| Deadline::after(default))
    }
}
