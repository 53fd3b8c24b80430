//! A process that tidies up after us, even when we are killed.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;

use nix::errno::Errno;
use nix::sys::signal::SigSet;
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, read, setsid};

/// A child that waits until this value is dropped or our process dies, then tidies up and exits.
#[derive(Debug)]
pub struct Keeper {
    child: Pid,
    lifeline: UnixStream,
}

impl Keeper {
    /// Starts the child with the calling thread's credentials. It holds only the descriptors in `keep`.
    ///
    /// `tidy` runs after a fork, so it must not allocate or lock. It is told whether we were killed.
    pub fn start(mut keep: Vec<RawFd>, tidy: impl FnOnce(bool)) -> io::Result<Self> {
        let (lifeline, theirs) = UnixStream::pair()?;
        keep.push(theirs.as_raw_fd());
        keep.sort_unstable();
        // SAFETY: the child makes only async-signal-safe calls, and never returns.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => Ok(Self { child, lifeline }),
            ForkResult::Child => {
                // Stay out of reach of a signal to our process group or our name.
                let _ = SigSet::all().thread_block();
                let _ = setsid();
                let _ = nix::sys::prctl::set_name(c"dump-keeper");
                close_all_but(&keep);
                let farewell = loop {
                    match read(&theirs, &mut [0]) {
                        Err(Errno::EINTR) => continue,
                        result => break result,
                    }
                };
                tidy(farewell != Ok(1));
                // SAFETY: ends the child without running the parent's exit handlers.
                unsafe { libc::_exit(0) }
            }
        }
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let _ = nix::sys::socket::send(self.lifeline.as_raw_fd(), b".", nix::sys::socket::MsgFlags::MSG_NOSIGNAL);
        let _ = self.lifeline.shutdown(Shutdown::Write);
        // The end of the stream tells that it is done, even if it is a grandchild that we cannot reap.
        let _ = self.lifeline.read_to_end(&mut Vec::new());
        let _ = waitpid(self.child, None);
    }
}

fn close_all_but(sorted: &[RawFd]) {
    let mut first = 0;
    for &kept in sorted.iter().chain(&[RawFd::MAX]) {
        // SAFETY: this is a forked child that uses no descriptor but the kept ones before it exits.
        unsafe {
            if first < kept && libc::syscall(libc::SYS_close_range, first, kept - 1, 0) != 0 {
                // Before Linux 5.9.
                for fd in first..kept.min(libc::sysconf(libc::_SC_OPEN_MAX).min(1 << 16) as RawFd) {
                    libc::close(fd);
                }
            }
        }
        first = kept.saturating_add(1);
    }
}
