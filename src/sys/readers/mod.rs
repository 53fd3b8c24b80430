//! Processes that empty FIFOs into files, and that cannot hold up the writer for long.
//!
//! A JVM writes a heap dump with its application paused, and waits for as long as a FIFO has a
//! reader that does not read. So each FIFO is open in one process alone, which the kernel kills
//! once it has lost its [allowance](allowance) by being stopped, frozen or throttled. The JVM's
//! next write then fails, and the application runs on.

mod allowance;
mod lifeline;
mod reader;

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sched::{CloneFlags, setns};
use nix::sys::prctl;
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::sys::wait::{wait, waitpid};
use nix::unistd::{ForkResult, Pid};

use super::child;
use reader::Reader;

pub const NAME: &CStr = c"dump-reader";
pub const PIPE_BYTES: usize = 1 << 20;

/// The namespaces that the readers enter, so that the writer can see them in its `/proc`.
pub struct Namespaces {
    pub pid: File,
    /// Entered only by a caller without the right to enter the other directly.
    pub user: Option<File>,
}

/// The running readers. They end when this value is dropped or our process dies.
pub struct Readers {
    /// The child that starts and reaps them.
    parent: Pid,
    lifelines: Vec<UnixStream>,
    /// Each reader's pid in its own namespace.
    pub pids: Vec<u32>,
}

impl Readers {
    /// Starts a reader for each FIFO, which must be open for writing too, so that it never reports
    /// an end.
    pub fn start(
        fifos: Vec<File>,
        sinks: &[&File],
        namespaces: Option<&Namespaces>,
    ) -> io::Result<Self> {
        let mut unstarted = Vec::new();
        let mut lifelines = Vec::new();
        for (fifo, sink) in fifos.into_iter().zip(sinks) {
            let (ours, theirs) = UnixStream::pair()?;
            unstarted.push(Reader::new(fifo, sink, theirs)?);
            lifelines.push(ours);
        }
        let (report, reporter) = UnixStream::pair()?;
        let mut kept: Vec<RawFd> = unstarted.iter().flat_map(Reader::descriptors).collect();
        kept.push(reporter.as_raw_fd());
        if let Some(Namespaces { pid, user }) = namespaces {
            kept.push(pid.as_raw_fd());
            kept.extend(user.as_ref().map(File::as_raw_fd));
        }

        // SAFETY: `start_and_reap` makes only async-signal-safe calls on the kept descriptors, and
        // never returns.
        let parent = match unsafe { child::fork_detached(c"dump-readers", &mut kept) }? {
            ForkResult::Parent { child } => child,
            // SAFETY: this is the forked child.
            ForkResult::Child => unsafe { start_and_reap(&unstarted, namespaces, &reporter) },
        };
        drop((unstarted, reporter));

        // Once all have reported, each FIFO is open in its reader alone, and that reader's timer
        // runs.
        let mut readers = Self {
            parent,
            lifelines,
            pids: Vec::new(),
        };
        lifeline::receive(&report)?;
        for line in &readers.lifelines {
            readers.pids.push(lifeline::receive(line)?);
        }
        Ok(readers)
    }

    /// Whether a reader has ended before it was told to. [`Readers::finish`] tells why.
    pub fn has_failed(&self) -> bool {
        let mut fds: Vec<_> = self
            .lifelines
            .iter()
            .map(|line| PollFd::new(line.as_fd(), PollFlags::POLLIN))
            .collect();
        poll(&mut fds, 0u8).is_ok_and(|ready| ready > 0)
    }

    /// Lets the readers take what is left, and end. Fails with `UnexpectedEof` if one was killed.
    pub fn finish(self) -> io::Result<()> {
        for line in &self.lifelines {
            lifeline::send(line, Ok(0));
        }
        for line in &self.lifelines {
            lifeline::receive(line)?;
        }
        Ok(())
    }
}

impl Drop for Readers {
    fn drop(&mut self) {
        for lifeline in &self.lifelines {
            let _ = lifeline.shutdown(Shutdown::Both);
        }
        while waitpid(self.parent, None) == Err(Errno::EINTR) {}
    }
}

/// # Safety
///
/// Only a child from [`child::fork_detached`] may call this.
unsafe fn start_and_reap(
    readers: &[Reader],
    namespaces: Option<&Namespaces>,
    reporter: &UnixStream,
) -> ! {
    let start = || {
        // The kernel then reaps a reader at once, even if this process is stopped.
        // SAFETY: this installs no handler.
        unsafe { signal(Signal::SIGCHLD, SigHandler::SigIgn) }?;
        if let Some(namespaces) = namespaces {
            enter(namespaces)?;
        }
        for reader in readers {
            // SAFETY: `run` makes only async-signal-safe calls on the reader's descriptors.
            let forked = unsafe { child::fork_detached(NAME, &mut reader.descriptors()) }?;
            if forked.is_child() {
                reader.run(namespaces.is_some());
                child::exit(0);
            }
        }
        Ok(0)
    };
    let outcome = start();
    // SAFETY: nothing but `reporter` is used from here on, and nothing is dropped.
    unsafe { child::close_all_but(&mut [reporter.as_raw_fd()]) };
    lifeline::send(reporter, outcome);
    let _ = wait();
    child::exit(0)
}

/// Makes the children of this process start in another pid namespace, where nobody may trace them.
fn enter(namespaces: &Namespaces) -> nix::Result<()> {
    if let Err(refusal) = setns(&namespaces.pid, CloneFlags::CLONE_NEWPID) {
        setns(
            namespaces.user.as_ref().ok_or(refusal)?,
            CloneFlags::CLONE_NEWUSER,
        )?;
        setns(&namespaces.pid, CloneFlags::CLONE_NEWPID)?;
    }
    prctl::set_dumpable(false)
}
