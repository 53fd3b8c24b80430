//! Trying whether the kernel would start more tasks.

use nix::errno::Errno;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::sys::wait::{WaitStatus, wait, waitpid};
use nix::unistd::{ForkResult, fork};
use rustix::process::Uid;
use rustix::thread::set_thread_res_uid;

use super::child;

/// The exit code with which the child reports a refusal.
const REFUSED: i32 = 1;

/// An RLIMIT_NPROC, and the real uid whose tasks it counts.
#[derive(Clone, Copy, Debug)]
pub struct TaskLimit {
    pub uid: u32,
    pub tasks: u64,
}

/// Starts `count` processes that end at once, under `limit` or else our own, and tells whether one
/// was refused.
pub fn are_refused(count: u64, limit: Option<TaskLimit>) -> bool {
    // SAFETY: the child makes only async-signal-safe calls, and uses no descriptor.
    let first = match unsafe { child::fork_detached(c"limit-probe", &mut []) } {
        Ok(ForkResult::Parent { child }) => child,
        Ok(ForkResult::Child) => {
            // SAFETY: this is the forked child.
            let is_refused = unsafe { try_in_child(count.saturating_sub(1), limit) };
            child::exit(if is_refused { REFUSED } else { 0 })
        }
        Err(cause) => return cause == Errno::EAGAIN,
    };
    loop {
        match waitpid(first, None) {
            Err(Errno::EINTR) => {}
            status => return matches!(status, Ok(WaitStatus::Exited(_, REFUSED))),
        }
    }
}

/// # Safety
///
/// This changes the ids and signal handling of the process, so only a forked child may call it.
unsafe fn try_in_child(count: u64, limit: Option<TaskLimit>) -> bool {
    if let Some(TaskLimit { uid, tasks }) = limit {
        // The saved uid stays ours, so that the other user cannot trace this copy of our memory.
        let uid = Uid::from_raw_unchecked(uid);
        if set_thread_res_uid(uid, uid, None).is_err()
            || setrlimit(Resource::RLIMIT_NPROC, tasks, tasks).is_err()
        {
            return false;
        }
    }
    // A process that has ended counts until it is reaped, and an ignored SIGCHLD would reap it.
    // SAFETY: this installs no handler.
    let _ = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) };
    let mut is_refused = false;
    for _ in 0..count {
        // SAFETY: the new child only exits.
        match unsafe { fork() } {
            Ok(ForkResult::Child) => child::exit(0),
            Err(Errno::EAGAIN) => is_refused = true,
            _ => {}
        }
    }
    while wait().is_ok() {}
    is_refused
}
