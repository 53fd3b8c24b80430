//! A Linux process, read through one held `/proc/<pid>` directory so that a reused pid cannot mislead us.

mod cgroup;
mod dir;
mod identity;
mod inner_pid;
mod limits;
mod maps;
mod mounts;
mod status;
mod target_fs;
mod tasks;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, open, openat};
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::{Mode, fstatat};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;
use procfs::FromRead;
use procfs::process::Stat;

pub use dir::{Dir, Entry};
pub use identity::Identity;
pub use maps::MappedFile;
pub use status::Status;
pub use target_fs::TargetFs;

use crate::error::{Doing, Error, Result};
use crate::sys::directory::Names;
use crate::sys::pidfd;
use crate::sys::wait::{self, Deadline};

/// The most that we read of any one `/proc` file.
const PROC_FILE_LIMIT: u64 = 256 << 20;

#[derive(Debug)]
pub struct Process {
    pid: u32,
    dir: OwnedFd,
    /// Remembered only where the kernel does not tell it.
    inner_pid: OnceLock<u32>,
}

impl Process {
    /// Opens the process with this pid, or the one that owns this thread id.
    pub fn open(id: u32) -> Result<Self> {
        let task = Self::open_listed(id)?;
        match task.status()?.tgid {
            pid if pid == id => Ok(task),
            pid => Self::open_listed(pid),
        }
    }

    /// The calling process.
    pub fn this() -> Result<Self> {
        let dir = open(
            "/proc/self",
            OFlag::O_DIRECTORY | OFlag::O_CLOEXEC,
            Mode::empty(),
        )
        .doing("open /proc/self")?;
        Ok(Self {
            pid: std::process::id(),
            dir,
            inner_pid: OnceLock::new(),
        })
    }

    /// Opens a pid that is known not to be a thread id.
    pub fn open_listed(pid: u32) -> Result<Self> {
        match open(
            format!("/proc/{pid}").as_str(),
            OFlag::O_DIRECTORY | OFlag::O_CLOEXEC,
            Mode::empty(),
        ) {
            Ok(dir) => Ok(Self {
                pid,
                dir,
                inner_pid: OnceLock::new(),
            }),
            Err(Errno::ENOENT | Errno::EPERM | Errno::EACCES) if is_hidden(pid) => {
                Err(Error::Hidden { pid })
            }
            Err(Errno::ENOENT | Errno::ESRCH) if std::fs::exists("/proc/self").unwrap_or(false) => {
                Err(Error::NoProcess { pid })
            }
            Err(cause) => Err(Error::System {
                action: format!("open /proc/{pid}"),
                cause: cause.into(),
            }),
        }
    }

    /// Every process that we can see.
    fn all() -> io::Result<impl Iterator<Item = Self>> {
        Ok(numbers_in(File::open("/proc")?.into()).filter_map(|pid| Self::open_listed(pid).ok()))
    }

    /// Every process with enough threads to be a JVM. A link count tells, at a fraction of the cost of a status.
    pub fn with_many_threads() -> Result<impl Iterator<Item = Self>> {
        let proc = File::open("/proc").doing("list /proc")?;
        let pids = numbers_in(proc.try_clone().doing("list /proc")?.into());
        let has_many = move |pid: &u32| {
            fstatat(&proc, &*format!("{pid}/task"), AtFlags::empty())
                .is_ok_and(|tasks| tasks.st_nlink > 4)
        };
        Ok(pids
            .filter(has_many)
            .filter_map(|pid| Self::open_listed(pid).ok()))
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// The process as it is now. Fails if it has exited or is being killed.
    pub fn status(&self) -> Result<Status> {
        let mut status = self.status_of_live_task()?;
        if status.inner_pid == 0
            && let Some(pid) = self
                .inner_pid
                .get()
                .copied()
                .or_else(|| self.find_inner_pid(&status))
        {
            status.inner_pid = *self.inner_pid.get_or_init(|| pid);
        }
        Ok(status)
    }

    fn status_of_live_task(&self) -> Result<Status> {
        let live = |task: String| {
            let text = self.read(&format!("{task}status"))?;
            Ok::<_, Error>(Status::parse(&text, task))
        };
        let main = live(String::new())?;
        if main.has_memory && !main.killed || main.kernel_thread {
            return Ok(main);
        }
        // A launcher's main thread may exit and leave the JVM running.
        self.task_ids()
            .filter_map(|tid| live(format!("task/{tid}/")).ok())
            .find(|status| status.has_memory && !status.killed)
            .ok_or(Error::Exited { pid: self.pid })
    }

    /// A process that is dying fails in odd ways, and its death is the better explanation of any of them.
    pub fn unless_exited(&self, error: Error) -> Error {
        self.status()
            .err()
            .filter(|found| matches!(found, Error::Exited { .. }))
            .unwrap_or(error)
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
        self.stat("stat")
            .map(|stat| from_ticks(stat.utime + stat.stime))
    }

    pub fn command_line(&self, status: &Status) -> Result<Vec<String>> {
        self.read(&status.entry("cmdline"))
            .map(|bytes| nul_separated(&bytes))
    }

    /// The environment that the process started with, as `NAME=value`.
    pub fn environment(&self, status: &Status) -> Result<Vec<String>> {
        let name = status.entry("environ");
        let file = self.open_guarded(status, &name, OFlag::O_RDONLY)?;
        self.read_up_to(file, &name, PROC_FILE_LIMIT)
            .map(|bytes| nul_separated(&bytes))
    }

    /// The process's namespace of a kind such as `pid`, if it is not ours and we may open it.
    pub fn other_namespace(&self, status: &Status, kind: &str) -> Option<File> {
        let theirs = self
            .open_entry(&status.entry(&format!("ns/{kind}")), OFlag::O_RDONLY)
            .ok()?;
        let ours = std::fs::metadata(format!("/proc/self/ns/{kind}")).ok()?;
        (theirs.metadata().ok()?.ino() != ours.ino()).then_some(theirs)
    }

    /// Sends a signal to this very process, never to one that has taken over its pid.
    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        match pidfd::send_signal(self.dir.as_fd(), signal) {
            // Before Linux 5.1, or behind seccomp. The held directory proves that the pid is still its
            // own, provided that /proc counts pids as we do.
            Err(Errno::ENOSYS | Errno::EPERM)
                if std::fs::read_link("/proc/self")? == *Pid::this().to_string() =>
            {
                self.open_entry("status", OFlag::O_PATH)?;
                Ok(kill(Pid::from_raw(self.pid as i32), signal)?)
            }
            result => Ok(result?),
        }
    }

    /// Sleeps for `length`, and fails as soon as the process exits.
    pub fn sleep_unless_exited(&self, length: Duration) -> Result<()> {
        let deadline = Deadline::after(length);
        let exit = pidfd::open(self.pid);
        loop {
            self.status()?;
            match &exit {
                _ if deadline.passed() => return Ok(()),
                Ok(exit) if wait::readable(exit.as_fd(), deadline.at_most(length))? => {
                    return Err(Error::Exited { pid: self.pid });
                }
                Ok(_) => return Ok(()),
                Err(_) => wait::pause(deadline.at_most(Duration::from_millis(500)))?,
            }
        }
    }

    /// Reads an entry of `/proc/<pid>` that anyone may read.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        let file = self
            .open_entry(name, OFlag::O_RDONLY)
            .map_err(|cause| self.failure(name, cause))?;
        self.read_up_to(file, name, PROC_FILE_LIMIT)
    }

    /// Opens an entry that is guarded like ptrace. A JVM with file capabilities opens to root alone, and
    /// root without CAP_SYS_PTRACE gets in only as the JVM's user, so both are tried.
    pub fn open_guarded(&self, status: &Status, name: &str, flags: OFlag) -> Result<File> {
        let opened = match self.open_entry(name, flags) {
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                Identity::of(self, status).run(|| self.open_entry(name, flags))?
            }
            opened => opened,
        };
        opened.map_err(|cause| self.failure(name, cause))
    }

    fn open_entry(&self, name: &str, flags: OFlag) -> io::Result<File> {
        Ok(openat(&self.dir, name, flags | OFlag::O_CLOEXEC, Mode::empty())?.into())
    }

    fn read_up_to(&self, file: File, name: &str, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(4096);
        file.take(limit)
            .read_to_end(&mut bytes)
            .map_err(|cause| self.failure(name, cause))?;
        Ok(bytes)
    }

    fn stat(&self, name: &str) -> Result<Stat> {
        Stat::from_read(&*self.read(name)?)
            .map_err(|cause| self.failure(name, io::Error::other(cause.to_string())))
    }

    fn failure(&self, name: &str, cause: io::Error) -> Error {
        match cause.raw_os_error().map(Errno::from_raw) {
            Some(Errno::ENOENT | Errno::ESRCH) => Error::Exited { pid: self.pid },
            Some(Errno::EACCES | Errno::EPERM) => Error::Unreachable { pid: self.pid },
            _ => Error::System {
                action: format!("read /proc/{}/{name}", self.pid),
                cause,
            },
        }
    }
}

/// Whether `/proc` is mounted with `hidepid`, and so keeps other users' processes from the caller.
pub fn are_others_hidden() -> bool {
    let is_hiding = |mount: &procfs::process::MountInfo| {
        mount.mount_point == *"/proc" && mount.super_options.contains_key("hidepid")
    };
    File::open("/proc/1/status").is_err() && mounts::own().iter().any(is_hiding)
}

/// The kernel still tells a process that we may not signal from one that does not exist.
fn is_hidden(pid: u32) -> bool {
    i32::try_from(pid)
        .is_ok_and(|pid| pid > 0 && kill(Pid::from_raw(pid), None) == Err(Errno::EPERM))
        && are_others_hidden()
}

fn numbers_in(dir: OwnedFd) -> impl Iterator<Item = u32> {
    Names::new(dir).filter_map(|name| name.to_str()?.parse().ok())
}

fn from_ticks(ticks: u64) -> Duration {
    Duration::from_millis(ticks * 1000 / procfs::ticks_per_second())
}

fn nul_separated(bytes: &[u8]) -> Vec<String> {
    String::from_utf8_lossy(bytes)
        .split_terminator('\0')
        .map(str::to_owned)
        .collect()
}
