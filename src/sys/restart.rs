//! Repeating a system call that our stop of a thread has made fail with EINTR. Nothing here
//! allocates, locks or panics.

use super::ptrace::Tracee;
use super::registers::Registers;

/// The kernel's own result for a call that it will make again, unless a signal handler runs first.
const ERESTARTNOHAND: i64 = 514;
const INTERRUPTED: u64 = -libc::EINTR as u64;

/// The calls that a stop makes fail with EINTR, as signal(7) lists them, and their relatives. Each
/// has had no effect by then, or may be repeated. `close` may not.
#[cfg(target_arch = "x86_64")]
const REPEATABLE_CALLS: &[i64] = &[
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_connect,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_epoll_wait,
    libc::SYS_io_getevents,
    libc::SYS_io_uring_enter,
    libc::SYS_read,
    libc::SYS_readv,
    libc::SYS_recvfrom,
    libc::SYS_recvmmsg,
    libc::SYS_recvmsg,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_sendfile,
    libc::SYS_sendmmsg,
    libc::SYS_sendmsg,
    libc::SYS_sendto,
    libc::SYS_write,
    libc::SYS_writev,
];
/// On aarch64 no call can be repeated. Its result has replaced its first argument, and the kernel
/// shows a tracer no copy of that (arch/arm64/kernel/signal.c).
#[cfg(not(target_arch = "x86_64"))]
const REPEATABLE_CALLS: &[i64] = &[];

/// If the stop has made a system call fail with EINTR, has the kernel repeat the call, as it does
/// for most calls by itself. A real signal that is on its way still interrupts it.
pub(super) fn undo_interruption(tracee: &Tracee, mut registers: Registers) -> nix::Result<()> {
    let call = registers.orig_rax() as i64;
    if registers.rax() != INTERRUPTED || !REPEATABLE_CALLS.contains(&call) {
        return Ok(());
    }
    registers.set_rax(-ERESTARTNOHAND as u64);
    tracee.set_registers(registers)
}
