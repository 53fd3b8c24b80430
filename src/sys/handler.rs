//! Finding another process's handler for a signal, without letting it run.
//!
//! `/proc` tells only that there is a handler. So a traced thread is given the signal, stopped
//! again before the handler's first instruction, and sent straight on to where the handler would
//! have returned.

use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::Signal;

use super::helper;
use super::ptrace::Tracee;
use super::registers::Registers;

const STOP_TIMEOUT: Duration = Duration::from_millis(500);
const HOLD_LIMIT: Duration = Duration::from_secs(2);
/// Only a thread that has stopped for a signal can be given another. This one does nothing by
/// default.
pub const HARMLESS: Signal = Signal::SIGURG;

/// The address of the handler for `signal`, which the process must catch. The thread must block
/// neither that signal nor [`HARMLESS`], and a system call that it is in may end with EINTR.
///
/// Fails with `EAGAIN` if another signal came first, and otherwise as ptrace does.
pub fn find(pid: u32, tid: u32, signal: Signal) -> nix::Result<u64> {
    // SAFETY: `deliver_and_skip` makes only system calls, and does not recurse.
    unsafe { helper::run(HOLD_LIMIT, || deliver_and_skip(pid, tid, signal as i32)) }
}

fn deliver_and_skip(pid: u32, tid: u32, signal: i32) -> nix::Result<u64> {
    let tracee = Tracee::seize(tid)?;
    // SAFETY: the call takes no pointers.
    Errno::result(unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, HARMLESS as i32) })?;
    let first = tracee.await_stop(STOP_TIMEOUT)?.signal;
    if first != HARMLESS as i32 {
        tracee.detach(first)?;
        return Err(Errno::EAGAIN);
    }
    // The kernel builds the handler's frame, and then heeds the interrupt before it returns to the
    // thread.
    tracee.interrupt()?;
    tracee.resume(signal)?;
    // A tracer that gave up here would let the handler run.
    let second = tracee.await_stop(HOLD_LIMIT)?.signal;
    let registers = tracee.registers()?;
    let handler = if cfg!(target_arch = "aarch64") {
        skip_on_aarch64(&tracee, registers, signal)?
    } else {
        skip_on_x86_64(&tracee, registers, signal)?
    };
    tracee.detach(second)?;
    handler.ok_or(Errno::EAGAIN)
}

/// Makes a thread that is about to run a handler return from it, and gives the handler's address.
fn skip_on_x86_64(
    tracee: &Tracee,
    mut registers: Registers,
    signal: i32,
) -> nix::Result<Option<u64>> {
    if registers.rdi() != signal as u64 {
        return Ok(None);
    }
    let handler = registers.rip();
    registers.set_rip(tracee.word_at(registers.rsp())?);
    registers.set_rsp(registers.rsp().wrapping_add(8));
    tracee.set_registers(registers)?;
    Ok(Some(handler))
}

fn skip_on_aarch64(
    tracee: &Tracee,
    mut registers: Registers,
    signal: i32,
) -> nix::Result<Option<u64>> {
    if registers.x(0) != signal as u64 {
        return Ok(None);
    }
    let handler = registers.pc();
    registers.set_pc(registers.x(30));
    tracee.set_registers(registers)?;
    Ok(Some(handler))
}
