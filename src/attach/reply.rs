//! Reading a reply: a status line, then a body that runs to the end of the stream.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::{Client, spool};
use crate::error::{Doing, Error, Result};
use crate::options::LongWait;
use crate::sys::wait::{self, Deadline};

const CHUNK_BYTES: usize = 64 << 10;
/// How much of each end of a body is kept for judging it.
const EDGE_BYTES: usize = 16 << 10;
/// A body that stalls for this long is passed on without waiting for the verdict.
const STALL: Duration = Duration::from_millis(100);
/// No JVM buffers more than 3 GiB.
const BODY_LIMIT: u64 = 4 << 30;
const TOO_LONG: &str = "rattach stops at 4 GiB";
/// Where JDK 11 and 17 stop writing, without a word.
const SILENT_CUT: u64 = 104_857_599;

/// A request that has been sent.
#[derive(Debug)]
pub struct Pending<'a> {
    client: &'a Client,
    stream: UnixStream,
    title: String,
    deadline: Deadline,
    long_wait: LongWait,
    was_reset: bool,
}

/// A reply whose status and first bytes have arrived.
#[derive(Debug)]
pub struct Reply<'a> {
    pub status: i32,
    /// The start of the body, or all of it if `ended`.
    pub head: Vec<u8>,
    pub ended: bool,
    source: Pending<'a>,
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

    /// Waits up to `limit` for more of the reply, whatever the deadline.
    pub fn arrives_within(&self, limit: Duration) -> Result<bool> {
        wait::readable(self.stream.as_fd(), limit)
    }

    /// Whether the JVM has taken the request, as opposed to being busy with an earlier one.
    pub fn was_taken(&self) -> bool {
        crate::sys::socket::peer_has_read(self.stream.as_fd()).unwrap_or(true)
    }

    pub(super) fn is_taken_within(&self, limit: Duration) -> Result<bool> {
        Ok(self.arrives_within(limit)? || self.was_taken())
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

    /// Copies what the JVM writes to a FIFO, which must not block, until the reply begins. Unless the caller has set
    /// a timeout, the deadline is for each stall and not for the whole.
    pub fn copy_meanwhile(&mut self, mut fifo: &File, out: &mut impl Write) -> Result<()> {
        let (mut buffer, mut copied, mut has_replied) = (vec![0; CHUNK_BYTES], 0, false);
        loop {
            match fifo.read(&mut buffer) {
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock && has_replied => {
                    return Ok(());
                }
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {
                    wait::any_readable(
                        &[fifo.as_fd(), self.stream.as_fd()],
                        self.deadline.at_most(STALL),
                    )?;
                    has_replied = self.arrives_within(Duration::ZERO)?;
                }
                read => {
                    let length = read.doing("read a FIFO")?;
                    out.write_all(&buffer[..length]).map_err(Error::Output)?;
                    copied += length as u64;
                    if self.client.options.timeout.is_none() {
                        self.deadline.restart();
                    }
                }
            }
            if copied >= BODY_LIMIT {
                return Err(Error::CutShort {
                    pid: self.pid(),
                    reason: TOO_LONG,
                });
            }
            self.check_deadline()?;
        }
    }

    pub fn reply(mut self) -> Result<Reply<'a>> {
        let (mut head, mut buffer, mut ended) = (Vec::new(), [0; 4096], false);
        while !ended && head.len() < EDGE_BYTES {
            let has_body = head.iter().rev().skip(1).any(|&byte| byte == b'\n');
            if has_body && !self.arrives_within(STALL)? {
                break;
            }
            let bytes = self.read(&mut buffer)?;
            head.extend_from_slice(bytes);
            ended = bytes.is_empty();
        }
        let line = head
            .iter()
            .position(|&byte| byte == b'\n')
            .map(|end| head.drain(..=end).collect::<Vec<_>>());
        let Some(status) = line.and_then(|line| String::from_utf8_lossy(&line).trim().parse().ok())
        else {
            self.ensure_alive()?;
            return Err(Error::CutShort {
                pid: self.pid(),
                reason: "it has no status line",
            });
        };
        self.client
            .options
            .step(format_args!("the reply has status {status}"));
        Ok(Reply {
            status,
            head,
            ended,
            source: self,
        })
    }

    /// The next bytes, or none at the end.
    fn read<'b>(&mut self, buffer: &'b mut [u8]) -> Result<&'b [u8]> {
        while !self.arrives_within(self.deadline.at_most(LongWait::AFTER))? {
            self.check_deadline()?;
            let what = format_args!("JVM {} to answer {}", self.client.process.pid(), self.title);
            self.long_wait
                .mention(&self.client.options, self.deadline.waited(), what);
        }
        let read = self.stream.read(buffer);
        self.was_reset |= read
            .as_ref()
            .is_err_and(|cause| cause.kind() == io::ErrorKind::ConnectionReset);
        Ok(&buffer[..if self.was_reset {
            0
        } else {
            read.doing("read the reply")?
        }])
    }

    fn check_deadline(&self) -> Result<()> {
        match self.deadline.passed() {
            true => Err(Error::ReplyTimeout {
                pid: self.pid(),
                waited: self.deadline.waited(),
                operation: self.title.clone(),
            }),
            false => Ok(()),
        }
    }

    /// A reply has no end marker, and the stream also ends when the JVM dies.
    fn ensure_alive(&self) -> Result<()> {
        match self.client.process.status() {
            Err(Error::Exited { pid }) => Err(Error::Died { pid }),
            status => status.map(drop),
        }
    }

    fn pid(&self) -> u32 {
        self.client.process.pid()
    }
}

impl Reply<'_> {
    /// The whole body.
    pub fn into_bytes(mut self) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        self.drain(&mut body)?;
        Ok(body)
    }

    /// Writes the body to `out` and gives its last bytes. The socket is drained however slow `out` is,
    /// because the JVM serves nobody else meanwhile.
    pub fn copy_to(&mut self, out: &mut (impl Write + Send + ?Sized)) -> Result<Vec<u8>> {
        match self.ended {
            true => self.drain(out),
            false => spool::decouple(out, |spool| self.drain(spool)),
        }
    }

    /// Fails unless the stream has ended because the body did.
    pub fn ensure_whole(&self, length: u64) -> Result<()> {
        self.source.ensure_alive()?;
        let cut = |reason| {
            Err(Error::CutShort {
                pid: self.source.pid(),
                reason,
            })
        };
        match length {
            _ if self.source.was_reset && self.status == 0 => cut("the connection was reset"),
            SILENT_CUT => cut("this JDK stops at 100 MiB"),
            BODY_LIMIT.. => cut(TOO_LONG),
            _ => Ok(()),
        }
    }

    fn drain(&mut self, out: &mut (impl Write + ?Sized)) -> Result<Vec<u8>> {
        let mut buffer = vec![0; if self.ended { 0 } else { CHUNK_BYTES }];
        let (mut chunk, mut tail, mut length) = (&self.head[..], Vec::new(), 0);
        loop {
            length += chunk.len() as u64;
            tail.drain(
                ..(tail.len() + chunk.len())
                    .saturating_sub(EDGE_BYTES)
                    .min(tail.len()),
            );
            tail.extend_from_slice(&chunk[chunk.len().saturating_sub(EDGE_BYTES)..]);
            out.write_all(chunk).map_err(Error::Output)?;
            chunk = if self.ended || length >= BODY_LIMIT {
                &[]
            } else {
                self.source.read(&mut buffer)?
            };
            if chunk.is_empty() {
                break;
            }
            self.source.check_deadline()?;
        }
        self.source
            .client
            .options
            .step(format_args!("read {length} bytes"));
        self.ensure_whole(length).map(|()| tail)
    }
}
