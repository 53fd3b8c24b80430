//! The token that ends a call early, and the waits that heed it.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::{EfdFlags, EventFd};

use super::wait::Deadline;
use crate::error::{Doing, Error, Result};

/// A token that ends the calls which have it in their [`Options`](crate::Options). They tidy up,
/// and fail with [`Error::Interrupted`].
///
/// Three things are finished first: a write to your writer, a reading of the JVM's memory, and for
/// up to 10 s a handshake whose signal has been sent. `Jvm::collect` still writes what it has
/// gathered.
///
/// Clones are the same token, and any thread may use one. A token stays cancelled.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<State>);

#[derive(Debug, Default)]
struct State {
    is_cancelled: AtomicBool,
    /// Becomes readable on cancellation. It is made by the first wait.
    event: OnceLock<EventFd>,
    /// How many calls have something to tidy up.
    untidy_calls: AtomicUsize,
}

/// While this lives, a [fatal signal](Cancel::on_fatal_signals) cancels the token and does not end
/// the process.
#[must_use]
pub(crate) struct Untidy<'a>(&'a State);

impl Cancel {
    /// A token that is not cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Cancels the token. A signal handler may call this.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, SeqCst);
        std::sync::atomic::fence(SeqCst);
        if let Some(event) = self.0.event.get() {
            let _ = event.write(1);
        }
    }

    /// Whether the token has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(SeqCst)
    }

    /// Fails if the token has been cancelled. Long loops that never wait call this.
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() {
            return Err(Error::Interrupted);
        }
        Ok(())
    }

    pub(crate) fn sleep(&self, length: Duration) -> Result<()> {
        self.await_readable(&[], length)?;
        Ok(())
    }

    /// Waits up to `limit`, and tells whether one of `fds` has become readable.
    pub(crate) fn await_readable(&self, fds: &[BorrowedFd], limit: Duration) -> Result<bool> {
        let deadline = Deadline::after(limit);
        let mut watched = vec![PollFd::new(self.event()?.as_fd(), PollFlags::POLLIN)];
        watched.extend(fds.iter().map(|&fd| PollFd::new(fd, PollFlags::POLLIN)));
        loop {
            self.check()?;
            match ppoll(&mut watched, Some(deadline.at_most(limit).into()), None) {
                Err(Errno::EINTR) => {}
                ready => {
                    self.check()?;
                    return Ok(ready.doing("wait")? > 0);
                }
            }
        }
    }

    /// Marks the start of work that leaves something behind if the process ends in the middle of
    /// it.
    pub(crate) fn until_tidy(&self) -> Untidy<'_> {
        self.0.untidy_calls.fetch_add(1, SeqCst);
        Untidy(&self.0)
    }

    pub(super) fn has_untidy_calls(&self) -> bool {
        self.0.untidy_calls.load(SeqCst) > 0
    }

    fn event(&self) -> Result<&EventFd> {
        if let Some(event) = self.0.event.get() {
            return Ok(event);
        }
        let made = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)
            .doing("make an eventfd")?;
        let event = self.0.event.get_or_init(|| made);
        // Either `cancel` sees the descriptor, or the wait that follows sees the flag.
        std::sync::atomic::fence(SeqCst);
        Ok(event)
    }
}

impl Drop for Untidy<'_> {
    fn drop(&mut self) {
        self.0.untidy_calls.fetch_sub(1, SeqCst);
    }
}
