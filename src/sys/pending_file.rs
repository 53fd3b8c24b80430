//! An output file that gets its name only when it is whole.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::linkat;
use tempfile::{Builder, TempPath};

use crate::error::{Error, Result};

/// A file of mode 0600 that has no name until [`PendingFile::commit`], so that not even SIGKILL leaves a part of it.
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
        match path.symlink_metadata() {
            // Replacing /dev/null, or a link that someone has planted, is never what was meant.
            Ok(existing) if !existing.is_file() => {
                return Err(bad(io::Error::other("it exists and is not a regular file")));
            }
            Ok(_) if !overwrite => {
                return Err(Error::Exists {
                    path: path.to_owned(),
                });
            }
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(bad(cause)),
            _ if path.file_name().is_none()
                || path.as_os_str().as_encoded_bytes().ends_with(b"/") =>
            {
                return Err(bad(io::Error::other("it is not a file name")));
            }
            _ => {}
        }
        let unnamed = OpenOptions::new()
            .read(true)
            .write(true)
            .mode(0o600)
            .custom_flags(libc::O_TMPFILE)
            .open(parent(path));
        let (file, temporary) = match unnamed {
            Err(cause) if matches!(cause.raw_os_error(), Some(libc::EOPNOTSUPP | libc::EISDIR)) => {
                let (file, name) = hidden()
                    .tempfile_in(parent(path))
                    .map_err(bad)?
                    .into_parts();
                (file, Some(name))
            }
            unnamed => (unnamed.map_err(bad)?, None),
        };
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
        let unnamed = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let link = |name: &Path| {
            io::Result::Ok(linkat(
                AT_FDCWD,
                &*unnamed,
                AT_FDCWD,
                name,
                AtFlags::AT_SYMLINK_FOLLOW,
            )?)
        };
        let named = match (self.temporary.take(), self.overwrite) {
            (None, false) => link(&self.path),
            (None, true) => hidden()
                .make_in(self.dir(), link)
                .and_then(|linked| Ok(linked.persist(&self.path)?)),
            // Network file systems report a full disk only now.
            (Some(name), false) => self
                .file
                .sync_data()
                .and_then(|()| Ok(name.persist_noclobber(&self.path)?)),
            (Some(name), true) => self
                .file
                .sync_data()
                .and_then(|()| Ok(name.persist(&self.path)?)),
        };
        match named.and_then(|()| self.file.metadata()) {
            Ok(metadata) => Ok(metadata.len()),
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
                Err(Error::Exists { path: self.path })
            }
            Err(cause) => Err(Error::Output(cause)),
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
    builder.prefix(".rattach-");
    builder
}
