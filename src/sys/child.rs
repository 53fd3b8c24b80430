//! Forking a child that has nothing of ours but a few descriptors.

use std::ffi::CStr;
use std::os::fd::RawFd;

use nix::sys::prctl;
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::unistd::{ForkResult, fork, setsid};

/// Forks a child that is called `name`, has a session of its own, takes no signal that can be
/// blocked, and has closed every descriptor but the `kept` ones.
///
/// # Safety
///
/// The child may make only async-signal-safe calls, may use only the kept descriptors, and must end
/// with [`exit`].
pub unsafe fn fork_detached(name: &CStr, kept: &mut [RawFd]) -> nix::Result<ForkResult> {
    // The child inherits the mask, so none of the program's signal handlers runs in it.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    // SAFETY: the caller vouches for the child.
    let forked = unsafe { fork() };
    if let Ok(ForkResult::Child) = forked {
        let _ = setsid();
        let _ = prctl::set_name(name);
        // SAFETY: the caller vouches that the child uses no other descriptor.
        unsafe { close_all_but(kept) };
    } else {
        let _ = mask.thread_set_mask();
    }
    forked
}

/// Ends a forked child without running the parent's exit handlers.
pub fn exit(code: i32) -> ! {
    // SAFETY: the call takes no pointers and does not return.
    unsafe { libc::_exit(code) }
}

/// # Safety
///
/// No value that owns one of the other descriptors may be used or dropped afterwards.
pub unsafe fn close_all_but(kept: &mut [RawFd]) {
    kept.sort_unstable();
    let mut first = 0;
    for &next in kept.iter().chain(&[RawFd::MAX]) {
        // SAFETY: the calls take no pointers, and the caller has given these descriptors up.
        unsafe {
            if first < next && libc::syscall(libc::SYS_close_range, first, next - 1, 0) != 0 {
                // Before Linux 5.9.
                for fd in first..next.min(libc::sysconf(libc::_SC_OPEN_MAX).min(1 << 16) as RawFd) {
                    libc::close(fd);
                }
            }
        }
        first = next.saturating_add(1);
    }
}
