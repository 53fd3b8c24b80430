//! Sending requests.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::wire::{self, Protocol};
use super::{
    Client, HANDSHAKE_TIMEOUT, Pending, REPLY_TIMEOUT, Reply, Request, handshake, headroom,
    listener, socket, verdict,
};
use crate::error::{Error, Result};
use crate::formats;
use crate::sys::wait::Deadline;

/// A listener that is well takes a request long before this.
const TAKE_TIMEOUT: Duration = Duration::from_millis(20);

/// One or more requests under one deadline.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub client: &'a Client,
    /// The deadline for the whole call.
    deadline: Option<Deadline>,
    /// The time that each reply has if the whole call has no deadline.
    reply_limit: Option<Duration>,
    is_cautious: bool,
}

impl<'a> Call<'a> {
    pub(super) fn new(
        client: &'a Client,
        whole_limit: Option<Duration>,
        reply_limit: Option<Duration>,
    ) -> Self {
        Self {
            client,
            deadline: whole_limit.map(Deadline::after),
            reply_limit,
            is_cautious: false,
        }
    }

    /// The same call, for a request that a JVM answers at once if it is well.
    pub fn brief(self) -> Self {
        Self {
            reply_limit: Some(REPLY_TIMEOUT),
            ..self
        }
    }

    /// The same call, for a caller that has other means. It does not risk the collections that a
    /// first attach costs a JVM whose heap is full.
    pub fn cautious(self) -> Self {
        Self {
            is_cautious: true,
            ..self
        }
    }

    /// Runs a request, and gives its whole reply if that means success.
    pub fn bytes(&self, request: &Request) -> Result<Vec<u8>> {
        verdict::body(request, self.send(request)?)
    }

    /// The same as [`Call::bytes`], as text.
    pub fn text(&self, name: &str, arguments: &[&str]) -> Result<String> {
        let bytes = self.bytes(&Request::new(name, arguments))?;
        Ok(formats::text(&bytes).into_owned())
    }

    /// Runs a request and writes its reply to `out`. A short reply that reports a failure is not
    /// written.
    pub fn stream(&self, request: &Request, out: &mut (impl Write + Send + ?Sized)) -> Result<()> {
        let pid = self.client.pid();
        let mut reply = self.send(request)?;
        if reply.status != 0 {
            return verdict::body(request, reply).map(drop);
        }
        if reply.ended
            && let Err(refusal @ Error::Refused { .. }) =
                verdict::judge(pid, request, &reply.head, &reply.head)
        {
            reply.ensure_whole(0)?;
            return Err(refusal);
        }
        let tail = reply.copy_to(out)?;
        out.flush().map_err(Error::Output)?;
        verdict::judge(pid, request, &reply.head, &tail)
    }

    /// Sends a request and waits for the start of the reply.
    pub fn send(&self, request: &Request) -> Result<Reply<'a>> {
        self.submit(request)?.reply()
    }

    /// Sends a request without waiting for the reply.
    pub fn submit(&self, request: &Request) -> Result<Pending<'a>> {
        request.ensure_sendable()?;
        if request.runs_java() {
            headroom::ensure_room_for_java(self)?;
        }
        // A handshake may find out the protocol from the JVM's version, so it comes first.
        let mut stream = self.connect()?;
        if request.needs_protocol() && self.client.protocol.get().is_none() {
            self.ask_for_protocol(stream)?;
            stream = self.connect()?;
        }
        let protocol = self.client.protocol.get().copied().unwrap_or_default();
        self.deliver(stream, &request.encode(protocol)?, request.title())
    }

    /// Makes sure that the JVM listens, and that we know its protocol.
    pub fn negotiate(&self) -> Result<()> {
        if self.client.protocol.get().is_none() {
            self.ask_for_protocol(self.connect()?)?;
        }
        Ok(())
    }

    /// `getversion` prints nothing in the JVM's log.
    fn ask_for_protocol(&self, stream: UnixStream) -> Result<()> {
        let pending = self.deliver(stream, wire::GET_VERSION, "getversion")?;
        let answer = match pending.reply().and_then(Reply::into_bytes) {
            // The caller's own request has not been sent.
            Err(Error::ReplyTimeout { pid, waited, .. }) => {
                return Err(Error::ListenerTimeout { pid, waited });
            }
            answer => answer?,
        };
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
        let deadline = self.deadline.unwrap_or(Deadline::after(HANDSHAKE_TIMEOUT));
        let connected = handshake::connect(self.client, deadline, self.is_cautious);
        connected.map_err(|error| self.client.process.unless_exited(error))
    }

    /// A listener ends when it cannot accept, as for want of a descriptor. Its socket then takes
    /// requests that nobody will read, so this replaces the socket and sends again.
    fn deliver(&self, stream: UnixStream, bytes: &[u8], title: &str) -> Result<Pending<'a>> {
        let pending = self.transmit(stream, bytes, title)?;
        let has_answered = pending.arrives_within(self.reply_deadline().at_most(TAKE_TIMEOUT))?;
        if has_answered || pending.was_taken() || !listener::is_gone(&self.client.process) {
            return Ok(pending);
        }
        let preflight = self.client.preflight()?;
        for dir in preflight.dirs()? {
            socket::remove_abandoned(&preflight, dir)?;
        }
        self.transmit(self.connect()?, bytes, title)
    }

    fn transmit(&self, mut stream: UnixStream, bytes: &[u8], title: &str) -> Result<Pending<'a>> {
        self.client.options.cancel.check()?;
        let deadline = self.reply_deadline();
        // Only a request beyond the socket's buffer can block here. A timeout cannot be zero.
        let limit = deadline
            .at_most(REPLY_TIMEOUT)
            .max(Duration::from_millis(1));
        let _ = stream.set_write_timeout(Some(limit));
        // Any other failure means that the JVM has hung up, which shows when we read.
        if stream
            .write_all(bytes)
            .is_err_and(|cause| cause.kind() == io::ErrorKind::WouldBlock)
        {
            return Err(Error::ListenerTimeout {
                pid: self.client.pid(),
                waited: deadline.waited(),
            });
        }
        self.client.options.step(format_args!("sent {title}"));
        Ok(Pending::new(self.client, stream, title, deadline))
    }

    fn reply_deadline(&self) -> Deadline {
        self.deadline.unwrap_or(Deadline::after(self.reply_limit))
    }
}
