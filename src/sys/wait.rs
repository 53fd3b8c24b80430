//! Every wait in the library: bounded by a deadline, and ended by Ctrl-C while there is something to tidy.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::error::{Doing, Error, Result};
use crate::sys::signals::has_default_action;

/// When a wait began, and how long it may last.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    start: Instant,
    limit: Option<Duration>,
}

impl Deadline {
    pub fn after(limit: impl Into<Option<Duration>>) -> Self {
        Self {
            start: Instant::now(),
            limit: limit.into(),
        }
    }

    pub fn restart(&mut self) {
        self.start = Instant::now();
    }

    pub fn waited(&self) -> Duration {
        self.start.elapsed()
    }

    /// The time that is left, or `None` if there is no limit.
    pub fn left(&self) -> Option<Duration> {
        self.limit.map(|limit| limit.saturating_sub(self.waited()))
    }

    pub fn passed(&self) -> bool {
        self.left() == Some(Duration::ZERO)
    }

    /// `step`, or the time that is left if that is less.
    pub fn at_most(&self, step: Duration) -> Duration {
        self.left().map_or(step, |left| left.min(step))
    }

    /// The pause before the next look at a polled condition: a small part of the time waited so far.
    pub fn next_pause(&self) -> Duration {
        self.at_most(
            (self.waited() / 32).clamp(Duration::from_micros(20), Duration::from_millis(20)),
        )
    }
}

thread_local! {
    /// Becomes readable when a signal that this thread holds back is pending.
    static HELD: RefCell<Option<SignalFd>> = const { RefCell::new(None) };
}

/// Holds back, on this thread, those of SIGINT, SIGTERM and SIGHUP that would kill the process.
///
/// While one is pending, the library's waits end with [`Error::Interrupted`], so that destructors can
/// tidy up. Dropping the outermost guard lets the signal take effect. No handler is installed, and a
/// signal that the program handles, ignores or blocks is left alone.
#[derive(Debug)]
#[must_use]
pub struct HeldSignals {
    blocked: Option<SigSet>,
    on_this_thread: PhantomData<*const ()>,
}

impl HeldSignals {
    /// Starts holding the signals back.
    pub fn begin() -> Result<Self> {
        let mut guard = Self {
            blocked: None,
            on_this_thread: PhantomData,
        };
        if HELD.with_borrow(Option::is_none) {
            let mask = SigSet::thread_get_mask().doing("read the signal mask")?;
            let fatal: SigSet = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]
                .into_iter()
                .filter(|&signal| !mask.contains(signal) && has_default_action(signal))
                .collect();
            let pending =
                SignalFd::with_flags(&fatal, SfdFlags::SFD_CLOEXEC).doing("watch for signals")?;
            fatal.thread_block().doing("hold back signals")?;
            HELD.set(Some(pending));
            guard.blocked = Some(fatal);
        }
        Ok(guard)
    }
}

impl Drop for HeldSignals {
    fn drop(&mut self) {
        if let Some(blocked) = self.blocked {
            HELD.set(None);
            let _ = blocked.thread_unblock();
        }
    }
}

/// Waits up to `limit` for `fd`, and tells whether it became readable.
pub fn readable(fd: BorrowedFd, limit: Duration) -> Result<bool> {
    any_readable(&[fd], limit)
}

/// Sleeps, unless a held signal is pending.
pub fn pause(length: Duration) -> Result<()> {
    any_readable(&[], length).map(drop)
}

/// Fails if a held signal is pending. For long loops that never wait.
pub fn check_interrupt() -> Result<()> {
    pause(Duration::ZERO)
}

/// Waits up to `limit` for one of `fds`, and tells whether one became readable.
pub fn any_readable(fds: &[BorrowedFd], limit: Duration) -> Result<bool> {
    let deadline = Deadline::after(limit);
    HELD.with_borrow(|held| {
        let watched = held
            .as_ref()
            .map(AsFd::as_fd)
            .into_iter()
            .chain(fds.iter().copied());
        let mut fds: Vec<_> = watched
            .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
            .collect();
        let ready = loop {
            match ppoll(&mut fds, Some(deadline.at_most(limit).into()), None) {
                Err(Errno::EINTR) => continue,
                result => break result.doing("wait")?,
            }
        };
        if held.is_some() && fds[0].any() == Some(true) {
            return Err(Error::Interrupted);
        }
        Ok(ready > 0)
    })
}
