//! Stopping one thread of another process for a moment.

use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use nix::errno::Errno;

/// A thread that is running stops within microseconds, so the first looks come without a pause.
const SPIN: Duration = Duration::from_micros(200);

/// The general registers, in the kernel's order for the architecture.
pub type Registers = [u64; 34];

/// Stops a thread, calls `look`, and lets it go on with any signal that it was about to take. Also tells
/// how long it stood at most.
///
/// The tracer is a thread of its own, because a tracee that does not stop within `limit` can be released only
/// by the end of its tracer. That end, by SIGKILL too, always leaves it as it was.
pub fn while_stopped<T: Send>(
    tid: u32,
    limit: Duration,
    look: impl FnOnce(&Registers) -> T + Send,
) -> nix::Result<(T, Duration)> {
    super::on_own_thread(|| Ok(trace(tid, limit, look))).unwrap_or(Err(Errno::EAGAIN))
}

fn trace<T>(tid: u32, limit: Duration, look: impl FnOnce(&Registers) -> T) -> nix::Result<(T, Duration)> {
    request(libc::PTRACE_SEIZE, tid, 0, 0)?;
    request(libc::PTRACE_INTERRUPT, tid, 0, 0)?;
    let (signal, last_seen_running) = await_stop(tid, limit)?;
    let mut registers: Registers = [0; 34];
    let mut buffer = libc::iovec { iov_base: registers.as_mut_ptr().cast(), iov_len: size_of::<Registers>() };
    let seen = request(libc::PTRACE_GETREGSET, tid, libc::NT_PRSTATUS as usize, &raw mut buffer as usize)
        .map(|()| look(&registers));
    request(libc::PTRACE_DETACH, tid, 0, signal as usize)?;
    Ok((seen?, last_seen_running.elapsed()))
}

/// Gives the signal that the thread has stopped to take, or 0, and when it was last seen running.
fn await_stop(tid: u32, limit: Duration) -> nix::Result<(i32, Instant)> {
    let start = Instant::now();
    let mut running = start;
    loop {
        let now = Instant::now();
        let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
        // Without WNOWAIT the kernel would forget the signal, and our death would lose it.
        let flags = libc::WSTOPPED | libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
        // SAFETY: the call fills in `info` or leaves it zeroed, and these fields are valid either way.
        let (pid, code, status) = unsafe {
            Errno::result(libc::waitid(libc::P_PID, tid, info.as_mut_ptr(), flags))?;
            let info = info.assume_init();
            (info.si_pid(), info.si_code, info.si_status())
        };
        match (pid, code) {
            (0, _) if start.elapsed() > limit => return Err(Errno::ETIMEDOUT),
            (0, _) if start.elapsed() > SPIN => std::thread::sleep(Duration::from_micros(20)),
            (0, _) => std::hint::spin_loop(),
            // Our own interrupt and a stop of the whole process come with an event above the signal.
            (_, libc::CLD_TRAPPED) => return Ok((if status >> 8 == 0 { status } else { 0 }, running)),
            _ => return Err(Errno::ESRCH),
        }
        running = now;
    }
}

fn request(request: libc::c_uint, tid: u32, address: usize, data: usize) -> nix::Result<()> {
    // SAFETY: of the requests made here only GETREGSET takes a pointer, to an iovec that outlives the call.
    Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, request, tid, address, data) }).map(drop)
}
