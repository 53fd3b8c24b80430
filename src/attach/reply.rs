//! Reading a reply: a status line, then a body that runs to the end of the stream.

use std::io::Write;
use std::time::Duration;

use super::{Pending, spool};
use crate::error::{Error, Result};

pub(super) const CHUNK_BYTES: usize = 64 << 10;
/// How much of each end of a body is kept for judging it.
pub(super) const EDGE_BYTES: usize = 16 << 10;
/// No JVM buffers more than 3 GiB.
pub(super) const BODY_LIMIT: u64 = 4 << 30;
pub(super) const TOO_LONG: &str = "rattach stops at 4 GiB";
/// A body that stalls for this long is passed on without waiting for the verdict.
const STALL: Duration = Duration::from_millis(100);
/// JDK 11 and 17 stop writing at this length, without a word (`bufferedStream::write`).
const SILENT_CUT: u64 = 104_857_599;

/// A reply whose status and first bytes have arrived.
#[derive(Debug)]
pub struct Reply<'a> {
    pub status: i32,
    /// The start of the body, or all of it if `ended`.
    pub head: Vec<u8>,
    pub ended: bool,
    source: Pending<'a>,
}

impl<'a> Reply<'a> {
    /// Reads the status line and the start of the body.
    pub(super) fn begin(mut source: Pending<'a>) -> Result<Self> {
        let mut head = Vec::new();
        let mut buffer = [0; 4096];
        let mut ended = false;
        while !ended && head.len() < EDGE_BYTES {
            let has_body = body_start(&head).is_some_and(|start| start < head.len());
            if has_body && !source.arrives_within(STALL)? {
                break;
            }
            let bytes = source.read(&mut buffer)?;
            head.extend_from_slice(bytes);
            ended = bytes.is_empty();
        }
        let status_line: Vec<_> = head.drain(..body_start(&head).unwrap_or(0)).collect();
        let Ok(status) = String::from_utf8_lossy(&status_line).trim().parse() else {
            ensure_alive(&source)?;
            return Err(Error::CutShort {
                pid: source.client.pid(),
                reason: "it has no status line",
            });
        };
        source
            .client
            .options
            .step(format_args!("the reply has status {status}"));
        Ok(Self {
            status,
            head,
            ended,
            source,
        })
    }

    pub(super) fn pid(&self) -> u32 {
        self.source.client.pid()
    }

    /// The whole body.
    pub fn into_bytes(mut self) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        self.drain(&mut body)?;
        Ok(body)
    }

    /// Writes the body to `out` and gives its last bytes. The socket is drained however slow `out`
    /// is, because the JVM serves nobody else meanwhile.
    pub fn copy_to(&mut self, out: &mut (impl Write + Send + ?Sized)) -> Result<Vec<u8>> {
        if self.ended {
            return self.drain(out);
        }
        let client = self.source.client;
        spool::decouple(&client.options.cancel, out, |spool| self.drain(spool))
    }

    /// Fails unless the stream has ended because the body did, after `length` bytes.
    pub(super) fn ensure_whole(&self, length: u64) -> Result<()> {
        ensure_alive(&self.source)?;
        let reason = if self.source.was_reset && self.status == 0 {
            "the connection was reset"
        } else if length == SILENT_CUT {
            "this JDK stops at 100 MiB"
        } else if length >= BODY_LIMIT {
            TOO_LONG
        } else {
            return Ok(());
        };
        Err(Error::CutShort {
            pid: self.pid(),
            reason,
        })
    }

    fn drain(&mut self, out: &mut (impl Write + ?Sized)) -> Result<Vec<u8>> {
        out.write_all(&self.head).map_err(Error::Output)?;
        let mut length = self.head.len() as u64;
        let mut tail = last_bytes(&self.head).to_vec();
        let mut buffer = Vec::new();
        while !self.ended && length < BODY_LIMIT {
            buffer.resize(CHUNK_BYTES, 0);
            let chunk = self.source.read(&mut buffer)?;
            if chunk.is_empty() {
                break;
            }
            self.source.check_deadline()?;
            out.write_all(chunk).map_err(Error::Output)?;
            length += chunk.len() as u64;
            tail.extend_from_slice(last_bytes(chunk));
            tail.drain(..tail.len().saturating_sub(EDGE_BYTES));
        }
        self.source
            .client
            .options
            .step(format_args!("read {length} bytes"));
        self.ensure_whole(length)?;
        Ok(tail)
    }
}

pub(super) fn last_bytes(body: &[u8]) -> &[u8] {
    &body[body.len().saturating_sub(EDGE_BYTES)..]
}

fn body_start(reply: &[u8]) -> Option<usize> {
    Some(memchr::memchr(b'\n', reply)? + 1)
}

/// A reply has no end marker, and the stream also ends when the JVM dies.
fn ensure_alive(source: &Pending) -> Result<()> {
    match source.client.process.status() {
        Err(Error::Exited { pid }) => Err(Error::Died { pid }),
        status => status.map(drop),
    }
}
