//! Trying whether the kernel would start more tasks.

use nix::errno::Errno;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::sys::wait::{WaitStatus, wait, waitpid};
use nix::unistd::{ForkResult, fork};

/// An RLIMIT_NPROC, and the real uid whose tasks it counts.
#[derive(Clone, Copy, Debug)]
pub struct TaskLimit {
    pub uid: u32,
    pub tasks: u64,
}

/// Starts `count` processes that end at once, under `limit` or else our own, and tells whether one was refused.
pub fn are_refused(count: u64, limit: Option<TaskLimit>) -> bool {
    // SAFETY: the child makes only async-signal-safe calls, and never returns.
    match unsafe { fork() } {
        Ok(ForkResult::Parent { child }) => loop {
            match waitpid(child, None) {
                Err(Errno::EINTR) => continue,
                status => break matches!(status, Ok(WaitStatus::Exited(_, 1))),
            }
        },
        // SAFETY: this is the forked child.
        Ok(ForkResult::Child) => unsafe { libc::_exit(try_in_child(count - 1, limit).into()) },
        Err(cause) => cause == Errno::EAGAIN,
    }
}

/// # Safety
///
/// Changes the ids and signal handling of the process, so only a forked child may call it.
unsafe fn try_in_child(count: u64, limit: Option<TaskLimit>) -> bool {
    // SAFETY: the calls take no pointers and install no handler, and each new child only exits.
    unsafe {
        if let Some(TaskLimit { uid, tasks }) = limit {
            // The saved uid stays ours, so that the other user cannot trace this copy of our memory.
            let has_uid = libc::syscall(libc::SYS_setresuid, uid, uid, u32::MAX) == 0;
            if !has_uid || setrlimit(Resource::RLIMIT_NPROC, tasks, tasks).is_err() {
                return false;
            }
        }
        // A process that has ended counts until it is reaped.
        let _ = signal(Signal::SIGCHLD, SigHandler::SigDfl);
        let is_refused = (0..count).any(|_| match fork() {
            Ok(ForkResult::Child) => libc::_exit(0),
            started => started.err() == Some(Errno::EAGAIN),
        });
        while wait().is_ok() {}
        is_refused
    }
}
