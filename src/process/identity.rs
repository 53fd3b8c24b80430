//! Acting as the user that a process runs as.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use nix::unistd::{getegid, geteuid};

use super::{Process, Status};
use crate::error::{Error, Result};
use crate::sys::credentials;

/// A process's effective uid and gid. Under them, nothing that the process plants can make us do
/// more than it could do itself.
#[derive(Clone, Copy, Debug)]
pub struct Identity<'a> {
    process: &'a Process,
    status: &'a Status,
}

impl<'a> Identity<'a> {
    pub fn of(process: &'a Process, status: &'a Status) -> Self {
        Self { process, status }
    }

    /// Runs `work` under these ids. The caller's threads keep theirs.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        let theirs = (self.status.ids.uid, self.status.ids.gid);
        let ours = (geteuid().as_raw(), getegid().as_raw());
        if ours == theirs {
            return Ok(work());
        }
        // Two ways are tried, and one that fails has not run the work.
        let mut work = Some(work);
        let mut run_work = || work.take().expect("only one way gets this far")();
        let mut outcome = credentials::as_user(&self.status.ids, &mut run_work);
        // The owner of a rootless container may take any of its ids, but only from the inside.
        if outcome.is_err()
            && let Some(namespace) = self.other_user_namespace()
        {
            let inner_ids = || Ok(self.process.status().map_err(io::Error::other)?.ids);
            outcome = credentials::in_user_namespace(namespace.as_fd(), inner_ids, &mut run_work);
        }
        outcome.map_err(|cause| match cause.raw_os_error() {
            Some(libc::EPERM | libc::EINVAL) => Error::WrongUser {
                pid: self.process.pid,
                theirs,
                ours,
            },
            _ => Error::System {
                action: format!("act as uid {}", theirs.0),
                cause,
            },
        })
    }

    /// The process's user namespace, if it is not ours and we may open it.
    pub fn other_user_namespace(&self) -> Option<File> {
        self.process.other_namespace(self.status, "user")
    }
}
