//! The facts about a process that decide whether it can be attached.

use std::cell::OnceCell;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Client, socket, trigger};
use crate::detect::{self, Runtime};
use crate::error::{Error, Result, plain};
use crate::options::Options;
use crate::process::{Dir, Process, Status, TargetFs};
use crate::snapshot::JavaVersion;
use crate::sys::wait::Deadline;

/// One look at a process. It changes nothing, and gathers each fact when that is first needed.
pub struct Preflight<'a> {
    pub client: &'a Client,
    pub process: &'a Arc<Process>,
    pub options: &'a Options,
    pub status: Status,
    taken: Instant,
    target: OnceCell<TargetFs<'a>>,
    runtime: OnceCell<Runtime>,
    dirs: OnceCell<Vec<Dir>>,
}

impl<'a> Preflight<'a> {
    pub fn new(client: &'a Client) -> Result<Self> {
        Ok(Self {
            client,
            process: &client.process,
            options: &client.options,
            status: client.process.status()?,
            taken: Instant::now(),
            target: OnceCell::new(),
            runtime: OnceCell::new(),
            dirs: OnceCell::new(),
        })
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn target_fs(&self) -> Result<&TargetFs<'a>> {
        once(&self.target, || {
            TargetFs::new(self.process, self.status.clone())
        })
    }

    pub fn runtime(&self) -> &Runtime {
        let inspect = || Runtime::inspect(self.process, &self.status, self.target_fs().ok());
        self.runtime.get_or_init(inspect)
    }

    pub fn version(&self) -> Option<JavaVersion> {
        self.runtime().version(self.target_fs().ok())
    }

    /// The main class or jar, or the program that embeds the JVM.
    pub fn main(&self) -> String {
        self.runtime().main(&self.status)
    }

    /// Where the JVM itself may keep its socket.
    pub fn temp_paths(&self) -> Vec<PathBuf> {
        detect::temp_dirs(&self.runtime().launch)
    }

    /// The directories in which the socket may be, each once.
    pub fn dirs(&self) -> Result<&Vec<Dir>> {
        once(&self.dirs, || {
            let mut dirs = Vec::new();
            let mut failure = None;
            for path in self.temp_paths() {
                match self.open_dir(&path) {
                    Ok(dir) => add_once(&mut dirs, dir),
                    Err(error) => failure = Some(error),
                }
            }
            if let Some(error) = failure
                && dirs.is_empty()
            {
                return Err(error);
            }
            if let Some(path) = &self.options.socket_dir
                && let Ok(dir) = self.open_dir(path)
            {
                add_once(&mut dirs, dir);
            }
            Ok(dirs)
        })
    }

    /// Every directory in which the JVM may look for a trigger and can then make its socket.
    pub fn trigger_dirs(&self) -> Result<Vec<&Dir>> {
        let target = self.target_fs()?;
        let mut usable = Vec::new();
        let mut failure = None;
        for dir in self.dirs()? {
            match target.act(|| ensure_room_for_socket(target, dir))? {
                Ok(()) => usable.push(dir),
                Err(cause) => failure = Some(self.unusable(&dir.path, &cause)),
            }
        }
        // A directory that only we were told of is no help if the JVM can use none of its own.
        let own = self.temp_paths();
        match failure {
            Some(error) if !usable.iter().any(|dir| own.contains(&dir.path)) => Err(error),
            _ => Ok(usable),
        }
    }

    /// Connects, if the JVM listens in any of its directories.
    pub fn connect(&self, deadline: Deadline) -> Result<Option<UnixStream>> {
        for dir in self.dirs()? {
            if let Some(stream) = socket::connect(self, dir, deadline)? {
                return Ok(Some(stream));
            }
        }
        Ok(None)
    }

    /// Whether this failure may only mean that the JVM has not finished starting.
    pub fn may_be_starting(&self, error: &Error) -> bool {
        use Error::*;
        match error {
            // A wrapper has started its JVM already.
            NotJvm { children, .. } if !children.is_empty() => false,
            NoSocket { .. } => self.is_young(),
            NotJvm { .. } | NoVm { .. } | NotReady { .. } | ReducedSignals { .. } => {
                self.is_young() || self.runtime().is_starting()
            }
            _ => false,
        }
    }

    /// How long ago this look began.
    pub fn age(&self) -> Duration {
        self.taken.elapsed()
    }

    pub fn is_young(&self) -> bool {
        detect::is_young(self.process)
    }

    fn open_dir(&self, path: &Path) -> Result<Dir> {
        self.target_fs()?
            .dir(path)?
            .map_err(|cause| self.unusable(path, &cause))
    }

    fn unusable(&self, dir: &Path, cause: &std::io::Error) -> Error {
        Error::UnusableTemp {
            pid: self.pid(),
            dir: dir.to_owned(),
            reason: plain(cause),
        }
    }
}

fn add_once(dirs: &mut Vec<Dir>, dir: Dir) {
    let identity = |dir: &Dir| nix::sys::stat::fstat(dir).map(|stat| (stat.st_dev, stat.st_ino));
    if dirs.iter().all(|known| identity(known) != identity(&dir)) {
        dirs.push(dir);
    }
}

/// A JVM that cannot bind its socket swallows the signal and says nothing.
fn ensure_room_for_socket(target: &TargetFs, dir: &Dir) -> std::io::Result<()> {
    dir.ensure_writable()?;
    let has_trigger = dir.entry(trigger::name(target)).is_ok();
    let inodes_needed = if has_trigger { 1 } else { 2 };
    let file_system = dir.file_system()?;
    // Some file systems do not count their inodes.
    if file_system.files() > 0 && file_system.files_free() < inodes_needed {
        return Err(std::io::Error::other("it has no free inodes"));
    }
    Ok(())
}

fn once<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    if let Some(value) = cell.get() {
        return Ok(value);
    }
    let value = make()?;
    Ok(cell.get_or_init(|| value))
}
