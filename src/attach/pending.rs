//! Waiting for a reply.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::reply::{BODY_LIMIT, CHUNK_BYTES, TOO_LONG};
use super::{Client, Reply};
use crate::error::{Doing, Error, Result};
use crate::options::LongWait;
use crate::sys::socket::peer_has_read;
use crate::sys::wait::Deadline;

/// A request that has been sent.
#[derive(Debug)]
pub struct Pending<'a> {
    pub(super) client: &'a Client,
    stream: UnixStream,
    title: String,
    deadline: Deadline,
    long_wait: LongWait,
    pub(super) was_reset: bool,
}

impl<'a> Pending<'a> {
    pub(super) fn new(
        client: &'a Client,
        stream: UnixStream,
        title: &str,
        deadline: Deadline,
    ) -> Self {
        Self {
            client,
            stream,
            title: title.to_owned(),
            deadline,
            long_wait: LongWait::default(),
            was_reset: false,
        }
    }

    /// Waits for the start of the reply.
    pub fn reply(self) -> Result<Reply<'a>> {
        Reply::begin(self)
    }

    /// Waits up to `limit` for more of the reply, whatever the deadline.
    pub fn arrives_within(&self, limit: Duration) -> Result<bool> {
        self.client
            .options
            .cancel
            .await_readable(&[self.stream.as_fd()], limit)
    }

    /// Whether the JVM has taken the request, as opposed to being busy with an earlier one.
    pub fn was_taken(&self) -> bool {
        peer_has_read(self.stream.as_fd()).unwrap_or(true)
    }

    /// Starts the deadline anew, for a caller that has done its own waiting.
    pub fn with_limit(self, limit: Duration) -> Self {
        Self {
            deadline: Deadline::after(limit),
            ..self
        }
    }

    /// Waits for more of the reply, and calls `tick` every `step` until it comes.
    pub fn wait(&mut self, step: Duration, mut tick: impl FnMut() -> Result<()>) -> Result<()> {
        while !self.arrives_within(self.deadline.at_most(step))? {
            self.check_deadline()?;
            tick()?;
        }
        Ok(())
    }

    /// Copies what the JVM writes to a FIFO, which must not block, until the reply begins. Unless
    /// the caller has set a timeout, the deadline is for each stall and not for the whole.
    pub fn copy_meanwhile(&mut self, mut fifo: &File, out: &mut impl Write) -> Result<()> {
        let options = &self.client.options;
        let mut buffer = vec![0; CHUNK_BYTES];
        let mut copied = 0;
        let mut has_replied = false;
        while copied < BODY_LIMIT {
            self.check_deadline()?;
            match fifo.read(&mut buffer) {
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                    if has_replied {
                        return Ok(());
                    }
                    let either = [fifo.as_fd(), self.stream.as_fd()];
                    options
                        .cancel
                        .await_readable(&either, self.deadline.at_most(LongWait::AFTER))?;
                    has_replied = self.arrives_within(Duration::ZERO)?;
                }
                read => {
                    let length = read.doing("read a FIFO")?;
                    out.write_all(&buffer[..length]).map_err(Error::Output)?;
                    copied += length as u64;
                    if options.timeout.is_none() {
                        self.deadline.restart();
                    }
                }
            }
        }
        Err(Error::CutShort {
            pid: self.client.pid(),
            reason: TOO_LONG,
        })
    }

    /// The next bytes of the reply, or none at its end.
    pub(super) fn read<'b>(&mut self, buffer: &'b mut [u8]) -> Result<&'b [u8]> {
        while !self.arrives_within(self.deadline.at_most(LongWait::AFTER))? {
            self.check_deadline()?;
            let what = format_args!("JVM {} to answer {}", self.client.pid(), self.title);
            self.long_wait
                .mention(&self.client.options, self.deadline.waited(), what);
        }
        match self.stream.read(buffer) {
            Err(cause) if cause.kind() == io::ErrorKind::ConnectionReset => {
                self.was_reset = true;
                Ok(&[])
            }
            read => Ok(&buffer[..read.doing("read the reply")?]),
        }
    }

    pub(super) fn check_deadline(&self) -> Result<()> {
        if !self.deadline.passed() {
            return Ok(());
        }
        Err(Error::ReplyTimeout {
            pid: self.client.pid(),
            waited: self.deadline.waited(),
            operation: self.title.clone(),
        })
    }
}
