//! Stopping every thread, also those that are born meanwhile. This runs in a helper, so nothing
//! here allocates, locks or panics.

use std::mem::MaybeUninit;
use std::time::Duration;

use nix::errno::Errno;
use rustix::fs::{RawDir, SeekFrom, seek};

use super::Request;
use super::vectors::{self, Vectors};
use crate::sys::ptrace::{Tracee, task_state};
use crate::sys::registers::Registers;
use crate::sys::restart::{Sleep, undo_interruption};
use crate::sys::wait::Deadline;

const POLL: Duration = Duration::from_micros(20);
/// After this long, a thread that has not stopped is asked whether it is stuck in the kernel.
const USUAL_STOP: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Default)]
pub struct HeldThread {
    pub tid: u32,
    state: State,
    sleep: Option<Sleep>,
    registers: Registers,
    vectors: Vectors,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    /// It has been told to stop.
    #[default]
    Stopping,
    /// It sleeps in the kernel where no signal wakes it, and will stop before it leaves.
    Stuck,
    /// It has stopped to take this signal, or 0.
    Stopped(i32),
    Gone,
}

impl HeldThread {
    /// Its registers, and the low word of each vector register, if it has come to a stop.
    pub fn registers(&self) -> Option<(Registers, &[u64])> {
        matches!(self.state, State::Stopped(_)).then_some((self.registers, &self.vectors))
    }

    fn tracee(&self) -> Tracee {
        Tracee { tid: self.tid }
    }

    fn look(&mut self, may_be_stuck: bool) {
        if !matches!(self.state, State::Stopping | State::Stuck) {
            return;
        }
        let tracee = self.tracee();
        if let Ok(Some(signal)) = tracee.stop_signal()
            && let Ok(registers) = tracee.registers()
        {
            let _ = match self.sleep {
                Some(sleep) => sleep.resume(&tracee, registers),
                None => undo_interruption(&tracee, registers),
            };
            self.registers = registers;
            self.vectors = vectors::read(&tracee);
            self.state = State::Stopped(signal);
        } else if tracee.has_exited() {
            self.state = State::Gone;
        } else if may_be_stuck {
            self.state = match task_state(self.tid) {
                None | Some(b'Z' | b'X') => State::Gone,
                Some(b'D') => State::Stuck,
                Some(_) => State::Stopping,
            };
        }
    }
}

pub struct Threads<'a> {
    slots: &'a mut [HeldThread],
    count: usize,
    /// So many of the first slots are sorted by tid.
    sorted: usize,
}

impl<'a> Threads<'a> {
    pub fn new(slots: &'a mut [HeldThread]) -> Self {
        Self {
            slots,
            count: 0,
            sorted: 0,
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Tells how many threads the process has once no new one appears.
    pub fn stop_all(&mut self, request: &Request, deadline: Deadline) -> nix::Result<usize> {
        if let Some(tid) = request.gatekeeper {
            self.interrupt(tid)?;
            self.sorted = self.count;
        }
        loop {
            let known = self.count;
            let listed = self.interrupt_new(request, deadline)?;
            self.await_stops(deadline)?;
            if self.count == known {
                return Ok(listed);
            }
            self.all().sort_unstable_by_key(|thread| thread.tid);
            self.sorted = self.count;
        }
    }

    /// Takes the registers of the threads that have stopped since the last look.
    pub fn look(&mut self) {
        for thread in self.all() {
            thread.look(false);
        }
    }

    /// Releases each thread as soon as it has stopped, and its system call has been repaired.
    pub fn let_go(&mut self) {
        let start = Deadline::after(None);
        loop {
            let mut is_done = true;
            for thread in self.all() {
                thread.look(start.waited() > USUAL_STOP);
                if let State::Stopped(signal) = thread.state {
                    let _ = thread.tracee().detach(signal);
                    thread.state = State::Gone;
                }
                is_done &= thread.state != State::Stopping;
            }
            if is_done {
                return;
            }
            std::thread::sleep(POLL);
        }
    }

    fn all(&mut self) -> &mut [HeldThread] {
        self.slots.get_mut(..self.count).unwrap_or_default()
    }

    fn is_known(&self, tid: u32) -> bool {
        let sorted = self.slots.get(..self.sorted).unwrap_or_default();
        sorted.binary_search_by_key(&tid, |held| held.tid).is_ok()
    }

    fn interrupt_new(&mut self, request: &Request, deadline: Deadline) -> nix::Result<usize> {
        let mut buffer = [MaybeUninit::uninit(); 8192];
        seek(request.tasks, SeekFrom::Start(0)).map_err(|_| Errno::ESRCH)?;
        let mut entries = RawDir::new(request.tasks, &mut buffer);
        let mut listed = 0;
        while let Some(entry) = entries.next() {
            let entry = entry.map_err(|_| Errno::ESRCH)?;
            let Ok(Ok(tid)) = entry.file_name().to_str().map(str::parse) else {
                continue;
            };
            listed += 1;
            if deadline.passed() {
                return Err(Errno::ETIMEDOUT);
            }
            if !self.is_known(tid) && request.spared.binary_search(&tid).is_err() {
                self.interrupt(tid)?;
            }
        }
        Ok(listed)
    }

    fn interrupt(&mut self, tid: u32) -> nix::Result<()> {
        let slot = self.slots.get_mut(self.count).ok_or(Errno::ENOSPC)?;
        slot.tid = tid;
        slot.state = match Tracee::seize(tid).and_then(|tracee| Sleep::interrupt(&tracee)) {
            Ok(sleep) => {
                slot.sleep = sleep;
                State::Stopping
            }
            Err(Errno::ESRCH) => State::Gone,
            // A thread that has ended is refused in the same way as one that a debugger has.
            Err(_) if matches!(task_state(tid), None | Some(b'Z' | b'X')) => State::Gone,
            Err(cause) => return Err(cause),
        };
        self.count += 1;
        Ok(())
    }

    fn await_stops(&mut self, deadline: Deadline) -> nix::Result<()> {
        loop {
            let may_be_stuck = deadline.waited() > USUAL_STOP;
            let mut have_stopped = true;
            for thread in self.all() {
                thread.look(may_be_stuck);
                have_stopped &= thread.state != State::Stopping;
                if deadline.passed() {
                    return Err(Errno::ETIMEDOUT);
                }
            }
            if have_stopped {
                return Ok(());
            }
            std::thread::sleep(POLL);
        }
    }
}
