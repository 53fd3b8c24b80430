//! A Linux process and its limits. Nothing here knows what a JVM is.
//!
//! A process is read through one held `/proc/<pid>` directory, so that a reused pid cannot mislead
//! us.

mod cgroup;
mod descriptors;
mod dir;
mod ending;
mod identity;
mod inner_pid;
mod limits;
pub mod listing;
mod maps;
mod memory;
mod mounts;
pub mod pagemap;
mod status;
mod target_fs;
mod tasks;
mod usage;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat};
use nix::sys::stat::Mode;
use nix::time::{ClockId, clock_gettime};
use procfs::FromRead;
use procfs::process::Stat;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};

pub use dir::{Dir, Entry};
pub use ending::{Ending, EndingWitness};
pub use identity::Identity;
pub use maps::{MappedFile, Mapping};
pub use memory::spare_memory;
pub use status::Status;
pub use target_fs::TargetFs;

use crate::error::{Doing, Error, Result};
use crate::sys::cancel::Cancel;
use crate::sys::wait::Deadline;

/// The most that we read of any one `/proc` file.
const PROC_FILE_LIMIT: u64 = 256 << 20;
/// How often a sleep looks at the process on a kernel without pidfds.
const EXIT_POLL: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub struct Process {
    pid: u32,
    dir: OwnedFd,
    /// Its pid in its own namespace. This is remembered only where the kernel does not tell it.
    inner_pid: OnceLock<u32>,
}

impl Process {
    /// Opens the process with this pid, or the one that owns this thread id.
    pub fn open(id: u32) -> Result<Self> {
        let task = Self::open_listed(id)?;
        let pid = task.status()?.tgid;
        if pid == id {
            Ok(task)
        } else {
            Self::open_listed(pid)
        }
    }

    /// Opens a pid that is known not to be a thread id.
    pub fn open_listed(pid: u32) -> Result<Self> {
        match Self::open_path(pid, &format!("/proc/{pid}")) {
            Err(Errno::ENOENT | Errno::EPERM | Errno::EACCES) if listing::is_hidden(pid) => {
                Err(Error::Hidden { pid })
            }
            Err(Errno::ENOENT | Errno::ESRCH) if Self::this().is_ok() => {
                Err(Error::NoProcess { pid })
            }
            opened => opened.doing(format_args!("open /proc/{pid}")),
        }
    }

    /// The calling process.
    pub fn this() -> Result<Self> {
        Self::open_path(std::process::id(), "/proc/self").doing("open /proc/self")
    }

    fn open_path(pid: u32, path: &str) -> nix::Result<Self> {
        let dir = open(path, OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())?;
        Ok(Self {
            pid,
            dir,
            inner_pid: OnceLock::new(),
        })
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// The process as it is now. Fails if it has exited or is being killed.
    pub fn status(&self) -> Result<Status> {
        let mut status = self.status_of_live_task()?;
        if status.inner_pid == 0 {
            let remembered = self.inner_pid.get().copied();
            if let Some(pid) = remembered.or_else(|| self.find_inner_pid(&status)) {
                status.inner_pid = *self.inner_pid.get_or_init(|| pid);
            }
        }
        Ok(status)
    }

    fn status_of_live_task(&self) -> Result<Status> {
        let main = Status::parse(&self.read("status")?, String::new());
        if main.is_alive() || main.kernel_thread {
            return Ok(main);
        }
        // A program's main thread may exit and leave the others running.
        let mut others = self.task_ids().filter_map(|tid| self.task_status(tid).ok());
        others
            .find(Status::is_alive)
            .ok_or(Error::Exited { pid: self.pid })
    }

    pub fn has_exited(&self) -> bool {
        matches!(self.status(), Err(Error::Exited { .. }))
    }

    /// A process that is dying fails in odd ways, and its death is the better explanation of any of
    /// them.
    pub fn unless_exited(&self, error: Error) -> Error {
        if self.has_exited() {
            Error::Exited { pid: self.pid }
        } else {
            error
        }
    }

    /// The time since the process was forked.
    pub fn age(&self) -> Result<Duration> {
        // The main thread's own entry spares the kernel a sum over all threads.
        let ticks = self.task_stat(self.pid)?.starttime;
        let now = clock_gettime(ClockId::CLOCK_BOOTTIME).doing("read the clock")?;
        Ok(Duration::from(now).saturating_sub(from_ticks(ticks)))
    }

    /// The CPU time of all threads, past and present.
    pub fn cpu_time(&self) -> Result<Duration> {
        Ok(cpu_time_in(&self.stat("stat")?))
    }

    pub fn command_line(&self, status: &Status) -> Result<Vec<String>> {
        Ok(nul_separated(&self.read(&status.entry("cmdline"))?))
    }

    /// The environment that the process started with, as `NAME=value`.
    pub fn environment(&self, status: &Status) -> Result<Vec<String>> {
        Ok(nul_separated(&self.read_guarded(
            status,
            "environ",
            PROC_FILE_LIMIT,
        )?))
    }

    /// The process's namespace of a kind such as `pid`, if it is not ours and we may open it.
    pub fn other_namespace(&self, status: &Status, kind: &str) -> Option<File> {
        let name = status.entry(&format!("ns/{kind}"));
        let theirs = self.open_entry(&name, OFlag::O_RDONLY).ok()?;
        let ours = std::fs::metadata(format!("/proc/self/ns/{kind}")).ok()?;
        (theirs.metadata().ok()?.ino() != ours.ino()).then_some(theirs)
    }

    /// Sends SIGQUIT to this very process, never to one that has taken over its pid.
    pub fn send_quit(&self) -> io::Result<()> {
        use rustix::io::Errno;
        match pidfd_send_signal(&self.dir, Signal::QUIT) {
            // Before Linux 5.1, or behind seccomp. The held directory proves that the pid is still
            // the process's own, provided that /proc counts pids as we do.
            Err(Errno::NOSYS | Errno::PERM) if is_proc_of_our_namespace() => {
                self.open_entry("status", OFlag::O_PATH)?;
                Ok(kill_process(self.typed_pid()?, Signal::QUIT)?)
            }
            sent => Ok(sent?),
        }
    }

    /// Sleeps for `length`, and fails as soon as the process exits.
    pub fn sleep_unless_exited(&self, length: Duration, cancel: &Cancel) -> Result<()> {
        let deadline = Deadline::after(length);
        let pidfd = self
            .typed_pid()
            .and_then(|pid| pidfd_open(pid, PidfdFlags::empty()));
        // This comes second, to prove that the pidfd is of this process.
        self.status()?;
        if let Ok(pidfd) = pidfd {
            if cancel.await_readable(&[pidfd.as_fd()], deadline.at_most(length))? {
                return Err(Error::Exited { pid: self.pid });
            }
            return Ok(());
        }
        while !deadline.passed() {
            cancel.sleep(deadline.at_most(EXIT_POLL))?;
            self.status()?;
        }
        Ok(())
    }

    /// Reads an entry of `/proc/<pid>` that anyone may read.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let opened = self.open_entry(name, OFlag::O_RDONLY);
        let file = opened.map_err(|cause| self.failure(name, cause))?;
        self.read_up_to(file, name, PROC_FILE_LIMIT)
    }

    /// Opens an entry that is guarded like ptrace.
    ///
    /// A process with file capabilities opens to root alone, and root without CAP_SYS_PTRACE gets
    /// in only as the process's user, so both are tried.
    pub fn open_guarded(&self, status: &Status, name: &str, flags: OFlag) -> Result<File> {
        let mut opened = self.open_entry(name, flags);
        if is_denied(&opened) {
            opened = Identity::of(self, status).run(|| self.open_entry(name, flags))?;
        }
        opened.map_err(|cause| self.failure(name, cause))
    }

    /// The first `limit` bytes of an entry that is guarded like ptrace.
    fn read_guarded(&self, status: &Status, name: &str, limit: u64) -> Result<Vec<u8>> {
        let name = status.entry(name);
        let file = self.open_guarded(status, &name, OFlag::O_RDONLY)?;
        self.read_up_to(file, &name, limit)
    }

    fn open_entry(&self, name: &str, flags: OFlag) -> io::Result<File> {
        Ok(openat(&self.dir, name, flags | OFlag::O_CLOEXEC, Mode::empty())?.into())
    }

    fn read_up_to(&self, file: File, name: &str, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(4096);
        match file.take(limit).read_to_end(&mut bytes) {
            Ok(_) => Ok(bytes),
            Err(cause) => Err(self.failure(name, cause)),
        }
    }

    fn stat(&self, name: &str) -> Result<Stat> {
        let parsed = Stat::from_read(&*self.read(name)?);
        parsed.map_err(|cause| self.failure(name, io::Error::other(cause.to_string())))
    }

    fn typed_pid(&self) -> rustix::io::Result<Pid> {
        let pid = i32::try_from(self.pid).ok().and_then(Pid::from_raw);
        pid.ok_or(rustix::io::Errno::SRCH)
    }

    /// What a failure to read an entry of `/proc/<pid>` means.
    fn failure(&self, name: &str, cause: io::Error) -> Error {
        let pid = self.pid;
        match cause.raw_os_error().map(Errno::from_raw) {
            Some(Errno::ENOENT | Errno::ESRCH) => Error::Exited { pid },
            Some(Errno::EACCES | Errno::EPERM) => Error::Unreachable { pid },
            _ => Error::System {
                action: format!("read /proc/{pid}/{name}"),
                cause,
            },
        }
    }
}

fn is_proc_of_our_namespace() -> bool {
    std::fs::read_link("/proc/self").is_ok_and(|pid| pid == *std::process::id().to_string())
}

fn is_denied<T>(result: &io::Result<T>) -> bool {
    result
        .as_ref()
        .is_err_and(|cause| cause.kind() == io::ErrorKind::PermissionDenied)
}

fn cpu_time_in(stat: &Stat) -> Duration {
    from_ticks(stat.utime + stat.stime)
}

fn from_ticks(ticks: u64) -> Duration {
    Duration::from_millis(ticks * 1000 / procfs::ticks_per_second())
}

fn nul_separated(bytes: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(bytes);
    text.split_terminator('\0').map(str::to_owned).collect()
}
