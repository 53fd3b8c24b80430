//! Whether a thread of another process is on a core just now. Nothing here allocates, locks or
//! panics.
//!
//! The state `R` also covers a thread that waits for a core. Such a thread stands where it was woken
//! or preempted, which says nothing of where it spends its CPU time. But the kernel counts how
//! often a thread has come to a core and how often it has left one, and the difference tells.

use std::ffi::CStr;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;

use memchr::memmem;
use rustix::fs::{Mode, OFlags};

/// What a thread's `schedstat` entry says.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct RunTime {
    pub nanos: u64,
    /// How often it has come to a core.
    arrivals: u64,
}

impl RunTime {
    /// Gives nothing if the thread has ended.
    pub fn read(schedstat: &File) -> Option<Self> {
        let mut buffer = [0; 64];
        let length = schedstat.read_at(&mut buffer, 0).ok()?;
        let mut words = str::from_utf8(buffer.get(..length)?)
            .ok()?
            .split_ascii_whitespace();
        Some(Self {
            nanos: words.next()?.parse().ok()?,
            arrivals: words.nth(1)?.parse().ok()?,
        })
    }
}

/// What a thread's `status` entry says.
#[derive(Clone, Copy, Default)]
pub(super) struct Switches {
    pub is_runnable: bool,
    departures: u64,
    preemptions: u64,
}

impl Switches {
    /// Gives nothing if the process whose `tasks` these are has no such thread.
    pub fn read(tasks: &File, tid: u32, buffer: &mut [u8]) -> Option<Self> {
        let length = rustix::io::read(open_entry(tasks, tid, "status")?, &mut *buffer).ok()?;
        let text = buffer.get(..length)?;
        // The kernel escapes a line break in a thread's name, so no name can pass for a field.
        let field = |name: &str| {
            let rest = text.get(memmem::find(text, name.as_bytes())? + name.len()..)?;
            str::from_utf8(rest.get(..memchr::memchr(b'\n', rest)?)?).ok()
        };
        let voluntary: u64 = field("\nvoluntary_ctxt_switches:\t")?.parse().ok()?;
        let preemptions = field("\nnonvoluntary_ctxt_switches:\t")?.parse().ok()?;
        Some(Self {
            is_runnable: field("\nState:\t")?.starts_with('R'),
            departures: voluntary.wrapping_add(preemptions),
            preemptions,
        })
    }
}

/// Opens an entry of a thread, given its process's `/proc/<pid>/task`.
pub fn open_entry(tasks: &File, tid: u32, name: &str) -> Option<File> {
    let mut path = [0; 64];
    write!(&mut path[..], "{tid}/{name}").ok()?;
    let path = CStr::from_bytes_until_nul(&path).ok()?;
    let flags = OFlags::RDONLY | OFlags::CLOEXEC;
    let opened = rustix::fs::openat(tasks, path, flags, Mode::empty());
    opened.ok().map(File::from)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    OnCore,
    /// It has been pushed off its core since the last look.
    Preempted,
    Elsewhere,
}

/// What the earlier looks at a thread have shown.
#[derive(Clone, Copy, Default)]
pub(super) struct Presence {
    is_known: bool,
    run_time: RunTime,
    switches: Switches,
    /// Arrivals less departures while the thread is off a core. The kernel misses an arrival now
    /// and then (`sched_info_arrive` in kernel/sched/stats.h), so this has to be learned.
    balance: i64,
}

impl Presence {
    /// Whether the thread cannot be on a core, having not run since it was last seen off one.
    pub fn is_unchanged(&self, now: RunTime) -> bool {
        self.is_known && now == self.run_time && self.excess() == 0
    }

    /// Takes two entries of one moment.
    pub fn update(&mut self, run_time: RunTime, switches: Switches) -> Place {
        let earlier = *self;
        self.is_known = true;
        self.run_time = run_time;
        self.switches = switches;
        let has_kept_running = switches.departures == earlier.switches.departures
            && run_time.nanos > earlier.run_time.nanos;
        // In doubt the thread counts as off its core, which costs samples and adds no wrong ones.
        if !earlier.is_known || !switches.is_runnable {
            self.shift_to(0);
        } else if has_kept_running {
            self.shift_to(1);
        } else {
            self.shift_to(self.excess().clamp(0, 1));
        }
        if !switches.is_runnable {
            Place::Elsewhere
        } else if self.excess() == 1 {
            Place::OnCore
        } else if switches.preemptions > earlier.switches.preemptions {
            Place::Preempted
        } else {
            Place::Elsewhere
        }
    }

    /// This is 1 on a core, and 0 off it.
    fn excess(&self) -> i64 {
        let difference = (self.run_time.arrivals).wrapping_sub(self.switches.departures);
        (difference as i64).wrapping_sub(self.balance)
    }

    fn shift_to(&mut self, excess: i64) {
        self.balance = (self.balance).wrapping_add(self.excess().wrapping_sub(excess));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missed_arrival_misleads_only_until_the_thread_is_next_seen_off_its_core() {
        let mut presence = Presence::default();
        let mut is_on_core = |arrivals, departures| {
            let run_time = RunTime {
                nanos: departures,
                arrivals,
            };
            let switches = Switches {
                is_runnable: true,
                departures,
                preemptions: 0,
            };
            presence.update(run_time, switches) == Place::OnCore
        };
        assert!(!is_on_core(8, 8));
        assert!(is_on_core(10, 9));
        assert!(!is_on_core(12, 12));
        assert!(!is_on_core(14, 15));
        assert!(is_on_core(16, 16));
    }
}
