//! Repeating a system call that our stop of a thread has made fail with EINTR. Nothing here
//! allocates, locks or panics.

use super::ptrace::{Tracee, task_entry};
use super::registers::Registers;

/// The kernel's own result for a call that it will make again, unless a signal handler runs first.
const ERESTARTNOHAND: i64 = 514;
const INTERRUPTED: u64 = -libc::EINTR as u64;

/// The calls that a stop makes fail with EINTR, as signal(7) lists them, and their relatives. Each
/// has had no effect by then, or may be repeated. `close` may not.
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
    #[cfg(target_arch = "x86_64")]
    libc::SYS_sendfile,
    libc::SYS_sendmmsg,
    libc::SYS_sendmsg,
    libc::SYS_sendto,
    libc::SYS_write,
    libc::SYS_writev,
];

/// Whether a stop would begin the timeout of a system call anew. `call` is a thread's `syscall`
/// entry in `/proc`.
pub fn would_lose_timeout(call: &str) -> bool {
    let mut words = call.split(' ');
    let Some(Ok(number)) = words.next().map(str::parse) else {
        return false;
    };
    let waits_for_ever = is_epoll(number) && words.nth(3).is_some_and(|t| t.ends_with("ffffffff"));
    REPEATABLE_CALLS.contains(&number) && !waits_for_ever
}

fn is_epoll(call: i64) -> bool {
    #[cfg(target_arch = "x86_64")]
    if call == libc::SYS_epoll_wait {
        return true;
    }
    call == libc::SYS_epoll_pwait
}

/// If the stop has made a system call fail with EINTR, has the kernel repeat the call, as it does
/// for most calls by itself.
pub(super) fn undo_interruption(tracee: &Tracee, registers: Registers) -> nix::Result<()> {
    if cfg!(target_arch = "aarch64") {
        undo_on_aarch64(tracee, registers)
    } else {
        undo_on_x86_64(tracee, registers)
    }
}

/// A real signal that is on its way still interrupts the call.
fn undo_on_x86_64(tracee: &Tracee, mut registers: Registers) -> nix::Result<()> {
    let call = registers.orig_rax() as i64;
    if registers.rax() != INTERRUPTED || !REPEATABLE_CALLS.contains(&call) {
        return Ok(());
    }
    registers.set_rax(-ERESTARTNOHAND as u64);
    tracee.set_registers(registers)
}

/// The kernel has decided against a restart before the stop (arch/arm64/kernel/signal.c), so the
/// thread is set back to its `svc`. A real signal that comes during the stop counts as one that
/// came just before the call.
fn undo_on_aarch64(tracee: &Tracee, mut registers: Registers) -> nix::Result<()> {
    const SVC: u32 = 0xd400_0001;
    let call = registers.x(8);
    if registers.x(0) != INTERRUPTED || !REPEATABLE_CALLS.contains(&(call as i64)) {
        return Ok(());
    }
    let svc_address = registers.pc().wrapping_sub(4);
    let is_after_svc = tracee.word_at(svc_address)? as u32 == SVC;
    if !is_after_svc || tracee.stop_signal()? != Some(0) || has_handled_signal(tracee, &registers) {
        return Ok(());
    }
    if let Some(argument) = first_argument(tracee, call)? {
        registers.set_x(0, argument);
        registers.set_pc(svc_address);
        tracee.set_registers(registers)?;
    }
    Ok(())
}

/// The result of a call has replaced its first argument. Only `/proc` shows the kernel's copy of
/// that, and only while the thread counts as being in a call.
fn first_argument(tracee: &Tracee, call: u64) -> nix::Result<Option<u64>> {
    const NT_ARM_SYSTEM_CALL: i32 = 0x404;
    const NO_CALL: u64 = u64::MAX;
    let mut buffer = [0; 64];
    tracee.write_set(NT_ARM_SYSTEM_CALL, &mut [call])?;
    let text = task_entry(tracee.tid, "syscall", &mut buffer);
    tracee.write_set(NT_ARM_SYSTEM_CALL, &mut [NO_CALL])?;
    let argument = text.and_then(|text| str::from_utf8(text).ok()?.split(' ').nth(1));
    Ok(argument.and_then(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()))
}

/// Whether a signal's frame for this very place lies beneath the stack pointer. The thread may
/// then be returning from a handler, with a true EINTR and without the copy of its argument.
fn has_handled_signal(tracee: &Tracee, registers: &Registers) -> bool {
    // A frame takes at least 4,688 bytes, and has the old sp and pc side by side near its start.
    const NEAREST: u64 = 4096;
    const FARTHEST: u64 = 6144;
    for depth in (NEAREST..FARTHEST).step_by(16) {
        let address = registers.sp().wrapping_sub(depth);
        if tracee.word_at(address) == Ok(registers.sp())
            && tracee.word_at(address.wrapping_add(8)) == Ok(registers.pc())
        {
            return true;
        }
    }
    false
}
