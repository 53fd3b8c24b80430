//! The moments at which samples are taken. They must not depend on what the application does.
//! Nothing here allocates, locks or panics.

use std::time::{Duration, Instant};

/// The shortest slice that the kernel allows, in nanoseconds.
const SLICE: u64 = 100_000;
/// Ticks that are fewer nanoseconds apart than this often meet one short request twice.
const DENSE_PERIOD: u64 = 2_000_000;
/// A thread that wakes later than this has had to wait for a core.
const LATE: Duration = Duration::from_micros(250);
/// After this many late ticks in a row one is used anyway, since a rough profile is better than none.
const MOST_SKIPPED: u32 = 16;

/// The gaps are random, so that the ticks cannot fall into step with the application.
pub(super) struct Ticks {
    period: u64,
    random: fastrand::Rng,
    origin: Instant,
    /// The nanoseconds from `origin` to the next tick.
    due: u64,
    skipped: u32,
}

impl Ticks {
    pub fn new(period: Duration) -> Self {
        Self {
            period: period.as_nanos() as u64,
            random: fastrand::Rng::new(),
            origin: Instant::now(),
            due: 0,
            skipped: 0,
        }
    }

    pub fn are_dense(&self) -> bool {
        self.period < DENSE_PERIOD
    }

    pub fn toss_coin(&mut self) -> bool {
        self.random.bool()
    }

    /// Sleeps until the next tick, and gives false if `end` comes first.
    ///
    /// A late tick is skipped. Its moment is the scheduler's choice, and the scheduler hands out
    /// cores when tasks end, and on all cores at once, so that other tasks have just begun.
    pub fn await_next(&mut self, end: Instant) -> bool {
        loop {
            let now = self.origin.elapsed().as_nanos() as u64;
            while self.due < now {
                self.due += self.period / 2 + self.random.u64(1..=self.period.max(1));
            }
            let due = self.origin + Duration::from_nanos(self.due);
            std::thread::sleep(due.min(end).saturating_duration_since(Instant::now()));
            if due >= end {
                return false;
            }
            if due.elapsed() < LATE || self.skipped == MOST_SKIPPED {
                self.skipped = 0;
                return true;
            }
            self.skipped += 1;
        }
    }
}

/// From Linux 6.12 on, a thread that wakes displaces one with a longer slice. It gets no more CPU
/// time for that. Older kernels ignore the request.
pub(super) fn ask_for_short_slices() {
    // SAFETY: all zeros are a valid `sched_attr`.
    let mut attributes: libc::sched_attr = unsafe { std::mem::zeroed() };
    let size = size_of_val(&attributes);
    // SAFETY: the calls write and read at most `size` bytes of `attributes`.
    unsafe {
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0 {
            attributes.sched_runtime = SLICE;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}
