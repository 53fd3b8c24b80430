//! Holding all threads of another process still, for a time that has a hard bound.
//!
//! A [`helper`] does nothing but hold them, while our own threads read the memory. So nothing that
//! those wait for can lengthen the hold beyond its limit.

mod threads;
mod vectors;

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::unistd::getppid;

pub use threads::HeldThread;

use super::helper;
use super::ptrace::Tracee;
use super::timer::KillTimer;
use super::wait::Deadline;
use threads::Threads;

/// How long one [`Hold::run`] waits for the gate to open.
const GATE_PATIENCE: Duration = Duration::from_millis(200);
const GATE_POLL: Duration = Duration::from_micros(20);
/// The helper lets go this long before the limit at most, which covers a CPU quota's period.
const LARGEST_MARGIN: Duration = Duration::from_millis(250);
/// The kernel kills the helper no sooner than this. A helper that dies while it stops a thread
/// cannot keep EINTR from it.
const SHORTEST_LIFE: Duration = Duration::from_millis(100);
const NOT_BEGUN: u64 = u64::MAX;

/// What to hold. This is data and no closure, because a [`helper`] uses it.
pub struct Request<'a> {
    /// The process's `/proc/<pid>/task`.
    pub tasks: &'a File,
    /// The process's `/proc/<pid>/mem`.
    pub memory: &'a File,
    /// The hold begins once the byte at this address is 0.
    pub gate: u64,
    /// The thread that would set that byte again, which is stopped first.
    pub gatekeeper: Option<u32>,
    /// The threads to leave alone, sorted.
    pub spared: &'a [u32],
    pub limit: Duration,
}

/// One hold. A thread [runs](Self::run) it, and another works while it lasts.
pub struct Hold {
    /// Becomes readable once the threads stand, or the hold has failed.
    settled: EventFd,
    released: EventFd,
    is_holding: AtomicBool,
    listed: AtomicUsize,
    origin: Instant,
    /// The nanoseconds from `origin` to the first stop.
    began: AtomicU64,
}

pub struct Outcome {
    /// The threads, if they all stood until [`Hold::release`].
    ///
    /// The error is `EAGAIN` if the gate stayed shut, `ETIMEDOUT` if the limit came first, `ENOSPC`
    /// if there were too many threads, `ECANCELED` if the helper was killed, and otherwise that of
    /// ptrace.
    pub threads: nix::Result<Vec<HeldThread>>,
    /// The time from the first stop until all threads were free.
    pub pause: Duration,
}

impl Hold {
    pub fn new() -> nix::Result<Self> {
        Ok(Self {
            settled: EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?,
            released: EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?,
            is_holding: AtomicBool::new(false),
            listed: AtomicUsize::new(0),
            origin: Instant::now(),
            began: AtomicU64::new(NOT_BEGUN),
        })
    }

    /// Holds up to `most_threads` until the release or the limit. The caller ends with
    /// [`Hold::abandon`].
    pub fn run(&self, request: &Request, most_threads: usize) -> Outcome {
        let mut slots = vec![HeldThread::default(); most_threads];
        let life = GATE_PATIENCE + SHORTEST_LIFE + request.limit;
        // SAFETY: `hold` makes only system calls, does not recurse, and writes only to atomics and
        // to `slots`, which hold plain numbers and are used only if it has finished.
        let count = unsafe { helper::run(life, || self.hold(request, &mut slots)) };
        let began = Duration::from_nanos(self.began.load(SeqCst));
        // We may have been stopped for longer than the helper lived.
        let pause = self.origin.elapsed().saturating_sub(began);
        Outcome {
            threads: count.map(|count| {
                slots.truncate(count);
                slots
            }),
            pause: pause.min(request.limit),
        }
    }

    /// Tells the worker that no thread is held, or will be.
    pub fn abandon(&self) {
        self.is_holding.store(false, SeqCst);
        let _ = self.settled.write(1);
    }

    /// Waits until the threads stand, and tells how many the process then had, with the spared
    /// ones. Gives `None` if they do not stand.
    pub fn await_stop(&self) -> Option<usize> {
        while self.settled.read() == Err(Errno::EINTR) {}
        self.is_holding().then(|| self.listed.load(SeqCst))
    }

    /// This is only a hint that work has become useless. The [`Outcome`] tells for sure.
    pub fn is_holding(&self) -> bool {
        self.is_holding.load(SeqCst)
    }

    pub fn release(&self) {
        let _ = self.released.write(1);
    }

    /// Runs in the helper, whose end releases all threads at once.
    fn hold(&self, request: &Request, slots: &mut [HeldThread]) -> nix::Result<usize> {
        let parent = getppid();
        await_gate(request)?;
        // Our death must not end the helper between a thread's stop and the repair of its call.
        prctl::set_pdeathsig(None)?;
        let margin = (request.limit / 4).min(LARGEST_MARGIN);
        let deadline = Deadline::after(request.limit - margin);
        KillTimer::start((request.limit - margin / 2).max(SHORTEST_LIFE))?;
        let began = self.origin.elapsed().as_nanos() as u64;
        self.began.store(began, SeqCst);

        let mut threads = Threads::new(slots);
        match threads.stop_all(request, deadline) {
            Ok(listed) => self.listed.store(listed, SeqCst),
            Err(cause) => {
                threads.let_go();
                return Err(cause);
            }
        }
        prctl::set_pdeathsig(Signal::SIGKILL)?;
        if getppid() != parent {
            return Err(Errno::ECANCELED);
        }
        self.is_holding.store(true, SeqCst);
        self.settled.write(1)?;
        let is_released = self.await_release(deadline);
        threads.look();
        if !is_released? {
            return Err(Errno::ETIMEDOUT);
        }
        Ok(threads.count())
    }

    fn await_release(&self, deadline: Deadline) -> nix::Result<bool> {
        let mut watched = [PollFd::new(self.released.as_fd(), PollFlags::POLLIN)];
        loop {
            match ppoll(&mut watched, deadline.left().map(Into::into), None) {
                Err(Errno::EINTR) => {}
                ready => return Ok(ready? > 0),
            }
        }
    }
}

fn await_gate(request: &Request) -> nix::Result<()> {
    // The gate may be open for less than the usual slack of 50 µs.
    prctl::set_timerslack(1000)?;
    let patience = Deadline::after(GATE_PATIENCE);
    while !patience.passed() {
        let mut gate = [0];
        let read = request.memory.read_exact_at(&mut gate, request.gate);
        read.map_err(|_| Errno::ESRCH)?;
        if gate == [0] {
            return Ok(());
        }
        std::thread::sleep(GATE_POLL);
    }
    Err(Errno::EAGAIN)
}

/// Whether we may trace any of these threads. None of them notices the test.
pub fn may_trace(tids: &[u32]) -> nix::Result<bool> {
    let seize_one = || Ok(tids.iter().any(|&tid| Tracee::seize(tid).is_ok()));
    // SAFETY: the closure makes only system calls, and writes nothing.
    unsafe { helper::run(Duration::from_secs(1), seize_one) }
}
