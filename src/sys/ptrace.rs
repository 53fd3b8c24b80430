//! The ptrace requests on one thread of another process. Nothing here allocates, locks or panics,
//! so all of it may run in a [helper](super::helper).

use std::ffi::CStr;
use std::io::Write;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use rustix::fs::{Mode, OFlags};

use super::registers::Registers;

/// A thread that is running stops within microseconds, so the first looks come without a pause.
const SPIN: Duration = Duration::from_micros(200);
const PAUSE: Duration = Duration::from_micros(20);

/// A thread that we trace. The end of its tracer releases it, with any signal that it was about to
/// take, and is the only way to release one that has not stopped.
#[derive(Clone, Copy)]
pub(super) struct Tracee {
    pub tid: u32,
}

pub(super) struct Stop {
    /// The signal that the thread has stopped to take, or 0.
    pub signal: i32,
    pub last_seen_running: Instant,
}

impl Tracee {
    /// Starts to trace a thread, which runs on and notices nothing.
    pub fn seize(tid: u32) -> nix::Result<Self> {
        let tracee = Self { tid };
        tracee.command(libc::PTRACE_SEIZE, 0)?;
        Ok(tracee)
    }

    pub fn interrupt(&self) -> nix::Result<()> {
        self.command(libc::PTRACE_INTERRUPT, 0)
    }

    /// Lets a thread that has stopped for a signal go on, and take `signal` in its place.
    pub fn resume(&self, signal: i32) -> nix::Result<()> {
        self.command(libc::PTRACE_CONT, signal)
    }

    pub fn word_at(&self, address: u64) -> nix::Result<u64> {
        let mut word = 0u64;
        // SAFETY: the request writes one word.
        unsafe {
            self.request(
                libc::PTRACE_PEEKDATA,
                address as usize,
                &raw mut word as usize,
            )
        }?;
        Ok(word)
    }

    /// Releases a stopped thread, which then takes `signal` unless that is 0.
    pub fn detach(self, signal: i32) -> nix::Result<()> {
        self.command(libc::PTRACE_DETACH, signal)
    }

    /// Polls with ptrace itself. `waitpid` makes the kernel forget the thread's signal, which our
    /// death would then lose, and `waitid` sees no threads before Linux 4.7.
    pub fn await_stop(&self, limit: Duration) -> nix::Result<Stop> {
        let start = Instant::now();
        let mut last_seen_running = start;
        loop {
            let now = Instant::now();
            if let Some(signal) = self.stop_signal()? {
                return Ok(Stop {
                    signal,
                    last_seen_running,
                });
            }
            last_seen_running = now;
            let waited = now.saturating_duration_since(start);
            if waited > limit {
                return Err(Errno::ETIMEDOUT);
            }
            if waited > SPIN {
                if self.has_exited() {
                    return Err(Errno::ESRCH);
                }
                std::thread::sleep(PAUSE);
            }
        }
    }

    /// The signal that the thread has stopped to take or 0, and `None` if it has not stopped.
    pub fn stop_signal(&self) -> nix::Result<Option<i32>> {
        let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
        // SAFETY: the request writes one `siginfo_t`.
        match unsafe { self.request(libc::PTRACE_GETSIGINFO, 0, info.as_mut_ptr() as usize) } {
            Err(Errno::ESRCH) => return Ok(None),
            outcome => outcome?,
        }
        // SAFETY: any bytes are a valid `siginfo_t`.
        let info = unsafe { info.assume_init() };
        // Our own interrupt and a stop of the whole process come as an event.
        let is_event = info.si_code >> 8 == libc::PTRACE_EVENT_STOP;
        Ok(Some(if is_event { 0 } else { info.si_signo }))
    }

    /// Always false before Linux 4.7, where a wait for such a thread runs to its limit.
    pub fn has_exited(&self) -> bool {
        let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
        let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
        // SAFETY: the call fills in `info` or leaves it zeroed, and it is valid either way.
        let info = unsafe {
            libc::waitid(libc::P_PID, self.tid, info.as_mut_ptr(), flags);
            info.assume_init()
        };
        matches!(
            info.si_code,
            libc::CLD_EXITED | libc::CLD_KILLED | libc::CLD_DUMPED
        )
    }

    pub fn registers(&self) -> nix::Result<Registers> {
        let mut registers = Registers::default();
        self.read_set(libc::NT_PRSTATUS, registers.words_mut())?;
        Ok(registers)
    }

    pub fn set_registers(&self, mut registers: Registers) -> nix::Result<()> {
        self.transfer_set(
            libc::PTRACE_SETREGSET,
            libc::NT_PRSTATUS,
            registers.words_mut(),
        )
    }

    /// Reads the start of a register set, which is named as the notes of a core file are.
    pub fn read_set(&self, set: i32, words: &mut [u64]) -> nix::Result<()> {
        self.transfer_set(libc::PTRACE_GETREGSET, set, words)
    }

    fn transfer_set(
        &self,
        request: impl Into<i64>,
        set: i32,
        words: &mut [u64],
    ) -> nix::Result<()> {
        let mut buffer = libc::iovec {
            iov_base: words.as_mut_ptr().cast(),
            iov_len: size_of_val(words),
        };
        // SAFETY: both requests for registers take an iovec, and keep within the buffer that it
        // describes.
        unsafe { self.request(request, set as usize, &raw mut buffer as usize) }
    }

    /// Makes a request whose data is 0 or a signal's number.
    fn command(&self, request: impl Into<i64>, signal: i32) -> nix::Result<()> {
        // SAFETY: so small a number is no address of ours, whatever the request makes of it.
        unsafe { self.request(request, 0, usize::from(signal as u8)) }
    }

    /// # Safety
    ///
    /// Where the request takes `data` for a pointer, it must point to what the request expects.
    unsafe fn request(
        &self,
        request: impl Into<i64>,
        address: usize,
        data: usize,
    ) -> nix::Result<()> {
        // SAFETY: the caller vouches for `data`.
        Errno::result(unsafe {
            libc::syscall(libc::SYS_ptrace, request.into(), self.tid, address, data)
        })
        .map(drop)
    }
}

/// The letter for a thread's state, or `None` if it has gone.
pub(super) fn task_state(tid: u32) -> Option<u8> {
    let mut buffer = [0; 64];
    let stat = task_entry(tid, "stat", &mut buffer)?;
    let end_of_name = stat.iter().rposition(|&byte| byte == b')')?;
    stat.get(end_of_name + 2).copied()
}

/// The start of one of a thread's entries in `/proc`.
pub(super) fn task_entry<'a>(tid: u32, name: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let mut path = [0; 64];
    write!(&mut path[..], "/proc/{tid}/task/{tid}/{name}").ok()?;
    let path = CStr::from_bytes_until_nul(&path).ok()?;
    let file = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let length = rustix::io::read(file, &mut *buffer).ok()?;
    buffer.get(..length)
}
