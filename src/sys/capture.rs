//! Stopping one thread of another process for as long as it takes to copy its stack.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use nix::errno::Errno;

use super::helper;
use super::ptrace::Tracee;
use super::registers::Registers;
use super::restart::undo_interruption;

/// A thread that waits for a core stops only once it gets one.
const STOP_TIMEOUT: Duration = Duration::from_millis(500);
/// How long the thread stands at most if we are stopped or frozen meanwhile.
const HOLD_LIMIT: Duration = Duration::from_secs(1);

/// What to copy of a thread. This is data and no closure, because the copying is done by a
/// [`helper`].
pub struct Capture<'a> {
    pub tid: u32,
    /// The process's `/proc/<pid>/mem`.
    pub memory: &'a File,
    /// The thread is not stopped if the int at this address is `busy_state`.
    pub state_address: u64,
    pub busy_state: u32,
    pub copy: ThreadCopy<'a>,
}

/// The buffers for a thread's record and its stack.
pub struct ThreadCopy<'a> {
    /// `record` is filled from this address.
    pub record_address: u64,
    pub record: &'a mut [u8],
    /// `stack` is filled from the stack pointer on, as far as this range goes.
    pub stack_range: Range<u64>,
    pub stack: &'a mut [u8],
}

#[derive(Clone, Copy)]
pub struct CapturedThread {
    pub registers: Registers,
    /// How much of the stack was copied: nothing, if the stack pointer is outside its range.
    pub stack_length: usize,
    /// How long the thread stood at most.
    pub stood: Duration,
}

impl Capture<'_> {
    /// Fails with `EBUSY` if the thread is in its busy state, `EFAULT` if its memory cannot be
    /// read, `ETIMEDOUT` if it does not stop, `ECANCELED` if the helper was killed, and otherwise
    /// as ptrace does.
    pub fn run(&mut self) -> nix::Result<CapturedThread> {
        // SAFETY: `stop_and_copy` makes only system calls, does not recurse, and writes only to
        // buffers of bytes.
        unsafe { helper::run(HOLD_LIMIT, || self.stop_and_copy()) }
    }

    fn stop_and_copy(&mut self) -> nix::Result<CapturedThread> {
        let memory = self.memory;
        let may_stop = || {
            let mut state = [0; 4];
            read(memory, self.state_address, &mut state)?;
            Ok(u32::from_ne_bytes(state) != self.busy_state)
        };
        let copy = |registers: Registers| {
            let read = |address, buffer: &mut [u8]| read(memory, address, buffer);
            let length = self.copy.fill(registers.native_stack_pointer(), read)?;
            Ok((registers, length))
        };
        let ((registers, stack_length), stood) =
            with_thread_stopped(self.tid, STOP_TIMEOUT, may_stop, copy)?;
        Ok(CapturedThread {
            registers,
            stack_length,
            stood,
        })
    }
}

/// Runs `work` while a thread stands, and tells how long it stood at most. Fails with `EBUSY` unless
/// the thread `may_stop`.
///
/// This is for a [`helper`], which must end after a failure to release the thread.
pub(super) fn with_thread_stopped<T>(
    tid: u32,
    timeout: Duration,
    may_stop: impl FnOnce() -> nix::Result<bool>,
    work: impl FnOnce(Registers) -> nix::Result<T>,
) -> nix::Result<(T, Duration)> {
    let tracee = Tracee::seize(tid)?;
    // The look at the state comes last, to leave the thread the least time to change it.
    if !may_stop()? {
        return Err(Errno::EBUSY);
    }
    tracee.interrupt()?;
    let stop = tracee.await_stop(timeout)?;
    let registers = tracee.registers()?;
    undo_interruption(&tracee, registers)?;
    let outcome = work(registers);
    tracee.detach(stop.signal)?;
    Ok((outcome?, stop.last_seen_running.elapsed()))
}

impl ThreadCopy<'_> {
    /// Fills the buffers, and gives the length of the copy of the stack.
    pub fn fill<E>(
        &mut self,
        stack_pointer: u64,
        read: impl Fn(u64, &mut [u8]) -> Result<(), E>,
    ) -> Result<usize, E> {
        read(self.record_address, self.record)?;
        if !self.stack_range.contains(&stack_pointer) {
            return Ok(0);
        }
        let used = (self.stack_range.end - stack_pointer) as usize;
        let length = used.min(self.stack.len());
        read(stack_pointer, &mut self.stack[..length])?;
        Ok(length)
    }
}

pub(super) fn read(memory: &File, address: u64, buffer: &mut [u8]) -> nix::Result<()> {
    memory
        .read_exact_at(buffer, address)
        .map_err(|_| Errno::EFAULT)
}
