//! The `.attach_pid` file, which makes SIGQUIT mean "start listening". A lock on it lets one client
//! signal at a time.

use std::fs::{File, Metadata, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::time::SystemTime;

use nix::fcntl::OFlag;

use super::Preflight;
use crate::error::{Doing, Error, Result, plain};
use crate::options::LongWait;
use crate::process::{Dir, TargetFs};
use crate::sys::wait::Deadline;

/// The sticky bit, which has no other meaning on a file, records that the signal has been sent.
const SIGNALLED: u32 = 0o1000;

/// A locked trigger. Dropping it removes the file, unless a signal still depends on it.
pub struct Trigger<'a> {
    target: &'a TargetFs<'a>,
    dir: &'a Dir,
    file: File,
    /// Without the file, a signal that the JVM has yet to handle would print a thread dump into its
    /// log, or even end attach for good.
    pub is_needed: bool,
}

pub fn name(target: &TargetFs) -> String {
    format!(".attach_pid{}", target.status.inner_pid)
}

/// The timeout of a client that never got its turn.
pub fn held_by_another(pid: u32, deadline: Deadline) -> Error {
    let cause = "another client is waiting for it too".into();
    Error::HandshakeTimeout {
        pid,
        waited: deadline.waited(),
        cause,
        trigger: None,
    }
}

impl<'a> Trigger<'a> {
    /// Creates or opens the file and locks it. Gives `None` if another client has finished with it
    /// meanwhile.
    pub fn lock(
        preflight: &'a Preflight,
        dir: &'a Dir,
        deadline: Deadline,
    ) -> Result<Option<Self>> {
        let target = preflight.target_fs()?;
        let options = preflight.options;
        let name = name(target);
        let unusable = |cause| {
            let reason = format!("{name} cannot be made there: {}", plain(&cause));
            Error::UnusableTemp {
                pid: target.pid(),
                dir: dir.path.clone(),
                reason,
            }
        };
        let opened = target.act(|| create_or_open(dir, &name))?;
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
                Ok(()) => {
                    return Self::of_locked(target, dir, file).doing("inspect the trigger file");
                }
                Err(TryLockError::Error(cause)) => return Err(unusable(cause)),
                Err(TryLockError::WouldBlock) if deadline.passed() => {
                    return Err(held_by_another(target.pid(), deadline));
                }
                Err(TryLockError::WouldBlock) => options.cancel.sleep(deadline.next_pause())?,
            }
        }
    }

    /// Removes a trigger that a client left when it was killed or gave up. Call it once the JVM
    /// listens.
    pub fn remove_orphan(target: &TargetFs, dir: &Dir) {
        let Ok(entry) = dir.entry(name(target)) else {
            return;
        };
        let Ok(Ok(file)) = target.act(|| entry.open()) else {
            return;
        };
        if file.try_lock().is_err() {
            return;
        }
        if let Ok(Some(mut orphan)) = Trigger::of_locked(target, dir, file) {
            orphan.is_needed = false;
            drop(orphan);
        }
    }

    fn of_locked(target: &'a TargetFs, dir: &'a Dir, file: File) -> io::Result<Option<Self>> {
        let metadata = file.metadata()?;
        if metadata.nlink() == 0 {
            return Ok(None);
        }
        // The mark may be for an earlier process with the same pid.
        let is_needed =
            metadata.mode() & SIGNALLED != 0 && is_younger_than_process(&metadata, target);
        Ok(Some(Self {
            target,
            dir,
            file,
            is_needed,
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
        self.is_needed = true;
        if self.is_disposable() {
            let _ = self.target.act(|| {
                let _ = self.file.set_modified(SystemTime::now());
                self.file
                    .set_permissions(Permissions::from_mode(0o600 | SIGNALLED))
            });
        }
    }

    /// A file with content or a second name is somebody's data. It serves as a trigger, and stays
    /// as it is.
    fn is_disposable(&self) -> bool {
        let Ok(metadata) = self.file.metadata() else {
            return false;
        };
        metadata.len() == 0 && metadata.nlink() == 1
    }
}

impl Drop for Trigger<'_> {
    fn drop(&mut self) {
        if !self.is_needed && self.is_disposable() {
            let _ = self.target.act(|| self.dir.remove(name(self.target)));
        }
    }
}

/// Gives `None` if the file existed, and vanished before it could be opened.
fn create_or_open(dir: &Dir, name: &str) -> io::Result<Option<File>> {
    match dir.open(name, OFlag::O_CREAT | OFlag::O_EXCL) {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
        created => return created.map(Some),
    }
    match dir.entry(name) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        entry => entry?.open().map(Some),
    }
}

fn is_younger_than_process(file: &Metadata, target: &TargetFs) -> bool {
    let (Ok(modified), Ok(process_age)) = (file.modified(), target.process.age()) else {
        return false;
    };
    modified.elapsed().is_ok_and(|age| age < process_age)
}
