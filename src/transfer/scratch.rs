//! A private directory in the JVM's file system, for what it can only write to a path.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{mkfifoat, symlinkat};

use super::places;
use crate::attach::{Preflight, leftovers};
use crate::error::{Doing, Result};
use crate::process::Dir;
use crate::sys::cleaner::{Cleaner, Removal};
use crate::sys::readers::PIPE_BYTES;

/// The directory goes when this value does. If we are killed, a cleaner process removes it, and if
/// that is killed too, the next call does.
pub struct Scratch {
    pub dir: Dir,
    cleaner: Cleaner,
}

pub fn random_name(prefix: &str) -> String {
    format!("{prefix}{:016x}", fastrand::u64(..))
}

impl Scratch {
    /// Makes a scratch directory in `parent`.
    pub fn create(preflight: &Preflight, parent: &Dir) -> Result<Self> {
        let target = preflight.target_fs()?;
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
            let made = Self::make_dir(parent, &name, &removal);
            if made.is_err() {
                removal.run(false);
            }
            made
        };
        target.act(create)?.doing(format_args!(
            "make a directory in {} of JVM {}",
            parent.path.display(),
            target.pid()
        ))
    }

    /// A scratch directory with these FIFOs: beside the JVM's socket, or else in the first place
    /// that will have them. They are open for writing too, so that they never report an end.
    pub fn with_fifos(preflight: &Preflight, names: &[String]) -> Result<(Self, Vec<File>)> {
        let mut first_failure = None;
        for parent in places::writable_dirs(preflight)? {
            match Self::with_fifos_in(preflight, &parent, names) {
                Ok(made) => return Ok(made),
                Err(error) => first_failure.get_or_insert(error),
            };
        }
        Err(first_failure.unwrap_or(places::none_is_writable(preflight.pid())))
    }

    /// The path by which the JVM knows a name in here.
    pub fn path(&self, name: &str) -> String {
        self.dir.path.join(name).to_string_lossy().into_owned()
    }

    /// Opens a file in here, and removes its name.
    pub fn take(&self, name: &str) -> io::Result<File> {
        let file = self.dir.entry(name)?.open()?;
        // Other clients take an empty directory for one that is being made, and leave it alone.
        let _ = symlinkat(name, &self.dir, "taken");
        let _ = self.dir.remove(name);
        Ok(file)
    }

    /// Removes the directory at once. Otherwise it lingers, in case the JVM is opening a file in
    /// it.
    pub fn remove_unused(self) {
        self.cleaner.mark_unused();
    }

    fn make_dir(parent: &Dir, name: &str, removal: &Removal) -> io::Result<Self> {
        mkdirat(parent, name, Mode::S_IRWXU)?;
        let dir = parent.subdir(name)?;
        let lock = dir.open(".", OFlag::O_DIRECTORY)?;
        // Where there are no locks, no other client can take one and call the directory abandoned.
        let _ = lock.try_lock();
        let cleaner = Cleaner::start(removal, lock)?;
        Ok(Self { dir, cleaner })
    }

    fn with_fifos_in(
        preflight: &Preflight,
        parent: &Dir,
        names: &[String],
    ) -> Result<(Self, Vec<File>)> {
        let target = preflight.target_fs()?;
        leftovers::clear(target, parent);
        let scratch = Self::create(preflight, parent)?;
        let made = target.act(|| names.iter().map(|name| scratch.make_fifo(name)).collect())?;
        let fifos = made.doing(format_args!(
            "make a FIFO in {} of JVM {}",
            scratch.dir.path.display(),
            target.pid()
        ))?;
        Ok((scratch, fifos))
    }

    fn make_fifo(&self, name: &str) -> io::Result<File> {
        mkfifoat(&self.dir, name, Mode::S_IRUSR | Mode::S_IWUSR)?;
        let entry = self.dir.entry(name)?;
        if !entry.metadata.file_type().is_fifo() {
            return Err(io::Error::other("someone has replaced our FIFO"));
        }
        let fifo = entry.open_as(OFlag::O_RDWR)?;
        let _ = fcntl(&fifo, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES as i32));
        Ok(fifo)
    }
}
