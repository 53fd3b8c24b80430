//! Running a closure in a helper process that the kernel kills after a time limit.
//!
//! A tracer that does not run keeps its tracees stopped. SIGKILL ends a process that is stopped or frozen by
//! cgroup v2 too, and the end of a tracer releases its tracees, so a helper can hold nothing beyond its limit.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::{Pid, getpid, getppid, setpgid};

use super::timer::KillTimer;

const STACK_SIZE: usize = 256 << 10;
/// A whole number of pages on every architecture.
const GUARD_SIZE: usize = 64 << 10;

/// Runs `work` in a child process with the calling thread's credentials, and waits for it. The child shares our
/// memory and descriptors, takes no signal that can be blocked, and is killed after `limit` or when we die.
///
/// Fails with `ECANCELED` if the child was killed before it had finished.
///
/// # Safety
///
/// `work` may be ended at any instruction, and our memory then stays as it left it. So it must not allocate, free,
/// lock or panic, and whatever it writes to must be valid when half written. It must not close a descriptor of
/// ours, and must need less than 256 kB of stack.
pub unsafe fn run<T: Copy>(
    limit: Duration,
    mut work: impl FnMut() -> nix::Result<T>,
) -> nix::Result<T> {
    let parent = getpid();
    let mut outcome = Err(Errno::ECANCELED);
    let finished = AtomicBool::new(false);
    let mut body = || {
        outcome = confine(parent, limit).and_then(|()| work());
        finished.store(true, Ordering::Release);
    };
    let mut body: &mut dyn FnMut() = &mut body;
    let stack = Stack::new()?;

    // The child inherits the mask, so none of the program's signal handlers runs in it.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    // With no exit signal the child is invisible to the program's own SIGCHLD handler and `wait` calls.
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES;
    // SAFETY: CLONE_VFORK suspends this thread until the child has ended, so the child has `body`, `stack` and
    // this thread's local storage to itself. The caller vouches for `work`.
    let child =
        Errno::result(unsafe { libc::clone(enter, stack.top(), flags, (&raw mut body).cast()) });
    if let Ok(child) = child {
        let _ = waitpid(Pid::from_raw(child), Some(WaitPidFlag::__WALL));
    }
    mask.thread_set_mask()?;
    child?;
    if finished.load(Ordering::Acquire) {
        outcome
    } else {
        Err(Errno::ECANCELED)
    }
}

extern "C" fn enter(body: *mut c_void) -> c_int {
    // SAFETY: `run` passes a pointer to this type, and is suspended for as long as the child lives.
    let body = unsafe { &mut *body.cast::<&mut dyn FnMut()>() };
    body();
    0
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

/// The child's stack, above a guard that turns an overflow into a fault.
struct Stack {
    mapping: *mut c_void,
}

impl Stack {
    fn new() -> nix::Result<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK;
        // SAFETY: this makes a new mapping at an address of the kernel's choice.
        let mapping = unsafe {
            libc::mmap(
                ptr::null_mut(),
                GUARD_SIZE + STACK_SIZE,
                libc::PROT_NONE,
                flags,
                -1,
                0,
            )
        };
        if mapping == libc::MAP_FAILED {
            return Err(Errno::last());
        }
        let stack = Self { mapping };
        let usable = mapping.wrapping_byte_add(GUARD_SIZE);
        // SAFETY: the range lies within the mapping, which nothing else uses.
        Errno::result(unsafe {
            libc::mprotect(usable, STACK_SIZE, libc::PROT_READ | libc::PROT_WRITE)
        })?;
        Ok(stack)
    }

    fn top(&self) -> *mut c_void {
        self.mapping.wrapping_byte_add(GUARD_SIZE + STACK_SIZE)
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and the child that used it has ended.
        unsafe { libc::munmap(self.mapping, GUARD_SIZE + STACK_SIZE) };
    }
}
