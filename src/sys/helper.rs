//! Running a closure in a helper process that the kernel kills after a time limit.
//!
//! A tracer that does not run keeps its tracees stopped. SIGKILL also ends a process that is
//! stopped or frozen by cgroup v2, and the end of a tracer releases its tracees. So a helper can
//! hold no thread beyond its limit.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::{Pid, getpid, getppid, setpgid};
use rustix::process::{getegid, geteuid, getuid};
use rustix::thread::{set_thread_res_gid, set_thread_res_uid};

use super::shared_memory_child;
use super::timer::KillTimer;

/// Runs `work` in a [child that shares our memory](shared_memory_child), and waits for it. The
/// child is killed after `limit`, or when we die.
///
/// Fails with `ECANCELED` if the child was killed before it had finished.
///
/// # Safety
///
/// `work` may be ended at any instruction. So it must not allocate, free, lock or panic, and
/// whatever it writes to must be valid when half written. It must not close a descriptor of ours.
pub unsafe fn run<T: Copy>(
    limit: Duration,
    mut work: impl FnMut() -> nix::Result<T>,
) -> nix::Result<T> {
    let parent = getpid();
    let mut outcome = Err(Errno::ECANCELED);
    let has_finished = AtomicBool::new(false);
    let mut body = || {
        trace_as_effective_user();
        outcome = confine(parent, limit).and_then(|()| work());
        has_finished.store(true, Ordering::Release);
    };
    // SAFETY: the caller vouches for `work`, and `outcome` is used only if it was written whole.
    unsafe { shared_memory_child::run(&mut body) }?;
    if !has_finished.load(Ordering::Acquire) {
        return Err(Errno::ECANCELED);
    }
    outcome
}

/// Makes sure that the calling process ends in time.
fn confine(parent: Pid, limit: Duration) -> nix::Result<()> {
    KillTimer::start(limit)?;
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    if getppid() != parent {
        return Err(Errno::ECANCELED);
    }
    // A shell stops a job by signalling its process group.
    setpgid(Pid::from_raw(0), Pid::from_raw(0))
}

/// ptrace goes by the real ids, which a thread of root's keeps when it acts as another user. The
/// saved ids stay root's, so that user can end or stop the helper, and cannot trace it.
fn trace_as_effective_user() {
    if getuid().is_root() && !geteuid().is_root() {
        let _ = set_thread_res_gid(getegid(), None, None);
        let _ = set_thread_res_uid(geteuid(), None, None);
    }
}
