//! How long a reader may keep the JVM waiting.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use nix::fcntl::{OFlag, open};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::stat::Mode;
use nix::sys::time::TimeSpec;

use crate::sys::timer::KillTimer;

const ALLOWANCE: Duration = Duration::from_secs(4);
/// A wait for a core that is this long comes from a quota. Shorter ones come from load, which slows
/// the JVM too.
const THROTTLED_WAIT: Duration = Duration::from_millis(40);

/// The time that a reader may still lose. Waiting for the disk is no loss, since the JVM would have
/// waited too.
pub struct Allowance {
    left: Duration,
    timer: KillTimer,
    round_began: Instant,
    scheduler_figures: Option<File>,
    waited_for_core: Duration,
}

impl Allowance {
    pub fn start() -> nix::Result<Self> {
        let flags = OFlag::O_RDONLY;
        let figures = open(c"/proc/self/schedstat", flags, Mode::empty());
        Ok(Self {
            left: ALLOWANCE,
            timer: KillTimer::start(ALLOWANCE)?,
            round_began: Instant::now(),
            scheduler_figures: figures.ok().map(File::from),
            waited_for_core: Duration::ZERO,
        })
    }

    /// Counts what the last read has lost, and restarts the timer.
    pub fn end_round(&mut self, had_data: bool) -> nix::Result<()> {
        let length = self.round_began.elapsed();
        self.round_began = Instant::now();
        let waited_in_all = self.total_wait_for_core().unwrap_or_default();
        let waited = waited_in_all.saturating_sub(self.waited_for_core);
        self.waited_for_core = waited_in_all;
        let was_stopped = take_pending(Signal::SIGCONT);
        if had_data && was_stopped {
            self.left = self.left.saturating_sub(length);
        } else if had_data && waited >= THROTTLED_WAIT {
            self.left = self.left.saturating_sub(waited);
        }
        self.timer.restart(self.left)
    }

    fn total_wait_for_core(&self) -> Option<Duration> {
        let mut text = [0; 80];
        let length = self
            .scheduler_figures
            .as_ref()?
            .read_at(&mut text, 0)
            .ok()?;
        let nanos = std::str::from_utf8(&text[..length])
            .ok()?
            .split(' ')
            .nth(1)?;
        nanos.parse().ok().map(Duration::from_nanos)
    }
}

/// Whether a blocked signal has come since the last call.
fn take_pending(signal: Signal) -> bool {
    let (set, at_once) = (SigSet::from(signal), TimeSpec::new(0, 0));
    // SAFETY: the call only reads the set and the time.
    unsafe { libc::sigtimedwait(set.as_ref(), std::ptr::null_mut(), at_once.as_ref()) > 0 }
}
