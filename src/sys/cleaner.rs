//! A process that removes a scratch directory after us, even when we are killed.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat, renameat};
use nix::sys::socket::{MsgFlags, send};
use nix::sys::stat::{Mode, fstatat};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, UnlinkatFlags, read, unlinkat};

use rustix::fs::{FileType, RawDir};

use super::child;

/// The JVM decides how many files there are, and we never need this many.
const MOST_FILES: usize = 1024;
/// How long the files stay after the rename, for a JVM that is half-way through opening one.
const LINGER: Duration = Duration::from_millis(50);

/// A directory to be removed, with the files in it.
pub struct Removal<'a> {
    pub parent: BorrowedFd<'a>,
    pub name: CString,
    /// The name that it gets first, so that the JVM can create nothing new in it.
    pub last_name: CString,
    /// A file elsewhere that goes after it.
    pub marker: Option<(BorrowedFd<'a>, CString)>,
}

impl Removal<'_> {
    /// Removes the directory, and releases a JVM that waits to open a FIFO in it. Does not allocate
    /// or lock.
    pub fn run(&self, may_be_in_use: bool) {
        let _ = renameat(self.parent, &*self.name, self.parent, &*self.last_name);
        for name in [&self.last_name, &self.name] {
            let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
            if let Ok(dir) = openat(self.parent, &**name, flags, Mode::empty()) {
                if may_be_in_use {
                    std::thread::sleep(LINGER);
                }
                empty(dir.as_fd());
                let _ = unlinkat(self.parent, &**name, UnlinkatFlags::RemoveDir);
                break;
            }
        }
        if let Some((dir, name)) = &self.marker {
            let _ = unlinkat(dir, &**name, UnlinkatFlags::NoRemoveDir);
        }
    }
}

fn empty(dir: BorrowedFd) {
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut entries = RawDir::new(dir, &mut buffer);
    for _ in 0..MOST_FILES {
        let Some(Ok(entry)) = entries.next() else {
            break;
        };
        let name = entry.file_name();
        let found = fstatat(dir, name, AtFlags::AT_SYMLINK_NOFOLLOW);
        if found.is_ok_and(|found| FileType::from_raw_mode(found.st_mode) == FileType::Fifo) {
            // A writer that waits in `open` goes on once a reader has come, even if that reader has
            // gone again.
            let flags = OFlag::O_RDWR | OFlag::O_NONBLOCK | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
            let _ = openat(dir, name, flags, Mode::empty());
        }
        let _ = unlinkat(dir, name, UnlinkatFlags::NoRemoveDir);
    }
}

/// A child that waits until this value is dropped or our process dies, then runs a [`Removal`] and
/// exits. Process listings call it `dump-keeper`.
#[derive(Debug)]
pub struct Cleaner {
    child: Pid,
    lifeline: UnixStream,
    _lock: File,
}

impl Cleaner {
    /// Starts the child with the calling thread's credentials. `lock` stays open until both of us
    /// are done.
    pub fn start(removal: &Removal, lock: File) -> io::Result<Self> {
        let (lifeline, theirs) = UnixStream::pair()?;
        let marker_dir = removal
            .marker
            .as_ref()
            .map_or(removal.parent, |(dir, _)| *dir);
        let mut kept =
            [removal.parent, marker_dir, lock.as_fd(), theirs.as_fd()].map(|fd| fd.as_raw_fd());
        // SAFETY: the child makes only async-signal-safe calls on the kept descriptors.
        match unsafe { child::fork_detached(c"dump-keeper", &mut kept) }? {
            ForkResult::Parent { child } => Ok(Self {
                child,
                lifeline,
                _lock: lock,
            }),
            ForkResult::Child => {
                let farewell = loop {
                    match read(&theirs, &mut [0]) {
                        Err(Errno::EINTR) => continue,
                        result => break result,
                    }
                };
                removal.run(farewell != Ok(1));
                child::exit(0)
            }
        }
    }

    /// Tells the child that the JVM has finished with the directory.
    pub fn mark_unused(&self) {
        let _ = send(self.lifeline.as_raw_fd(), b".", MsgFlags::MSG_NOSIGNAL);
    }
}

impl Drop for Cleaner {
    fn drop(&mut self) {
        let _ = self.lifeline.shutdown(Shutdown::Write);
        // The end of the stream tells that it is done, even if it is a grandchild that we cannot
        // reap.
        let _ = self.lifeline.read_to_end(&mut Vec::new());
        let _ = waitpid(self.child, None);
    }
}
