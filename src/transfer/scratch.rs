//! A private directory in the JVM's file system, for what it can only write to a path.

use std::ffi::CString;
use std::fs::File;
use std::hash::BuildHasher;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{mkfifoat, symlinkat};
use procfs::process::MountInfo;

use crate::attach::leftovers;
use crate::error::{Doing, Error, Result};
use crate::jvm::Jvm;
use crate::process::{Dir, TargetFs};
use crate::sys::cleaner::Cleaner;
use crate::sys::readers::PIPE_BYTES;

pub const TICK: Duration = Duration::from_millis(50);
const MOST_VOLUMES: usize = 64;

/// The directory goes when this value does. If we are killed, a cleaner process removes it, and if that is killed
/// too, the next call does.
pub struct Scratch {
    pub dir: Dir,
    cleaner: Cleaner,
}

pub fn random_name(prefix: &str) -> String {
    format!("{prefix}{:016x}", std::hash::RandomState::new().hash_one(0))
}

impl Scratch {
    /// The path by which the JVM knows a name in here.
    pub fn path(&self, name: &str) -> String {
        self.dir.path.join(name).to_string_lossy().into_owned()
    }

    /// Makes FIFOs and opens them, for writing too, so that they never report an end: the JVM's reply does that.
    pub fn make_fifos(&self, target: &TargetFs, names: &[String]) -> Result<Vec<File>> {
        let make = |name: &String| {
            mkfifoat(&self.dir, name.as_str(), Mode::S_IRUSR | Mode::S_IWUSR)?;
            let entry = self.dir.entry(name)?;
            if !entry.metadata.file_type().is_fifo() {
                return Err(io::Error::other("someone has replaced our FIFO"));
            }
            let fifo = entry.open_as(OFlag::O_RDWR)?;
            let _ = fcntl(&fifo, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES as i32));
            Ok(fifo)
        };
        let made = target.act(|| names.iter().map(make).collect())?;
        made.doing(format_args!(
            "make a FIFO in {} of JVM {}",
            self.dir.path.display(),
            target.pid()
        ))
    }

    /// Removes the directory without the wait that a JVM needs which may be opening a file in it.
    pub fn remove_unused(self) {
        self.cleaner.mark_unused();
    }
}

impl Jvm {
    /// Makes a scratch directory in `parent`.
    pub(crate) fn scratch_in(&self, target: &TargetFs, parent: &Dir) -> Result<Scratch> {
        let preflight = self.preflight()?;
        let socket_dir = preflight.dirs()?.first();
        let name = random_name(&leftovers::prefix(target));
        let create = || {
            let mut removal = leftovers::removal(parent, &name)?;
            let marker = CString::new(leftovers::marker_name(target))?;
            if let Some(socket_dir) = socket_dir
                && symlinkat(&parent.path, socket_dir, &*marker).is_ok()
            {
                removal.marker = Some((socket_dir.as_fd(), marker));
            }
            let make = || {
                mkdirat(parent, name.as_str(), Mode::S_IRWXU)?;
                let dir = parent.subdir(&name)?;
                let lock = dir.open(".", OFlag::O_DIRECTORY)?;
                // Where there are no locks, no other client can take one and call the directory abandoned.
                let _ = lock.try_lock();
                let cleaner = Cleaner::start(&removal, lock)?;
                io::Result::Ok(Scratch { dir, cleaner })
            };
            make().inspect_err(|_| removal.run(false))
        };
        target.act(create)?.doing(format_args!(
            "make a directory in {} of JVM {}",
            parent.path.display(),
            target.pid()
        ))
    }

    /// A scratch directory with these FIFOs: beside the JVM's socket, or else in the first place that will have them.
    pub(crate) fn fifos(
        &self,
        target: &TargetFs,
        names: &[String],
    ) -> Result<(Scratch, Vec<File>)> {
        let mut first_failure = None;
        for parent in self.writable_dirs(target)? {
            leftovers::clear(target, &parent);
            let made = self.scratch_in(target, &parent).and_then(|scratch| {
                let fifos = scratch.make_fifos(target, names)?;
                Ok((scratch, fifos))
            });
            match made {
                Ok(made) => return Ok(made),
                Err(error) => first_failure = first_failure.or(Some(error)),
            }
        }
        Err(first_failure.unwrap_or_else(|| no_writable_dir(target)))
    }

    /// Directories in which the JVM can create small files, the usual ones first.
    pub(crate) fn writable_dirs(&self, target: &TargetFs) -> Result<Vec<Dir>> {
        let mut paths = self.temp_paths()?;
        paths.extend(target.working_path());
        paths.extend(volumes(target));
        target.writable_dirs(&paths)
    }

    /// The JVM's places for temporary files, the one with its socket first.
    pub(crate) fn temp_paths(&self) -> Result<Vec<PathBuf>> {
        let mut paths = crate::detect::temp_dirs(&self.preflight()?.runtime().launch);
        paths.push("/var/tmp".into());
        Ok(paths)
    }
}

/// The JVM's writable mounts of local file systems. A network mount may hang whoever touches it.
pub fn volumes(target: &TargetFs) -> Vec<PathBuf> {
    let is_volume = |mount: &MountInfo| {
        let is_of_kernel = ["/proc", "/sys", "/dev"]
            .iter()
            .any(|dir| mount.mount_point.starts_with(dir));
        let is_local =
            ["ext4", "xfs", "btrfs", "zfs", "overlay", "tmpfs"].contains(&&*mount.fs_type);
        mount.mount_options.contains_key("rw") && is_local && !is_of_kernel
    };
    let mounts = target.process.mounts(&target.status);
    mounts
        .into_iter()
        .filter(is_volume)
        .map(|mount| mount.mount_point)
        .take(MOST_VOLUMES)
        .collect()
}

pub fn no_writable_dir(target: &TargetFs) -> Error {
    let reason = "it can write neither there nor anywhere else".into();
    Error::UnusableTemp {
        pid: target.pid(),
        dir: "/tmp".into(),
        reason,
    }
}
