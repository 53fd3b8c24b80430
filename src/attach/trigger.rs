//! The `.attach_pid` file, which makes SIGQUIT mean "start listening". A lock on it lets one client signal at a time.

use std::fs::{File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::time::SystemTime;

use nix::fcntl::OFlag;

use crate::error::{Doing, Error, Result, plain};
use crate::options::{LongWait, Options};
use crate::process::{Dir, TargetFs};
use crate::sys::wait::{self, Deadline};

/// The sticky bit, which has no other meaning on a file, records that the signal has been sent.
const SIGNALLED: u32 = 0o1000;

/// A locked trigger. Dropping it removes the file, unless a signal still depends on it.
pub struct Trigger<'a> {
    target: &'a TargetFs<'a>,
    dir: &'a Dir,
    file: File,
    /// Without the file, a signal that the JVM has yet to handle would print a thread dump into its
    /// log, or even end attach for good.
    pub needed: bool,
}

pub fn name(target: &TargetFs) -> String {
    format!(".attach_pid{}", target.status.inner_pid)
}

impl<'a> Trigger<'a> {
    /// Creates or opens the file and locks it. Gives `None` if another client has finished with it meanwhile.
    pub fn lock(
        target: &'a TargetFs,
        dir: &'a Dir,
        options: &Options,
        deadline: Deadline,
    ) -> Result<Option<Self>> {
        let name = name(target);
        let opened = target.act(|| match dir.open(&name, OFlag::O_CREAT | OFlag::O_EXCL) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => match dir.entry(&name) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
                entry => entry?.open().map(Some),
            },
            created => created.map(Some),
        })?;
        let unusable = |cause| {
            let reason = format!("{name} cannot be made there: {}", plain(&cause));
            Error::UnusableTemp {
                pid: target.pid(),
                dir: dir.path.clone(),
                reason,
            }
        };
        let Some(file) = opened.map_err(unusable)? else {
            return Ok(None);
        };
        let mut long_wait = LongWait::default();
        loop {
            long_wait.mention(
                options,
                deadline.waited(),
                format_args!("another client's handshake"),
            );
            match file.try_lock() {
                Ok(()) => return Self::locked(target, dir, file).doing("inspect the trigger file"),
                Err(TryLockError::Error(cause)) => return Err(unusable(cause)),
                Err(_) if deadline.passed() => {
                    return Err(super::handshake::outwaited_by_another(
                        target.pid(),
                        deadline,
                    ));
                }
                Err(_) => wait::pause(deadline.next_pause())?,
            }
        }
    }

    /// Removes a trigger that a client left when it was killed or gave up. Call it once the JVM listens.
    pub fn remove_orphan(target: &TargetFs, dir: &Dir) {
        if let Ok(entry) = dir.entry(name(target))
            && let Ok(Ok(file)) = target.act(|| entry.open())
            && file.try_lock().is_ok()
            && let Ok(Some(mut orphan)) = Trigger::locked(target, dir, file)
        {
            orphan.needed = false;
        }
    }

    fn locked(target: &'a TargetFs, dir: &'a Dir, file: File) -> io::Result<Option<Self>> {
        let metadata = file.metadata()?;
        let is_for_this_process =
            || Some(metadata.modified().ok()?.elapsed().ok()? < target.process.age().ok()?);
        let needed = metadata.mode() & SIGNALLED != 0 && is_for_this_process() == Some(true);
        Ok((metadata.nlink() > 0).then(|| Self {
            target,
            dir,
            file,
            needed,
        }))
    }

    pub fn path(&self) -> PathBuf {
        self.dir.path.join(name(self.target))
    }

    pub fn owner(&self) -> Result<u32> {
        Ok(self
            .file
            .metadata()
            .doing("inspect the trigger file")?
            .uid())
    }

    /// Tells later clients that a signal is on its way, so that they do not add a second.
    pub fn mark_signalled(&mut self) {
        self.needed = true;
        if self.is_disposable() {
            let mark = || {
                self.file.set_modified(SystemTime::now()).and(
                    self.file
                        .set_permissions(Permissions::from_mode(0o600 | SIGNALLED)),
                )
            };
            let _ = self.target.act(mark);
        }
    }

    /// A file with content or a second name is somebody's data. It serves as a trigger, and stays as it is.
    fn is_disposable(&self) -> bool {
        self.file
            .metadata()
            .is_ok_and(|metadata| metadata.len() == 0 && metadata.nlink() == 1)
    }
}

impl Drop for Trigger<'_> {
    fn drop(&mut self) {
        if !self.needed && self.is_disposable() {
            let _ = self.target.act(|| self.dir.remove(name(self.target)));
        }
    }
}
