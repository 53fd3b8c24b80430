//! Directories that someone else controls: every step goes through a descriptor, and the kernel
//! follows no link.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, open, openat, readlinkat};
use nix::sys::stat::Mode;
use nix::sys::statvfs::{FsFlags, Statvfs, fstatvfs};
use nix::unistd::{AccessFlags, UnlinkatFlags, faccessat, unlinkat};

/// As many links as the kernel would follow in one path.
const LINK_LIMIT: usize = 40;

/// An open directory, and its path as its process sees it.
#[derive(Debug)]
pub struct Dir {
    file: File,
    pub path: PathBuf,
}

/// Something in a directory, pinned but not opened: looking at it cannot block or have an effect.
#[derive(Debug)]
pub struct Entry {
    handle: File,
    pub metadata: Metadata,
}

impl Dir {
    pub fn new(file: File, path: impl Into<PathBuf>) -> Self {
        Self {
            file,
            path: path.into(),
        }
    }

    /// Looks at a name without following a link.
    pub fn entry(&self, name: impl AsRef<OsStr>) -> io::Result<Entry> {
        Entry::at(self.as_fd(), name.as_ref())
    }

    /// Opens or creates a file with mode 0600, without following a link or waiting for a FIFO.
    pub fn open(&self, name: impl AsRef<OsStr>, flags: OFlag) -> io::Result<File> {
        let careful = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        Ok(openat(
            self,
            name.as_ref(),
            flags | careful,
            Mode::S_IRUSR | Mode::S_IWUSR,
        )?
        .into())
    }

    pub fn subdir(&self, name: impl AsRef<OsStr>) -> io::Result<Self> {
        let file = self.open(&name, OFlag::O_PATH | OFlag::O_DIRECTORY)?;
        Ok(Self::new(file, self.path.join(name.as_ref())))
    }

    pub fn remove(&self, name: impl AsRef<OsStr>) -> io::Result<()> {
        Ok(unlinkat(self, name.as_ref(), UnlinkatFlags::NoRemoveDir)?)
    }

    pub fn names(&self) -> io::Result<impl Iterator<Item = OsString> + use<>> {
        Ok(names_in(self.open(".", OFlag::O_DIRECTORY)?))
    }

    /// Whether it holds nothing but what a new file system has.
    pub fn is_empty(&self) -> io::Result<bool> {
        Ok(self
            .names()?
            .all(|name| name == "." || name == ".." || name == "lost+found"))
    }

    pub fn file_system(&self) -> io::Result<Statvfs> {
        Ok(fstatvfs(self)?)
    }

    /// Fails unless the calling thread may create files here.
    pub fn ensure_writable(&self) -> io::Result<()> {
        if self.file_system()?.flags().contains(FsFlags::ST_RDONLY) {
            return Err(io::Error::other("it is read-only"));
        }
        match faccessat(
            self,
            ".",
            AccessFlags::W_OK | AccessFlags::X_OK,
            AtFlags::AT_EACCESS,
        ) {
            Err(Errno::EACCES) => Err(io::Error::other("its user may not write there")),
            // Old seccomp profiles refuse the question itself. Trying then gives the answer.
            _ => Ok(()),
        }
    }

    /// Resolves `path` with this directory as the root, so that no link or `..` leads out of it.
    /// `openat2` does the same, but old kernels and some seccomp profiles lack it.
    pub fn resolve(&self, path: &Path) -> io::Result<Entry> {
        let mut walked: Vec<Entry> = Vec::new();
        let mut ahead = steps(path);
        let mut links = 0;
        while let Some(step) = ahead.pop() {
            if step == ".." {
                walked.pop();
                continue;
            }
            let entry = Entry::at(
                walked.last().map_or(self.as_fd(), |dir| dir.handle.as_fd()),
                &step,
            )?;
            if !entry.metadata.is_symlink() {
                walked.push(entry);
                continue;
            }
            links += 1;
            if links > LINK_LIMIT {
                return Err(Errno::ELOOP.into());
            }
            let target = PathBuf::from(readlinkat(&entry.handle, "")?);
            if target.is_absolute() {
                walked.clear();
            }
            ahead.extend(steps(&target));
        }
        match walked.pop() {
            Some(entry) => Ok(entry),
            None => self.entry("."),
        }
    }
}

impl AsFd for Dir {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// The names in a directory, ending early if it vanishes.
///
/// rustix reads in small steps. The `readdir` of glibc fetches 32 kB at once, which in
/// `/proc/<pid>/task` costs a millisecond before the first name.
pub(super) fn names_in(dir: File) -> impl Iterator<Item = OsString> {
    let entries = rustix::fs::Dir::new(dir)
        .into_iter()
        .flatten()
        .map_while(Result::ok);
    entries.map(|entry| OsStr::from_bytes(entry.file_name().to_bytes()).to_owned())
}

/// Those names in a directory that are numbers, such as the pids in `/proc`.
pub(super) fn numbers_in(dir: File) -> impl Iterator<Item = u32> {
    names_in(dir).filter_map(|name| name.to_str()?.parse().ok())
}

/// A path's names, last first.
fn steps(path: &Path) -> Vec<OsString> {
    let named = path
        .components()
        .filter(|step| matches!(step, Component::Normal(_) | Component::ParentDir));
    named
        .rev()
        .map(|step| step.as_os_str().to_owned())
        .collect()
}

impl Entry {
    fn at(dir: BorrowedFd, name: &OsStr) -> io::Result<Self> {
        let handle = File::from(openat(
            dir,
            name,
            OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC,
            Mode::empty(),
        )?);
        Ok(Self {
            metadata: handle.metadata()?,
            handle,
        })
    }

    /// A short path to this very file, whatever has happened to its name.
    pub fn pinned_path(&self) -> String {
        format!("/proc/self/fd/{}", self.handle.as_raw_fd())
    }

    /// Opens it for reading, if it is a regular file.
    pub fn open(&self) -> io::Result<File> {
        if !self.metadata.is_file() {
            return Err(io::Error::other(format!("it is {}", self.describe())));
        }
        self.open_as(OFlag::O_RDONLY)
    }

    /// Opens it whatever it is, so check its type first.
    pub fn open_as(&self, flags: OFlag) -> io::Result<File> {
        Ok(open(
            self.pinned_path().as_str(),
            flags | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC,
            Mode::empty(),
        )?
        .into())
    }

    pub fn into_dir(self, path: &Path) -> io::Result<Dir> {
        if self.metadata.is_dir() {
            Ok(Dir::new(self.handle, path))
        } else {
            Err(Errno::ENOTDIR.into())
        }
    }

    /// Its type and owner, for a message.
    pub fn describe(&self) -> String {
        let kind = match self.metadata.file_type() {
            kind if kind.is_file() => "file",
            kind if kind.is_dir() => "directory",
            kind if kind.is_symlink() => "symbolic link",
            kind if kind.is_socket() => "socket",
            kind if kind.is_fifo() => "FIFO",
            _ => "device",
        };
        format!("a {kind} of uid {}", self.metadata.uid())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_leads_out_of_the_root() {
        let outer = tempfile::tempdir().unwrap();
        let inner = outer.path().join("root");
        std::fs::create_dir_all(inner.join("var")).unwrap();
        std::fs::write(outer.path().join("secret"), "outside").unwrap();
        std::fs::write(inner.join("secret"), "inside").unwrap();
        symlink("/secret", inner.join("var/absolute")).unwrap();
        symlink("../../../secret", inner.join("var/relative")).unwrap();
        symlink("loop", inner.join("loop")).unwrap();

        let root = Dir::new(File::open(&inner).unwrap(), "/");
        for path in [
            "/var/absolute",
            "var/relative",
            "../secret",
            "/var/../../secret",
        ] {
            let file = root.resolve(Path::new(path)).unwrap().open().unwrap();
            assert_eq!(io::read_to_string(file).unwrap(), "inside", "{path}");
        }
        assert_eq!(
            root.resolve(Path::new("loop")).unwrap_err().raw_os_error(),
            Some(libc::ELOOP)
        );
    }
}
