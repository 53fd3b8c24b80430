//! The life of one reader process. Nothing here allocates or locks after the fork.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, SpliceFFlags, fcntl, splice};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::prctl;
use nix::unistd::{chdir, chroot};
use rustix::process::{Gid, Uid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use super::allowance::Allowance;
use super::{PIPE_BYTES, lifeline};

/// How often a reader with nothing to read restarts its timer.
const IDLE_MILLIS: u8 = 50;
const NOBODY: u32 = 65534;

/// All that one reader needs, made before the fork.
pub struct Reader<'a> {
    fifo: File,
    sink: &'a File,
    lifeline: UnixStream,
    /// The JVM cannot write while we copy out of its pipe, so the pages are first moved to this
    /// one.
    own_pipe: (PipeReader, PipeWriter),
}

impl<'a> Reader<'a> {
    pub fn new(fifo: File, sink: &'a File, lifeline: UnixStream) -> io::Result<Self> {
        let own_pipe = io::pipe()?;
        let _ = fcntl(&own_pipe.1, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES as i32));
        Ok(Self {
            fifo,
            sink,
            lifeline,
            own_pipe,
        })
    }

    pub fn descriptors(&self) -> [RawFd; 5] {
        let (outlet, inlet) = &self.own_pipe;
        [
            self.fifo.as_raw_fd(),
            self.sink.as_raw_fd(),
            self.lifeline.as_raw_fd(),
            outlet.as_raw_fd(),
            inlet.as_raw_fd(),
        ]
    }

    pub fn run(&self, is_in_container: bool) {
        let outcome = self.copy_until_told(is_in_container);
        lifeline::send(&self.lifeline, outcome.map(|()| 0));
    }

    fn copy_until_told(&self, is_in_container: bool) -> nix::Result<()> {
        let mut allowance = Allowance::start()?;
        if is_in_container {
            give_up_rights()?;
        }
        lifeline::send(&self.lifeline, Ok(std::process::id()));
        loop {
            let mut fds = [self.lifeline.as_fd(), self.fifo.as_fd()]
                .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            poll(&mut fds, IDLE_MILLIS)?;
            let told = fds[0].revents().unwrap_or(PollFlags::empty());
            if told.contains(PollFlags::POLLHUP) {
                return Err(Errno::ECANCELED);
            }
            let length = self.copy_some()?;
            if length == 0 && told.contains(PollFlags::POLLIN) {
                // A socket that is closed with bytes unread resets its connection.
                let _ = lifeline::receive(&self.lifeline);
                return Ok(());
            }
            allowance.end_round(length > 0)?;
        }
    }

    fn copy_some(&self) -> nix::Result<usize> {
        let (outlet, inlet) = &self.own_pipe;
        let length = match splice(
            &self.fifo,
            None,
            inlet,
            None,
            PIPE_BYTES,
            SpliceFFlags::SPLICE_F_NONBLOCK,
        ) {
            Err(Errno::EAGAIN) => return Ok(0),
            moved => moved?,
        };
        // From a pipe into a file, the standard library splices too.
        let mut sink = self.sink;
        match io::copy(&mut outlet.take(length as u64), &mut sink) {
            Ok(_) => Ok(length),
            Err(cause) => Err(cause.raw_os_error().map_or(Errno::EIO, Errno::from_raw)),
        }
    }
}

/// Gives up the file system and our ids, as far as we have the right to, in case a container can
/// trace us after all.
fn give_up_rights() -> nix::Result<()> {
    if chroot(c"/proc/self/fdinfo").is_ok() {
        chdir(c"/")?;
    }
    let (uid, gid) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    let _ = set_thread_groups(&[]);
    let _ = set_thread_res_gid(gid, gid, gid);
    let _ = set_thread_res_uid(uid, uid, uid);
    prctl::set_dumpable(false)
}
