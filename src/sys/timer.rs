//! A timer that kills the calling process, also when that is stopped or frozen by cgroup v2.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::time::TimeSpec;

/// It uses the system calls themselves, since the `timer_create` of glibc before 2.34 allocates.
/// Dropping it does not stop it.
pub struct KillTimer(c_int);

impl KillTimer {
    pub fn start(limit: Duration) -> nix::Result<Self> {
        // SAFETY: all zeros are a valid `sigevent`.
        let mut event: libc::sigevent = unsafe { std::mem::zeroed() };
        event.sigev_notify = libc::SIGEV_SIGNAL;
        event.sigev_signo = libc::SIGKILL;
        let mut timer = Self(0);
        // SAFETY: the kernel reads `event`, and writes one int.
        Errno::result(unsafe {
            libc::syscall(
                libc::SYS_timer_create,
                libc::CLOCK_MONOTONIC,
                &raw const event,
                &raw mut timer.0,
            )
        })?;
        timer.restart(limit)?;
        Ok(timer)
    }

    pub fn restart(&self, limit: Duration) -> nix::Result<()> {
        // A time of zero would stop the timer.
        let limit = TimeSpec::from(limit.max(Duration::from_nanos(1)));
        let once = libc::itimerspec {
            it_interval: *TimeSpec::new(0, 0).as_ref(),
            it_value: *limit.as_ref(),
        };
        // SAFETY: the kernel only reads `once`.
        let set = unsafe {
            libc::syscall(
                libc::SYS_timer_settime,
                self.0,
                0,
                &raw const once,
                ptr::null::<c_void>(),
            )
        };
        Errno::result(set).map(drop)
    }
}
