//! Acting as the user that a process runs as.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use nix::unistd::{getegid, geteuid};

use super::{Process, Status};
use crate::error::{Error, Result};
use crate::sys::credentials::{self, Ids};

/// A process's effective uid and gid: the only ones that every JVM accepts from a client, and the
/// ones under which nothing that it plants can make us do more than it could do itself.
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
        let Ids { uid, gid, .. } = self.status.ids;
        let ours = (geteuid().as_raw(), getegid().as_raw());
        if ours == (uid, gid) {
            return Ok(work());
        }
        let mut work = Some(work);
        let mut once = || work.take().map(|work| work());
        let done = credentials::as_user(&self.status.ids, &mut once).or_else(|cause| {
            // The owner of a rootless container may take any of its ids, but only from the inside.
            let namespace = self.other_user_namespace().ok_or(cause)?;
            let inner_ids = || Ok(self.process.status().map_err(io::Error::other)?.ids);
            credentials::in_user_namespace(namespace.as_fd(), inner_ids, &mut once)
        });
        match done {
            Ok(Some(result)) => Ok(result),
            Err(cause) if !matches!(cause.raw_os_error(), Some(libc::EPERM | libc::EINVAL)) => {
                Err(Error::System {
                    action: format!("act as uid {uid}"),
                    cause,
                })
            }
            _ => Err(Error::WrongUser {
                pid: self.process.pid,
                theirs: (uid, gid),
                ours,
            }),
        }
    }

    /// The process's user namespace, if it is not ours and we may open it.
    pub fn other_user_namespace(&self) -> Option<File> {
        self.process.other_namespace(self.status, "user")
    }
}
