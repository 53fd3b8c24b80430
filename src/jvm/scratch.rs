//! A private directory in the JVM's file system, for what it can only write to a path.

use std::ffi::CString;
use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileTypeExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, SpliceFFlags, fcntl, renameat, splice};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, mkfifoat, unlinkat};

use super::{Jvm, verdict};
use crate::attach::{Call, Request};
use crate::error::{Doing, Error, Result};
use crate::process::{Dir, View};
use crate::sys::keeper::Keeper;

const PIPE_BYTES: usize = 1 << 20;
pub const TICK: Duration = Duration::from_millis(50);

/// The directory goes when this value does, and also if we are killed: a keeper process sees to both.
/// That matters, because JDK 25 opens a FIFO with the application paused, and would wait for a reader for ever.
pub struct Scratch {
    pub dir: Dir,
    fifos: Vec<File>,
    _keeper: Keeper,
}

pub fn random_name(prefix: &str) -> String {
    format!("{prefix}{:016x}", std::hash::RandomState::new().hash_one(0))
}

impl Scratch {
    /// Makes a directory in which the JVM may create `files`, and in which `fifos` exist.
    pub fn create(view: &View, parent: &Dir, files: &[String], fifos: &[String]) -> Result<Self> {
        let name = random_name(".rattach-");
        let c_string = |name: &String| CString::new(name.as_str());
        let create = || {
            let (first_name, last_name) = (c_string(&name)?, c_string(&format!("{name}.gone"))?);
            let contents = files.iter().chain(fifos).map(c_string).collect::<Result<Vec<_>, _>>()?;
            mkdirat(parent, &*first_name, Mode::S_IRWXU)?;
            let dir = parent.subdir(&name)?;
            let remove = || {
                // Renamed first, so that the JVM cannot create a real file in place of a FIFO.
                let renamed = renameat(parent, &*first_name, parent, &*last_name).is_ok();
                for name in &contents {
                    let _ = unlinkat(&dir, &**name, UnlinkatFlags::NoRemoveDir);
                }
                let _ = unlinkat(parent, if renamed { &*last_name } else { &*first_name }, UnlinkatFlags::RemoveDir);
            };
            let open_all = || {
                let fifos = fifos.iter().map(|name| make_fifo(&dir, name)).collect::<io::Result<Vec<_>>>()?;
                let keep = fifos.iter().map(AsFd::as_fd).chain([parent.as_fd(), dir.as_fd()]).map(|fd| fd.as_raw_fd());
                let keeper = Keeper::start(keep.collect(), |we_were_killed| {
                    remove();
                    // The JVM may be half-way through opening a FIFO, and must still find a reader.
                    thread::sleep(if we_were_killed { TICK } else { Duration::ZERO });
                })?;
                io::Result::Ok((fifos, keeper))
            };
            let (fifos, _keeper) = open_all().inspect_err(|_| remove())?;
            Ok(Self { dir, fifos, _keeper })
        };
        view.act(create)?.doing(format_args!("make a directory in {} of JVM {}", parent.path.display(), view.pid()))
    }

    /// The path by which the JVM knows a name in here.
    pub fn path(&self, name: &str) -> String {
        self.dir.path.join(name).to_string_lossy().into_owned()
    }

    /// Runs a diagnostic command, and meanwhile empties each FIFO into its sink as fast as it fills.
    pub fn receive(
        &self,
        call: &Call,
        line: &str,
        sinks: Vec<impl Write + Send>,
        progress: impl Fn(u64),
    ) -> Result<()> {
        let request = Request::new("jcmd", &[line]);
        let (received, stop) = (&AtomicU64::new(0), &AtomicBool::new(false));
        let (finished, finish) = io::pipe().doing("make a pipe")?;
        thread::scope(|scope| {
            let finish = finish;
            let start = |(fifo, sink)| {
                let finished = &finished;
                let work =
                    move || drain(fifo, sink, finished, received, stop).inspect_err(|_| stop.store(true, Relaxed));
                thread::Builder::new().spawn_scoped(scope, work).doing("start a thread")
            };
            let readers = self.fifos.iter().zip(sinks).map(start).collect::<Result<Vec<_>>>()?;
            let outcome = call.submit(&request).and_then(|mut pending| {
                pending.wait(TICK, || {
                    progress(received.load(Relaxed));
                    if stop.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
                })?;
                verdict::body(call.client.process.pid(), &request, pending.reply()?)
            });
            stop.fetch_or(outcome.is_err(), Relaxed);
            drop(finish);
            for reader in readers {
                reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(Error::Output)?;
            }
            outcome.map(drop)
        })
    }
}

impl Jvm {
    /// FIFOs in the directory that holds the JVM's socket, or else in the first other one that will have them.
    pub(super) fn fifos(&self, names: &[String]) -> Result<Scratch> {
        let view = self.view()?;
        let mut attempts = self.writable_dirs(&view)?.into_iter().map(|dir| Scratch::create(&view, &dir, &[], names));
        let first = attempts.next().unwrap_or_else(|| Err(no_writable_dir(&view)));
        first.or_else(|error| attempts.find(Result::is_ok).unwrap_or(Err(error)))
    }

    /// Directories in which the JVM can create files, the usual ones first.
    pub(super) fn writable_dirs(&self, view: &View) -> Result<Vec<Dir>> {
        let mut paths = crate::hotspot::temp_dirs(&self.survey()?.runtime().launch);
        paths.push("/var/tmp".into());
        paths.extend(view.working_path());
        let is_volume = |mount: &procfs::process::MountInfo| {
            mount.mount_options.contains_key("rw") && !["/proc", "/sys", "/dev"].iter().any(|dir| mount.mount_point.starts_with(dir))
                // A network mount may hang whoever touches it.
                && ["ext4", "xfs", "btrfs", "zfs", "overlay", "tmpfs"].contains(&&*mount.fs_type)
        };
        paths.extend(
            self.process().mounts(&view.status).into_iter().filter(is_volume).map(|mount| mount.mount_point).take(64),
        );
        paths.retain(|path| path.to_str().is_some());
        view.writable_dirs(&paths)
    }
}

pub fn no_writable_dir(view: &View) -> Error {
    Error::UnusableTemp {
        pid: view.pid(),
        dir: "/tmp".into(),
        reason: "it can write neither there nor anywhere else".into(),
    }
}

/// Opened for writing too, so that it never reports an end: the reply tells when the JVM is done.
fn make_fifo(dir: &Dir, name: &str) -> io::Result<File> {
    mkfifoat(dir, name, Mode::S_IRUSR | Mode::S_IWUSR)?;
    let entry = dir.entry(name)?;
    if !entry.metadata.file_type().is_fifo() {
        return Err(io::Error::other("someone has replaced our FIFO"));
    }
    let fifo = entry.open_as(OFlag::O_RDWR)?;
    let _ = fcntl(&fifo, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES as i32));
    Ok(fifo)
}

fn drain(
    fifo: &File,
    mut sink: impl Write,
    finished: &io::PipeReader,
    received: &AtomicU64,
    stop: &AtomicBool,
) -> io::Result<()> {
    // The JVM cannot write while we copy out of its pipe, so the pages are first moved to one of our own.
    let (moved, mover) = io::pipe()?;
    let _ = fcntl(&mover, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES as i32));
    let mut is_finished = false;
    while !stop.load(Relaxed) {
        match splice(fifo, None, &mover, None, PIPE_BYTES, SpliceFFlags::SPLICE_F_NONBLOCK) {
            Ok(length) => {
                // Into a file, this is a splice too.
                io::copy(&mut (&moved).take(length as u64), &mut sink)?;
                received.fetch_add(length as u64, Relaxed);
            }
            Err(Errno::EAGAIN) if is_finished => break,
            Err(Errno::EAGAIN | Errno::EINTR) => {
                let mut fds = [finished.as_fd(), fifo.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
                is_finished = poll(&mut fds, PollTimeout::NONE).is_ok() && fds[0].any() == Some(true);
            }
            Err(cause) => return Err(cause.into()),
        }
    }
    Ok(())
}
