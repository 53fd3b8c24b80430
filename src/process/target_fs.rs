//! The file system as a process sees it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, readlinkat};

use super::{Dir, Entry, Identity, Process, Status, is_denied};
use crate::error::{Doing, Error, Result};

/// A process's root and ids at one moment. Whatever is opened or changed through it is done as its
/// user.
#[derive(Debug)]
pub struct TargetFs<'a> {
    pub process: &'a Process,
    pub status: Status,
    root: Dir,
    /// The process's root is closed to us. Ours stands in for it, for the paths on which the two
    /// mount tables agree.
    is_our_root: bool,
}

impl<'a> TargetFs<'a> {
    pub fn new(process: &'a Process, status: Status) -> Result<Self> {
        let theirs = process.open_guarded(&status, &status.entry("root"), OFlag::O_PATH);
        let is_our_root = matches!(theirs, Err(Error::Unreachable { .. }));
        let root = if is_our_root {
            File::open("/").doing("open /")?
        } else {
            theirs?
        };
        Ok(Self {
            process,
            status,
            root: Dir::new(root, "/"),
            is_our_root,
        })
    }

    pub fn current(process: &'a Process) -> Result<Self> {
        Self::new(process, process.status()?)
    }

    pub fn pid(&self) -> u32 {
        self.process.pid
    }

    /// Fails if the process is stopped or frozen.
    pub fn ensure_running(&self) -> Result<()> {
        if self.status.stopped {
            return Err(Error::Stopped { pid: self.pid() });
        }
        match self.freezer() {
            Some(control) => Err(Error::Frozen {
                pid: self.pid(),
                control,
            }),
            None => Ok(()),
        }
    }

    /// The text of a thread's entry in `/proc` that is guarded like ptrace, or nothing if it cannot
    /// be read.
    pub fn task_entry(&self, tid: u32, name: &str) -> String {
        let path = format!("task/{tid}/{name}");
        let read = || io::read_to_string(self.process.open_entry(&path, OFlag::O_RDONLY)?);
        // Without the right, `wchan` reads 0.
        if let Ok(text) = read()
            && text != "0"
        {
            return text;
        }
        match self.act(read) {
            Ok(Ok(text)) => text,
            _ => String::new(),
        }
    }

    pub fn identity(&self) -> Identity<'_> {
        Identity::of(self.process, &self.status)
    }

    /// Runs `work` as the process's user. The outer error is ours, the inner one the file system's.
    pub fn act<T: Send>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send,
    ) -> Result<io::Result<T>> {
        self.identity().run(work)
    }

    /// Runs `look`, which must not open or change anything, as ourselves if that is enough.
    pub fn peek<T: Send>(&self, look: impl Fn() -> io::Result<T> + Send) -> Result<io::Result<T>> {
        let found = look();
        if is_denied(&found) {
            self.act(look)
        } else {
            Ok(found)
        }
    }

    /// Finds what a path means to the process, without asking whether its user could get there.
    pub fn find(&self, path: &Path) -> Result<io::Result<Entry>> {
        let path = self.within_root(path)?;
        self.peek(|| self.root.resolve(&path))
    }

    fn within_root(&self, path: &Path) -> Result<PathBuf> {
        let path = if path.is_absolute() {
            path.to_owned()
        } else {
            self.working_path()?.join(path)
        };
        if self.is_our_root && !self.process.shares_path(&self.status, &path) {
            return Err(Error::Unreachable { pid: self.pid() });
        }
        Ok(path)
    }

    pub fn dir(&self, path: &Path) -> Result<io::Result<Dir>> {
        Ok(self.find(path)?.and_then(|entry| entry.into_dir(path)))
    }

    /// Those of `paths` that are directories which the process's user can reach and write.
    pub fn writable_dirs(&self, paths: &[PathBuf]) -> Result<Vec<Dir>> {
        // A request can name only a path that is text.
        let named = paths.iter().filter(|path| path.to_str().is_some());
        let paths: Vec<_> = named
            .filter_map(|path| self.within_root(path).ok())
            .collect();
        let open_writable = |path: &PathBuf| {
            let dir = self.root.resolve(path)?.into_dir(path)?;
            dir.ensure_writable()?;
            io::Result::Ok(dir)
        };
        self.identity()
            .run(|| paths.iter().flat_map(open_writable).collect())
    }

    /// Opens a regular file, if the process's user can.
    pub fn open(&self, path: &Path) -> Result<io::Result<File>> {
        let path = self.within_root(path)?;
        self.act(|| self.root.resolve(&path)?.open())
    }

    /// The first `limit` bytes of a regular file, if the process's user can read it.
    pub fn read(&self, path: &Path, limit: u64) -> Option<Vec<u8>> {
        let file = self.open(path).ok()?.ok()?;
        // Files in /proc and /sys have no size, and reading some of them has an effect.
        let length = file.metadata().ok()?.len().min(limit);
        let mut bytes = Vec::with_capacity(length as usize);
        file.take(length).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    pub fn working_dir(&self) -> Result<Dir> {
        let name = self.status.entry("cwd");
        let dir = self
            .process
            .open_guarded(&self.status, &name, OFlag::O_PATH)?;
        Ok(Dir::new(dir, "."))
    }

    /// The working directory as the process would name it.
    pub fn working_path(&self) -> Result<PathBuf> {
        Ok(self.inner_path(&self.link("cwd")?))
    }

    /// Turns a path from `/proc` into the one that the process would use. They differ after a
    /// chroot.
    pub fn inner_path(&self, path: &Path) -> PathBuf {
        let root = self.link("root").unwrap_or_default();
        Path::new("/").join(path.strip_prefix(root).unwrap_or(path))
    }

    /// The text of a link in `/proc/<pid>`.
    pub fn link(&self, name: &str) -> Result<PathBuf> {
        let entry = self.status.entry(name);
        match self.peek(|| Ok(readlinkat(&self.process.dir, &*entry)?))? {
            Ok(text) => Ok(text.into()),
            Err(cause) => Err(self.process.failure(name, cause)),
        }
    }
}
