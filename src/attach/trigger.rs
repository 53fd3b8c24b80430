//! The `.attach_pid` file, which makes SIGQUIT mean "start listening". A lock on it lets one client signal at a time.

use std::fs::{File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::time::SystemTime;

use nix::fcntl::OFlag;

use crate::error::{Doing, Error, Result, plain};
use crate::options::{LongWait, Options};
use crate::process::{Dir, View};
use crate::sys::wait::{self, Deadline};

/// The sticky bit, which has no other meaning on a file, records that the signal has been sent.
const SIGNALLED: u32 = 0o1000;

/// A locked trigger. Dropping it removes the file, unless a signal still depends on it.
pub struct Trigger<'a> {
    view: &'a View<'a>,
    dir: &'a Dir,
    file: File,
    /// Without the file, a signal that the JVM has yet to handle would print a thread dump into its
    /// log, or even end attach for good.
    pub needed: bool,
}

pub fn name(view: &View) -> String {
    format!(".attach_pid{}", view.status.inner_pid)
}

impl<'a> Trigger<'a> {
    /// Creates or opens the file and locks it. Gives `None` if another client has finished with it meanwhile.
    pub fn lock(view: &'a View, dir: &'a Dir, options: &Options, deadline: Deadline) -> Result<Option<Self>> {
        let name = name(view);
        let opened = view.act(|| match dir.open(&name, OFlag::O_CREAT | OFlag::O_EXCL) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => match dir.entry(&name) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
                entry => entry?.open().map(Some),
            },
            created => created.map(Some),
        })?;
        let unusable = |cause| {
            let reason = format!("{name} cannot be made there: {}", plain(&cause));
            Error::UnusableTemp { pid: view.pid(), dir: dir.path.clone(), reason }
        };
        let Some(file) = opened.map_err(unusable)? else { return Ok(None) };
        let mut long_wait = LongWait::default();
        loop {
            long_wait.mention(options, deadline.waited(), format_args!("another client's handshake"));
            match file.try_lock() {
                Ok(()) => return Self::locked(view, dir, file).doing("inspect the trigger file"),
                Err(TryLockError::Error(cause)) => return Err(unusable(cause)),
                Err(_) if deadline.passed() => {
                    return Err(super::handshake::outwaited_by_another(view.pid(), deadline));
                }
                Err(_) => wait::pause(deadline.next_pause())?,
            }
        }
    }

    /// Removes a trigger that a client left when it was killed or gave up. Call it once the JVM listens.
    pub fn remove_orphan(view: &View, dir: &Dir) {
        if let Ok(entry) = dir.entry(name(view))
            && let Ok(Ok(file)) = view.act(|| entry.open())
            && file.try_lock().is_ok()
            && let Ok(Some(mut orphan)) = Trigger::locked(view, dir, file)
        {
            orphan.needed = false;
        }
    }

    fn locked(view: &'a View, dir: &'a Dir, file: File) -> io::Result<Option<Self>> {
        let metadata = file.metadata()?;
        let is_for_this_process = || Some(metadata.modified().ok()?.elapsed().ok()? < view.process.age().ok()?);
        let needed = metadata.mode() & SIGNALLED != 0 && is_for_this_process() == Some(true);
        Ok((metadata.nlink() > 0).then(|| Self { view, dir, file, needed }))
    }

    pub fn path(&self) -> PathBuf {
        self.dir.path.join(name(self.view))
    }

    pub fn owner(&self) -> Result<u32> {
        Ok(self.file.metadata().doing("inspect the trigger file")?.uid())
    }

    /// Tells later clients that a signal is on its way, so that they do not add a second.
    pub fn mark_signalled(&mut self) {
        self.needed = true;
        if self.is_disposable() {
            let mark = || {
                self.file
                    .set_modified(SystemTime::now())
                    .and(self.file.set_permissions(Permissions::from_mode(0o600 | SIGNALLED)))
            };
            let _ = self.view.act(mark);
        }
    }

    /// A file with content or a second name is somebody's data. It serves as a trigger, and stays as it is.
    fn is_disposable(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.len() == 0 && metadata.nlink() == 1)
    }
}

impl Drop for Trigger<'_> {
    fn drop(&mut self) {
        if !self.needed && self.is_disposable() {
            let _ = self.view.act(|| self.dir.remove(name(self.view)));
        }
    }
}
