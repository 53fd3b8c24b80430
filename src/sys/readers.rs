//! Processes that empty FIFOs into files, and that cannot hold up the writer for long.
//!
//! A JVM writes a heap dump with its application paused, and waits for as long as a FIFO has a reader that does not
//! read. So each FIFO is open in one process alone, which the kernel kills once it has lost [`ALLOWANCE`] by being
//! stopped, frozen or throttled. The JVM's next write then fails, and the application runs on.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, SpliceFFlags, fcntl, splice};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sched::{CloneFlags, setns};
use nix::sys::prctl;
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::sys::socket::{MsgFlags, send};
use nix::sys::time::TimeSpec;
use nix::sys::wait::{wait, waitpid};
use nix::unistd::{ForkResult, Pid, chdir, chroot, getpid};

use super::child;
use super::timer::KillTimer;

pub const NAME: &CStr = c"dump-reader";
/// How much longer than it needs a reader may make the writer wait.
pub const ALLOWANCE: Duration = Duration::from_secs(4);
pub const PIPE_BYTES: usize = 1 << 20;

/// A wait for a core that is this long comes from a quota. Shorter ones come from load, which slows the JVM too.
const THROTTLED_WAIT: Duration = Duration::from_millis(40);
const IDLE_MILLIS: u8 = 50;
const NOBODY: u32 = 65534;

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
    /// A reader sends its pid at the start, and an errno or 0 at the end. We send one byte to make it finish.
    lifelines: Vec<UnixStream>,
    /// Each reader's pid in its own namespace.
    pub pids: Vec<u32>,
}

/// All that one reader needs, made before the fork.
struct Job<'a> {
    fifo: File,
    sink: &'a File,
    lifeline: UnixStream,
    /// The writer cannot write while we copy out of its pipe, so the pages are first moved to this one.
    moved: PipeReader,
    mover: PipeWriter,
}

impl Readers {
    /// Starts a reader for each FIFO, which must be open for writing too, so that it never reports an end.
    pub fn start(
        fifos: Vec<File>,
        sinks: &[&File],
        namespaces: Option<&Namespaces>,
    ) -> io::Result<Self> {
        let (mut jobs, mut lifelines) = (Vec::new(), Vec::new());
        for (fifo, sink) in fifos.into_iter().zip(sinks) {
            let (ours, lifeline) = UnixStream::pair()?;
            let (moved, mover) = io::pipe()?;
            let _ = fcntl(&mover, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES as i32));
            jobs.push(Job {
                fifo,
                sink,
                lifeline,
                moved,
                mover,
            });
            lifelines.push(ours);
        }
        let (report, reporter) = UnixStream::pair()?;
        let mut kept: Vec<RawFd> = jobs.iter().flat_map(Job::descriptors).collect();
        kept.push(reporter.as_raw_fd());
        if let Some(Namespaces { pid, user }) = namespaces {
            kept.extend(user.iter().chain([pid]).map(File::as_raw_fd));
        }

        // SAFETY: `start_and_reap` makes only async-signal-safe calls on the kept descriptors, and never returns.
        let parent = match unsafe { child::fork_detached(c"dump-readers", &mut kept) }? {
            ForkResult::Parent { child } => child,
            // SAFETY: this is the forked child.
            ForkResult::Child => unsafe { start_and_reap(&jobs, namespaces, reporter.as_fd()) },
        };
        drop((jobs, reporter));

        // Once all have reported, each FIFO is open in its reader alone, and that reader's timer runs.
        let mut readers = Self {
            parent,
            lifelines,
            pids: Vec::new(),
        };
        receive_outcome(&report)?;
        for lifeline in &readers.lifelines {
            readers.pids.push(receive(lifeline)? as u32);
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
        for lifeline in &self.lifelines {
            let _ = send(lifeline.as_raw_fd(), b".", MsgFlags::MSG_NOSIGNAL);
        }
        self.lifelines.iter().try_for_each(receive_outcome)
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
unsafe fn start_and_reap(jobs: &[Job], namespaces: Option<&Namespaces>, reporter: BorrowedFd) -> ! {
    let start = || {
        // The kernel then reaps a reader at once, even if this process is stopped.
        // SAFETY: this installs no handler.
        unsafe { signal(Signal::SIGCHLD, SigHandler::SigIgn) }?;
        if let Some(namespaces) = namespaces {
            enter(namespaces)?;
        }
        for job in jobs {
            // SAFETY: `serve` makes only async-signal-safe calls on the job's descriptors.
            if let ForkResult::Child =
                unsafe { child::fork_detached(NAME, &mut job.descriptors()) }?
            {
                send_outcome(job.lifeline.as_fd(), job.serve(namespaces.is_some()));
                child::exit();
            }
        }
        Ok(())
    };
    let outcome = start();
    // SAFETY: nothing but `reporter` is used from here on, and nothing is dropped.
    unsafe { child::close_all_but(&mut [reporter.as_raw_fd()]) };
    send_outcome(reporter, outcome);
    let _ = wait();
    child::exit()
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

/// Gives up the file system and our ids, as far as we have the right to, in case a container can trace us after all.
fn give_up_rights() -> nix::Result<()> {
    let _ = chroot(c"/proc/self/fdinfo").and_then(|()| chdir(c"/"));
    // SAFETY: the calls read no memory. They are the raw ones, because those of libc take a lock.
    unsafe {
        libc::syscall(libc::SYS_setgroups, 0, 0);
        libc::syscall(libc::SYS_setresgid, NOBODY, NOBODY, NOBODY);
        libc::syscall(libc::SYS_setresuid, NOBODY, NOBODY, NOBODY);
    }
    prctl::set_dumpable(false)
}

impl Job<'_> {
    fn descriptors(&self) -> [RawFd; 5] {
        let Self {
            fifo,
            sink,
            lifeline,
            moved,
            mover,
        } = self;
        [
            fifo.as_raw_fd(),
            sink.as_raw_fd(),
            lifeline.as_raw_fd(),
            moved.as_raw_fd(),
            mover.as_raw_fd(),
        ]
    }

    /// The life of a reader.
    fn serve(&self, is_in_container: bool) -> nix::Result<()> {
        let mut allowance = Allowance::start()?;
        if is_in_container {
            give_up_rights()?;
        }
        send(
            self.lifeline.as_raw_fd(),
            &getpid().as_raw().to_ne_bytes(),
            MsgFlags::MSG_NOSIGNAL,
        )?;
        loop {
            let mut fds = [self.lifeline.as_fd(), self.fifo.as_fd()]
                .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            poll(&mut fds, IDLE_MILLIS)?;
            let lifeline = fds[0].revents().unwrap_or(PollFlags::empty());
            if lifeline.contains(PollFlags::POLLHUP) {
                return Err(Errno::ECANCELED);
            }
            let length = self.copy_some()?;
            if length == 0 && lifeline.contains(PollFlags::POLLIN) {
                // A socket that is closed with a byte unread resets its connection.
                return nix::unistd::read(&self.lifeline, &mut [0]).map(drop);
            }
            allowance.end_round(length > 0)?;
        }
    }

    fn copy_some(&self) -> nix::Result<usize> {
        let length = match splice(
            &self.fifo,
            None,
            &self.mover,
            None,
            PIPE_BYTES,
            SpliceFFlags::SPLICE_F_NONBLOCK,
        ) {
            Err(Errno::EAGAIN) => return Ok(0),
            moved => moved?,
        };
        // From a pipe into a file, this is a splice too.
        match io::copy(&mut (&self.moved).take(length as u64), &mut { self.sink }) {
            Ok(_) => Ok(length),
            Err(cause) => Err(cause.raw_os_error().map_or(Errno::EIO, Errno::from_raw)),
        }
    }
}

/// The time that a reader may still lose. Waiting for the disk is no loss, since the JVM would have waited too.
struct Allowance {
    left: Duration,
    timer: KillTimer,
    round_began: Instant,
    scheduler_figures: Option<File>,
    waited_for_core: Duration,
}

impl Allowance {
    fn start() -> nix::Result<Self> {
        let flags = nix::fcntl::OFlag::O_RDONLY;
        let figures = nix::fcntl::open(
            c"/proc/self/schedstat",
            flags,
            nix::sys::stat::Mode::empty(),
        );
        Ok(Self {
            left: ALLOWANCE,
            timer: KillTimer::start(ALLOWANCE)?,
            round_began: Instant::now(),
            scheduler_figures: figures.ok().map(File::from),
            waited_for_core: Duration::ZERO,
        })
    }

    fn end_round(&mut self, had_data: bool) -> nix::Result<()> {
        let length = std::mem::replace(&mut self.round_began, Instant::now()).elapsed();
        let waited_in_all = self.total_wait_for_core().unwrap_or_default();
        let waited = waited_in_all
            .saturating_sub(std::mem::replace(&mut self.waited_for_core, waited_in_all));
        let was_stopped = take_pending(Signal::SIGCONT);
        if had_data && was_stopped {
            self.left = self.left.saturating_sub(length);
        } else if had_data && waited >= THROTTLED_WAIT {
            self.left = self.left.saturating_sub(waited);
        }
        self.timer.restart(self.left)
    }

    fn total_wait_for_core(&self) -> Option<Duration> {
        let mut text = [0; 80];
        let length = self
            .scheduler_figures
            .as_ref()?
            .read_at(&mut text, 0)
            .ok()?;
        let nanos = std::str::from_utf8(&text[..length])
            .ok()?
            .split(' ')
            .nth(1)?;
        nanos.parse().ok().map(Duration::from_nanos)
    }
}

/// Whether a blocked signal has come since the last call.
fn take_pending(signal: Signal) -> bool {
    let (set, at_once) = (nix::sys::signal::SigSet::from(signal), TimeSpec::new(0, 0));
    // SAFETY: the call only reads the set and the time.
    unsafe { libc::sigtimedwait(set.as_ref(), std::ptr::null_mut(), at_once.as_ref()) > 0 }
}

/// A failure goes as a negative number, so that it cannot be taken for a pid.
fn send_outcome(lifeline: BorrowedFd, outcome: nix::Result<()>) {
    let number = outcome.map_or_else(|errno| -(errno as i32), |()| 0);
    let _ = send(
        lifeline.as_raw_fd(),
        &number.to_ne_bytes(),
        MsgFlags::MSG_NOSIGNAL,
    );
}

fn receive_outcome(lifeline: &UnixStream) -> io::Result<()> {
    receive(lifeline).map(drop)
}

fn receive(mut lifeline: &UnixStream) -> io::Result<i32> {
    let mut bytes = [0; 4];
    lifeline
        .read_exact(&mut bytes)
        .map_err(|_| io::ErrorKind::UnexpectedEof)?;
    match i32::from_ne_bytes(bytes) {
        errno @ ..0 => Err(io::Error::from_raw_os_error(errno.saturating_neg())),
        number => Ok(number),
    }
}
