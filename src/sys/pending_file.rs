//! Private files: an output that gets its name only when it is whole, and scratch that has none.

use std::fs::{File, OpenOptions, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::{geteuid, linkat};
use tempfile::{Builder, TempPath};

use crate::error::{Error, Result};

/// How the name begins that a file has for a moment before it replaces another, and all along on a
/// file system that has no unnamed files.
const STAND_IN: &str = ".rattach-part-";

/// A file that never has a name. It can still be opened through `/proc`, so its mode is 0600.
pub fn unnamed_in(dir: &Path) -> io::Result<File> {
    let file = tempfile::tempfile_in(dir)?;
    // Some file systems have no modes.
    let _ = file.set_permissions(Permissions::from_mode(0o600));
    Ok(file)
}

/// A file of mode 0600 that has no name until [`PendingFile::commit`], so that not even SIGKILL
/// leaves a part of it.
#[derive(Debug)]
pub struct PendingFile {
    file: File,
    path: PathBuf,
    overwrite: bool,
    /// The stand-in name on a file system that has no unnamed files.
    temporary: Option<TempPath>,
}

impl PendingFile {
    /// Starts a file for `path`, and fails now if it could not take that name later.
    pub fn create(path: &Path, overwrite: bool) -> Result<Self> {
        let bad = |cause| Error::BadFile {
            path: path.to_owned(),
            cause,
        };
        ensure_name_is_free(path, overwrite)?;
        remove_abandoned(parent(path));
        let mut unnamed = OpenOptions::new();
        unnamed
            .read(true)
            .write(true)
            .mode(0o600)
            .custom_flags(libc::O_TMPFILE);
        let (file, temporary) = match unnamed.open(parent(path)) {
            Ok(file) => (file, None),
            Err(cause) if matches!(cause.raw_os_error(), Some(libc::EOPNOTSUPP | libc::EISDIR)) => {
                let (file, name) = hidden()
                    .tempfile_in(parent(path))
                    .map_err(bad)?
                    .into_parts();
                (file, Some(name))
            }
            Err(cause) => return Err(bad(cause)),
        };
        // The lock tells other clients that a stand-in name is in use.
        let _ = file.try_lock();
        Ok(Self {
            file,
            path: path.to_owned(),
            overwrite,
            temporary,
        })
    }

    /// The file to write to.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// The directory that it will be in.
    pub fn dir(&self) -> &Path {
        parent(&self.path)
    }

    /// Gives the file its name, and tells its size.
    pub fn commit(mut self) -> Result<u64> {
        match self.take_name() {
            Ok(()) => Ok(self.file.metadata().map_err(Error::Output)?.len()),
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                Err(Error::Exists { path: self.path })
            }
            Err(cause) => Err(Error::Output(cause)),
        }
    }

    fn take_name(&mut self) -> io::Result<()> {
        if let Some(temporary) = self.temporary.take() {
            // Network file systems report a full disk only now.
            self.file.sync_data()?;
            if self.overwrite {
                temporary.persist(&self.path)?;
            } else {
                temporary.persist_noclobber(&self.path)?;
            }
            return Ok(());
        }
        if !self.overwrite {
            return self.link(&self.path);
        }
        // A link cannot replace a file, and a rename can.
        let linked = hidden().make_in(self.dir(), |name| self.link(name))?;
        Ok(linked.persist(&self.path)?)
    }

    fn link(&self, name: &Path) -> io::Result<()> {
        let unnamed = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        Ok(linkat(
            AT_FDCWD,
            &*unnamed,
            AT_FDCWD,
            name,
            AtFlags::AT_SYMLINK_FOLLOW,
        )?)
    }
}

fn ensure_name_is_free(path: &Path, overwrite: bool) -> Result<()> {
    let bad = |cause| {
        Err(Error::BadFile {
            path: path.to_owned(),
            cause,
        })
    };
    match path.symlink_metadata() {
        // Replacing /dev/null, or a link that someone has planted, is never what was meant.
        Ok(existing) if !existing.is_file() => {
            return bad(io::Error::other("it exists and is not a regular file"));
        }
        Ok(_) if !overwrite => {
            return Err(Error::Exists {
                path: path.to_owned(),
            });
        }
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => return bad(cause),
        _ => {}
    }
    if path.file_name().is_none() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return bad(io::Error::other("it is not a file name"));
    }
    Ok(())
}

/// Removes the stand-ins that killed clients of our own user have left.
fn remove_abandoned(dir: &Path) {
    let Ok(entries) = dir.read_dir() else { return };
    for entry in entries.flatten() {
        if !entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(STAND_IN.as_bytes())
        {
            continue;
        }
        let Ok(metadata) = entry.metadata() else {
            continue;
        };
        // An empty file may be about to get its lock.
        if !metadata.is_file() || metadata.uid() != geteuid().as_raw() || metadata.len() == 0 {
            continue;
        }
        let careful = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let opened = File::options()
            .write(true)
            .custom_flags(careful)
            .open(entry.path());
        if opened.is_ok_and(|file| file.try_lock().is_ok()) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

fn parent(path: &Path) -> &Path {
    path.parent()
        .filter(|dir| !dir.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

fn hidden() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(STAND_IN);
    builder
}
