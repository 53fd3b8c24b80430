//! Repeating a system call that our stop of a thread has made fail with EINTR. Nothing here
//! allocates, locks or panics.

use std::time::{Duration, Instant};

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
    let Some([number, _, _, _, timeout, ..]) = repeatable_call(call) else {
        return false;
    };
    let waits_for_ever = is_epoll(number as i64) && (timeout as i32) < 0;
    !waits_for_ever
}

fn is_epoll(call: i64) -> bool {
    #[cfg(target_arch = "x86_64")]
    if call == libc::SYS_epoll_wait {
        return true;
    }
    call == libc::SYS_epoll_pwait
}

/// If the stop has made a system call fail with EINTR, has the kernel repeat the call, as it does
/// for most calls by itself. A real signal that is on its way still interrupts it. On aarch64 this
/// does nothing, and a [`Sleep`] is needed.
pub(super) fn undo_interruption(tracee: &Tracee, mut registers: Registers) -> nix::Result<()> {
    let call = registers.orig_rax() as i64;
    let is_interrupted = registers.rax() == INTERRUPTED && REPEATABLE_CALLS.contains(&call);
    if !cfg!(target_arch = "x86_64") || !is_interrupted {
        return Ok(());
    }
    registers.set_rax(-ERESTARTNOHAND as u64);
    tracee.set_registers(registers)
}

/// The call in which a thread slept just before its stop. On aarch64 a call's result replaces its
/// first argument, and the kernel shows a tracer no copy of that (arch/arm64/kernel/signal.c).
#[derive(Clone, Copy)]
pub(super) struct Sleep {
    /// The call's number, its six arguments, sp and pc.
    call: [u64; 9],
    /// How often the thread had gone to sleep.
    sleeps: u64,
}

impl Sleep {
    /// Interrupts a thread, and gives the call that it slept in if that must be repeated from here.
    pub fn interrupt(tracee: &Tracee) -> nix::Result<Option<Self>> {
        /// A thread needs longer than this to wake, leave its call and make another.
        const MOMENT: Duration = Duration::from_micros(50);
        if !cfg!(target_arch = "aarch64") || repeatable_call_of(tracee).is_none() {
            return tracee.interrupt().map(|()| None);
        }
        let sleeps = sleeps_of(tracee);
        let start = Instant::now();
        let call = repeatable_call_of(tracee);
        tracee.interrupt()?;
        let (Some(call), Some(sleeps)) = (call, sleeps) else {
            return Ok(None);
        };
        let is_recent = is_epoll(call[0] as i64) || start.elapsed() < MOMENT;
        Ok(is_recent.then_some(Self { call, sleeps }))
    }

    /// Sets the thread back to its `svc` if it has stopped with EINTR from this very call. A real
    /// signal that comes during the stop counts as one that came just before the call.
    pub fn resume(&self, tracee: &Tracee, mut registers: Registers) -> nix::Result<()> {
        let [number, first, others @ .., sp, pc] = self.call;
        let is_alike = (registers.x(8), registers.sp(), registers.pc()) == (number, sp, pc)
            && (1..).zip(others).all(|(x, value)| registers.x(x) == value);
        if registers.x(0) != INTERRUPTED || !is_alike {
            return Ok(());
        }
        // An array of events belongs to one epoll descriptor, but a buffer may serve many sockets.
        // The stop itself is one more sleep.
        if !is_epoll(number as i64) && sleeps_of(tracee) != Some(self.sleeps + 1) {
            return Ok(());
        }
        registers.set_x(0, first);
        registers.set_pc(pc.wrapping_sub(4));
        tracee.set_registers(registers)
    }
}

fn repeatable_call_of(tracee: &Tracee) -> Option<[u64; 9]> {
    let mut buffer = [0; 256];
    let text = task_entry(tracee.tid, "syscall", &mut buffer)?;
    repeatable_call(str::from_utf8(text).ok()?)
}

/// Reads a thread's `syscall` entry in `/proc`.
fn repeatable_call(text: &str) -> Option<[u64; 9]> {
    let mut words = text.split_ascii_whitespace();
    let mut call = [0; 9];
    call[0] = words.next()?.parse().ok()?;
    for value in &mut call[1..] {
        *value = u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok()?;
    }
    REPEATABLE_CALLS.contains(&(call[0] as i64)).then_some(call)
}

fn sleeps_of(tracee: &Tracee) -> Option<u64> {
    let mut buffer = [0; 16 << 10];
    let status = task_entry(tracee.tid, "status", &mut buffer)?;
    let mut lines = status.split(|&byte| byte == b'\n');
    let count = lines.find_map(|line| line.strip_prefix(b"voluntary_ctxt_switches:"))?;
    str::from_utf8(count.trim_ascii()).ok()?.parse().ok()
}
