//! The attach protocol: checks, handshake, request and reply.

mod handshake;
mod preflight;
mod reply;
mod socket;
mod spool;
mod trigger;
mod wire;

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::sync::OnceLock;
use std::time::Duration;

pub use preflight::Survey;
pub use reply::{Pending, Reply};
pub use spool::decouple;
pub use wire::Request;

use crate::error::{Error, Result};
use crate::options::Options;
use crate::process::Process;
use crate::wait::Deadline;
use wire::Protocol;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(30);

/// One JVM, and what we remember of it. No connection is kept: an idle one would block every other client.
#[derive(Debug)]
pub struct Client {
    pub process: Process,
    pub options: Options,
    protocol: OnceLock<Protocol>,
}

/// One or more requests under one timeout.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub client: &'a Client,
    deadline: Option<Deadline>,
}

impl Client {
    pub fn new(process: Process, options: Options) -> Self {
        Self { process, options, protocol: OnceLock::new() }
    }

    pub fn call(&self) -> Call<'_> {
        Call { client: self, deadline: self.options.timeout.map(Deadline::after) }
    }

    /// A call that takes `limit` at most, unless the options set a timeout.
    pub fn call_within(&self, limit: Duration) -> Call<'_> {
        Call { client: self, deadline: Some(Deadline::after(self.options.timeout.unwrap_or(limit))) }
    }
}

impl<'a> Call<'a> {
    /// Sends a request and waits for the start of the reply.
    pub fn send(&self, request: &Request) -> Result<Reply<'a>> {
        self.submit(request)?.reply()
    }

    /// Sends a request without waiting.
    pub fn submit(&self, request: &Request) -> Result<Pending<'a>> {
        let limit = (!request.is_open_ended()).then_some(REPLY_TIMEOUT);
        request.ensure_sendable()?;
        let mut stream = self.connect()?;
        if request.needs_protocol() && self.client.protocol.get().is_none() {
            self.learn_protocol(stream, limit)?;
            stream = self.connect()?;
        }
        let protocol = self.client.protocol.get().copied().unwrap_or_default();
        self.transmit(stream, &request.encode(protocol)?, request.title(), limit)
    }

    /// Makes sure that the JVM listens, and that we know what it offers.
    pub fn greet(&self, limit: Option<Duration>) -> Result<()> {
        match self.client.protocol.get() {
            Some(_) => Ok(()),
            None => self.learn_protocol(self.connect()?, limit),
        }
    }

    /// The question leaves no trace in the JVM's output.
    fn learn_protocol(&self, stream: UnixStream, limit: Option<Duration>) -> Result<()> {
        let answer =
            self.transmit(stream, wire::GET_VERSION, "a first question", limit)?.reply().and_then(Reply::into_bytes);
        let answer = answer.map_err(|error| match error {
            Error::ReplyTimeout { pid, waited, .. } => Error::ListenerTimeout { pid, waited },
            error => error,
        })?;
        let protocol = self.client.protocol.get_or_init(|| Protocol::parse(&answer));
        self.client.options.step(format_args!("the JVM offers {protocol}"));
        Ok(())
    }

    fn connect(&self) -> Result<UnixStream> {
        handshake::connect(self.client, self.deadline(Some(HANDSHAKE_TIMEOUT)))
            .map_err(|error| self.client.process.unless_exited(error))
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
        let _ = stream.set_write_timeout(Some(deadline.at_most(REPLY_TIMEOUT).max(Duration::from_millis(1))));
        // A JVM that has hung up is found out when we read.
        if stream.write_all(bytes).is_err_and(|cause| cause.kind() == std::io::ErrorKind::WouldBlock) {
            return Err(Error::ListenerTimeout { pid: self.client.process.pid(), waited: deadline.waited() });
        }
        self.client.options.step(format_args!("sent {title}"));
        Ok(Pending::new(self.client, stream, title, deadline))
    }

    fn deadline(&self, default: Option<Duration>) -> Deadline {
        self.deadline.unwrap_or_else(|| Deadline::after(default))
    }
}
