//! Questions about this process's signal handling.

use std::mem::MaybeUninit;

use nix::sys::signal::Signal;

/// Whether the signal has its default action: neither handled nor ignored.
pub fn has_default_action(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only fills in `action`, for which all zeros are valid too.
    let action = unsafe {
        libc::sigaction(signal as i32, std::ptr::null(), action.as_mut_ptr());
        action.assume_init()
    };
    action.sa_sigaction == libc::SIG_DFL
}
