//! The conditions for an attach. The handshake stops at the first that fails; `doctor` shows them all.

use std::cell::OnceCell;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::sys::stat::fstat;

use super::{listener, quit_handler, socket, trigger};
use crate::detect::{self, Runtime};
use crate::error::{Error, Result, plain};
use crate::options::Options;
use crate::process::{Dir, Process, Status, TargetFs};
use crate::sys::wait::Deadline;

/// A condition's name, and the test that describes what it found.
pub type Condition<'a> = (&'static str, fn(&Preflight<'a>) -> Result<String>);

/// One look at a process. It changes nothing, and gathers each fact when it is first needed.
pub struct Preflight<'a> {
    pub process: &'a Process,
    pub options: &'a Options,
    pub status: Status,
    taken: Instant,
    target: OnceCell<TargetFs<'a>>,
    runtime: OnceCell<Runtime>,
    dirs: OnceCell<Vec<Dir>>,
}

impl<'a> Preflight<'a> {
    pub const TO_CONNECT: [Condition<'a>; 5] = [
        ("running", Self::running),
        ("hotspot", Self::hotspot),
        ("user", Self::user),
        ("reachable", Self::reachable),
        ("enabled", Self::enabled),
    ];
    pub const TO_SIGNAL: [Condition<'a>; 4] = [
        ("signal", Self::signal),
        ("writable", Self::writable),
        ("trigger", Self::trigger),
        ("limits", Self::limits),
    ];

    pub fn new(process: &'a Process, options: &'a Options) -> Result<Self> {
        let status = process.status()?;
        Ok(Self {
            process,
            options,
            status,
            taken: Instant::now(),
            target: OnceCell::new(),
            runtime: OnceCell::new(),
            dirs: OnceCell::new(),
        })
    }

    /// Connects if the JVM listens. Otherwise gives `None` if it is safe to signal.
    pub fn connect_or_clear(&self, deadline: Deadline) -> Result<Option<UnixStream>> {
        let require = |conditions: &[Condition<'a>]| {
            conditions.iter().try_for_each(|(name, test)| {
                test(self).map(|found| self.options.step(format_args!("{name}: {found}")))
            })
        };
        require(&Self::TO_CONNECT)?;
        let stream = self.connect(deadline)?;
        if stream.is_none() {
            require(&Self::TO_SIGNAL)?;
        }
        Ok(stream)
    }

    pub fn connect(&self, deadline: Deadline) -> Result<Option<UnixStream>> {
        for dir in self.dirs()? {
            if let Some(stream) = socket::connect(self.target_fs()?, dir, deadline)? {
                self.options.step(format_args!(
                    "connected to the socket in {}",
                    dir.path.display()
                ));
                return Ok(Some(stream));
            }
        }
        Ok(None)
    }

    /// Whether this failure may only mean that the JVM has not finished starting.
    pub fn may_be_starting(&self, error: &Error) -> bool {
        use Error::*;
        match error {
            NotJvm { children, .. } if !children.is_empty() => false,
            NotJvm { .. }
            | NoVm { .. }
            | NotReady { .. }
            | ReducedSignals { .. }
            | NoSocket { .. } => {
                self.is_young() || self.runtime().is_starting() && !matches!(error, NoSocket { .. })
            }
            _ => false,
        }
    }

    pub fn running(&self) -> Result<String> {
        self.target_fs()?
            .ensure_running()
            .map(|()| "neither stopped nor frozen".into())
    }

    pub fn hotspot(&self) -> Result<String> {
        match self.runtime().ensure_hotspot(self.process, &self.status) {
            Ok(()) => Ok("a HotSpot JVM".into()),
            Err(Error::NotJvm { pid, name, .. }) => Err(Error::NotJvm {
                pid,
                name,
                children: detect::jvms_below(pid),
            }),
            Err(error) => Err(error),
        }
    }

    fn user(&self) -> Result<String> {
        let ids = &self.status.ids;
        self.target_fs()?
            .identity()
            .run(|| format!("we can act as uid {} gid {}", ids.uid, ids.gid))
    }

    fn reachable(&self) -> Result<String> {
        if self.status.inner_pid == 0 {
            return Err(Error::UnknownInnerPid {
                pid: self.process.pid(),
            });
        }
        Ok(format!("we can reach its {}", names(self.dirs()?)))
    }

    fn enabled(&self) -> Result<String> {
        match self.runtime().attach_is_disabled() {
            true => Err(Error::Disabled {
                pid: self.process.pid(),
            }),
            false => Ok("attach is not disabled".into()),
        }
    }

    fn signal(&self) -> Result<String> {
        let (pid, runtime) = (self.process.pid(), self.runtime());
        // Late in its start a JVM removes any socket with its name. An agent may hold that up for long, though.
        let is_early = || {
            runtime
                .counters
                .as_ref()
                .is_some_and(|counters| !counters.started)
                && self.is_young()
        };
        match runtime.handles_quit(self.process, &self.status) {
            false if runtime.launch.reduces_signals() => Err(Error::ReducedSignals { pid }),
            true if self.options.no_signal => Err(Error::NoSocket { pid }),
            true if !is_early() => {
                listener::ensure_restartable(self)?;
                if !self.options.trust_handler {
                    quit_handler::ensure_hotspots(self)?;
                }
                Ok("HotSpot handles SIGQUIT".into())
            }
            _ => Err(Error::NotReady { pid }),
        }
    }

    fn writable(&self) -> Result<String> {
        Ok(format!(
            "it can make its socket in {}",
            names(self.trigger_dirs()?)
        ))
    }

    /// HotSpot exits if it cannot start the listener's thread (`AttachListener::init`).
    pub fn limits(&self) -> Result<String> {
        let (target, pid) = (self.target_fs()?, self.process.pid());
        if let Err(shortage) = target.ensure_spare_thread(self.runtime().thread_stack_size()) {
            return Err(Error::NoSpareThread {
                pid,
                shortage: shortage.to_string(),
            });
        }
        listener::ensure_spare_descriptors(target)?;
        Ok("it can start a thread and open a socket".into())
    }

    /// The JVM looks in its working directory first, and a trigger there that it distrusts hides ours.
    fn trigger(&self) -> Result<String> {
        let target = self.target_fs()?;
        let name = trigger::name(target);
        if let Ok(working_dir) = target.working_dir()
            && let Ok(entry) = target.peek(|| working_dir.entry(&name))?
        {
            let path = target.working_path()?.join(&name);
            // The JVM follows a link, and moves on if it leads nowhere.
            if let Ok(entry) = if entry.metadata.is_symlink() {
                target.find(&path)?
            } else {
                Ok(entry)
            } {
                self.ensure_trusted(entry.metadata.uid(), path)?;
            }
        }
        for dir in self.trigger_dirs()? {
            match target.peek(|| dir.entry(&name))? {
                Ok(entry) if entry.metadata.is_file() => {
                    self.ensure_trusted(entry.metadata.uid(), dir.path.join(&name))?
                }
                Ok(entry) => {
                    return Err(Error::Obstructed {
                        pid: target.pid(),
                        path: dir.path.join(&name),
                        what: entry.describe(),
                    });
                }
                Err(_) => {}
            }
        }
        Ok(format!("nothing is in the way of {name}"))
    }

    /// Fails unless the JVM accepts a trigger with this owner: its own user, or from JDK 11 on its own root.
    pub fn ensure_trusted(&self, owner: u32, path: PathBuf) -> Result<()> {
        let target = self.target_fs()?;
        let accepts_root = || {
            let version = self.runtime().version(Some(target));
            version.is_some_and(|version| !version.starts_with("1."))
                && target.identity().other_user_namespace().is_none()
        };
        if owner == self.status.ids.uid || owner == 0 && accepts_root() {
            return Ok(());
        }
        let what = format!(
            "owned by uid {owner}, and the JVM runs as uid {}",
            self.status.ids.uid
        );
        Err(Error::Obstructed {
            pid: target.pid(),
            path,
            what,
        })
    }

    /// Every directory in which the JVM may look for a trigger and can then make its socket.
    pub fn trigger_dirs(&self) -> Result<Vec<&Dir>> {
        let target = self.target_fs()?;
        let (mut usable, mut failure) = (Vec::new(), None);
        for dir in self.dirs()? {
            match target.act(|| has_room_for_socket(target, dir))? {
                Ok(()) => usable.push(dir),
                Err(cause) => {
                    failure = Some(Error::UnusableTemp {
                        pid: target.pid(),
                        dir: dir.path.clone(),
                        reason: plain(&cause),
                    })
                }
            }
        }
        // A directory that only we were told of is no help if the JVM can use none of its own.
        let own = detect::temp_dirs(&self.runtime().launch);
        match failure {
            Some(error) if !usable.iter().any(|dir| own.contains(&dir.path)) => Err(error),
            _ => Ok(usable),
        }
    }

    pub fn target_fs(&self) -> Result<&TargetFs<'a>> {
        once(&self.target, || {
            TargetFs::new(self.process, self.status.clone())
        })
    }

    pub fn runtime(&self) -> &Runtime {
        self.runtime
            .get_or_init(|| Runtime::inspect(self.process, &self.status, self.target_fs().ok()))
    }

    /// The directories in which the socket may be, each once.
    pub fn dirs(&self) -> Result<&Vec<Dir>> {
        once(&self.dirs, || {
            let target = self.target_fs()?;
            let (mut dirs, mut failure) = (Vec::new(), None);
            let identity = |dir: &Dir| fstat(dir).map(|stat| (stat.st_dev, stat.st_ino));
            let mut add = |path: &PathBuf| {
                let unusable = |cause| Error::UnusableTemp {
                    pid: target.pid(),
                    dir: path.clone(),
                    reason: plain(&cause),
                };
                let dir = target.dir(path)?.map_err(unusable)?;
                if dirs.iter().all(|known| identity(known) != identity(&dir)) {
                    dirs.push(dir);
                }
                Ok(())
            };
            let own = detect::temp_dirs(&self.runtime().launch);
            let found = own
                .iter()
                .filter_map(|path| add(path).map_err(|error| failure = Some(error)).ok())
                .count();
            let _ = self.options.socket_dir.as_ref().map(add);
            failure.filter(|_| found == 0).map_or(Ok(dirs), Err)
        })
    }

    /// How long ago this look began.
    pub fn age(&self) -> Duration {
        self.taken.elapsed()
    }

    pub fn is_young(&self) -> bool {
        detect::is_young(self.process)
    }
}

/// A JVM that cannot bind its socket swallows the signal and says nothing.
fn has_room_for_socket(target: &TargetFs, dir: &Dir) -> std::io::Result<()> {
    dir.ensure_writable()?;
    let file_system = dir.file_system()?;
    let inodes_needed = 1 + u64::from(dir.entry(trigger::name(target)).is_err());
    if file_system.files() > 0 && file_system.files_free() < inodes_needed {
        return Err(std::io::Error::other("it has no free inodes"));
    }
    Ok(())
}

fn names<'d>(dirs: impl IntoIterator<Item = &'d Dir>) -> String {
    dirs.into_iter()
        .map(|dir| dir.path.display().to_string())
        .collect::<Vec<_>>()
        .join(" and ")
}

fn once<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
