//! A child process that shares our memory and descriptors, for what the kernel allows no thread.

use std::ffi::{c_int, c_void};
use std::ptr;

use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

/// A whole number of pages on every architecture.
const GUARD_SIZE: usize = 64 << 10;
const STACK_SIZE: usize = 1 << 20;

/// Runs `body` in the child while the calling thread stands still. The child has that thread's
/// credentials, takes no signal that can be blocked, and raises no SIGCHLD.
///
/// # Safety
///
/// The child may be killed at any instruction, and our memory then stays as it left it. The caller
/// must either make sure that this is harmless, or end the process when it has happened.
pub unsafe fn run(mut body: &mut dyn FnMut()) -> nix::Result<()> {
    let stack = Stack::new()?;
    // The child inherits the mask, so none of the program's signal handlers runs in it.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES;
    // SAFETY: CLONE_VFORK suspends this thread until the child has ended, so the child has `body`,
    // `stack` and this thread's local storage to itself.
    let child = unsafe { libc::clone(enter, stack.top(), flags, (&raw mut body).cast()) };
    let child = Errno::result(child);
    if let Ok(child) = child {
        let _ = waitpid(Pid::from_raw(child), Some(WaitPidFlag::__WALL));
    }
    let _ = mask.thread_set_mask();
    child.map(drop)
}

extern "C" fn enter(body: *mut c_void) -> c_int {
    // SAFETY: `run` passes a pointer to this type, and is suspended for as long as the child lives.
    let body = unsafe { &mut *body.cast::<&mut dyn FnMut()>() };
    body();
    0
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
