//! Repeating a system call that our stop of a thread has made fail with EINTR. Nothing here allocates, locks or
//! panics.

use std::io::Write;

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

use super::ptrace::Tracee;
use super::registers::Registers;

/// The kernel's own result for a call that it will make again, unless a signal handler runs first.
const ERESTARTNOHAND: i64 = 514;
const INTERRUPTED: u64 = -libc::EINTR as u64;
/// The aarch64 instruction `svc #0`.
const SVC: u32 = 0xd400_0001;
const NO_CALL: i32 = -1;

/// The calls that a stop makes fail with EINTR, as signal(7) lists them, and their relatives. Each has had no
/// effect by then, or may be repeated. `close` may not.
const REPEATABLE_CALLS: &[i64] = &[
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_connect,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    #[cfg(target_arch = "x86_64")]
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
    SYS_SENDFILE,
    libc::SYS_sendmmsg,
    libc::SYS_sendmsg,
    libc::SYS_sendto,
    libc::SYS_write,
    libc::SYS_writev,
];
/// The libc crate lacks this number for aarch64.
const SYS_SENDFILE: i64 = if cfg!(target_arch = "aarch64") {
    71
} else {
    40
};

/// If the stop has made a system call fail with EINTR, has the kernel repeat the call, as it does for most calls by
/// itself. A real signal that is on its way, such as `signal` unless that is 0, still interrupts it.
pub(super) fn undo_interruption(
    tracee: &Tracee,
    registers: Registers,
    signal: i32,
) -> nix::Result<()> {
    if !cfg!(target_arch = "aarch64") {
        return restart_on_x86_64(tracee, registers);
    }
    if signal != 0 {
        return Ok(());
    }
    restart_on_aarch64(tracee, registers)
}

fn restart_on_x86_64(tracee: &Tracee, mut registers: Registers) -> nix::Result<()> {
    let call = registers.orig_rax() as i64;
    if registers.rax() != INTERRUPTED || !REPEATABLE_CALLS.contains(&call) {
        return Ok(());
    }
    registers.set_rax(-ERESTARTNOHAND as u64);
    tracee.set_registers(registers)
}

/// This kernel decides about a restart before it stops the thread, and then forgets that there was a call
/// (arch/arm64/kernel/signal.c). So the thread is put back on its `svc`.
fn restart_on_aarch64(tracee: &Tracee, mut registers: Registers) -> nix::Result<()> {
    let call = registers.x(8) as i64;
    if registers.x(0) != INTERRUPTED || !REPEATABLE_CALLS.contains(&call) {
        return Ok(());
    }
    let svc = registers.pc().wrapping_sub(4);
    if tracee.word_at(svc)? as u32 != SVC {
        return Ok(());
    }
    // The result has replaced the first argument. Only /proc shows the kernel's copy, and only during a call.
    tracee.set_system_call(call as i32)?;
    let argument = first_argument(tracee.tid());
    tracee.set_system_call(NO_CALL)?;
    registers.set_x(0, argument?);
    registers.set_pc(svc);
    tracee.set_registers(registers)
}

fn first_argument(tid: u32) -> nix::Result<u64> {
    let mut path = [0; 32];
    write!(&mut path[..], "/proc/{tid}/syscall").or(Err(Errno::EINVAL))?;
    let path = std::ffi::CStr::from_bytes_until_nul(&path).or(Err(Errno::EINVAL))?;
    let file = open(path, OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty())?;
    // The line reads "22 0x5 0xffff8c0012a0 …".
    let mut line = [0; 64];
    nix::unistd::read(&file, &mut line)?;
    let line = str::from_utf8(&line).or(Err(Errno::EINVAL))?;
    let word = line.split(' ').nth(1).ok_or(Errno::EINVAL)?;
    u64::from_str_radix(word.trim_start_matches("0x"), 16).or(Err(Errno::EINVAL))
}
