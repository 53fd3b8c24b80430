//! The CPU time of each thread, and which threads are worth watching.
//!
//! A look at every one of 2,000 threads takes longer than the time between two samples. So only
//! those that have run lately are watched. All are swept when the process has used CPU time that
//! the watched ones do not account for.

use std::cmp::Reverse;
use std::fs::File;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use nix::sys::resource::{Resource, getrlimit};
use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::Pid;

use crate::analysis::profile::{Code, RecordedThread, Recording};
use crate::error::{Error, Result};
use crate::process::Process;
use crate::sys::burst::{RunTime, Subject, open_entry};

/// Each watched thread takes a descriptor, and a microsecond of each tick.
const MOST_WATCHED: usize = 400;
/// This many are watched however long they have been idle.
const ALWAYS_WATCHED: usize = 32;
/// For this long after it has run, a thread is expected to run again.
const LATELY: Duration = Duration::from_secs(3);
/// The pause after a sweep is this many times as long as the CPU time that it took.
const SWEEP_THRIFT: u32 = 60;
/// The first few sweeps have no such pause, since nothing is known before them.
const FREE_SWEEPS: u32 = 2;

pub struct Account {
    pub thread: RecordedThread,
    /// Whether the thread's name and kind have been looked up.
    pub is_identified: bool,
    /// A Java thread's place in memory.
    pub subject: Option<Subject>,
    /// Its `schedstat` entry, while it is watched.
    pub schedstat: Option<File>,
    /// Whether its last sample showed it outside any task.
    pub is_idle: bool,
    last_run: Option<Instant>,
    nanos: u64,
}

impl Account {
    fn new(tid: u32, nanos: u64) -> Self {
        Self {
            thread: RecordedThread {
                tid,
                has_kernel_name: true,
                ..RecordedThread::new("", Code::Native)
            },
            is_identified: false,
            subject: None,
            schedstat: None,
            is_idle: false,
            last_run: None,
            nanos,
        }
    }

    pub fn has_run_lately(&self) -> bool {
        self.last_run.is_some_and(|time| time.elapsed() < LATELY)
    }

    /// Gives the CPU time since the last update.
    fn update(&mut self, now: RunTime) -> Duration {
        let used = Duration::from_nanos(now.nanos.saturating_sub(self.nanos));
        self.nanos = now.nanos;
        if !used.is_zero() {
            self.thread.cpu += used;
            self.last_run = Some(Instant::now());
        }
        used
    }
}

pub struct Ledger<'a> {
    pub process: &'a Process,
    pub recording: Recording,
    /// The threads by our tid for them.
    pub accounts: HashMap<u32, Account>,
    tasks: File,
    clock: ClockId,
    pub start: Instant,
    cpu_at_start: Duration,
    /// The CPU time that neither a sweep nor a watched thread has accounted for, in seconds.
    unexplained: f64,
    sweeps: u32,
    last_sweep: Instant,
    sweep_cost: Duration,
}

impl<'a> Ledger<'a> {
    pub fn open(process: &'a Process) -> Result<Self> {
        let pid = process.pid();
        let clock = clock_getcpuclockid(Pid::from_raw(pid as i32));
        let clock = clock.map_err(|_| Error::Exited { pid })?;
        let mut ledger = Self {
            process,
            recording: Recording::default(),
            accounts: HashMap::default(),
            tasks: process.task_dir()?,
            clock,
            start: Instant::now(),
            cpu_at_start: time_of(clock),
            unexplained: 0.0,
            sweeps: 0,
            last_sweep: Instant::now(),
            sweep_cost: Duration::ZERO,
        };
        ledger.sweep();
        Ok(ledger)
    }

    pub fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    /// Updates the watched threads, and tells whether others have used CPU time that matters.
    pub fn update_watched(&mut self) -> bool {
        self.unexplained += self.update_total().as_secs_f64();
        for account in self.accounts.values_mut() {
            let Some(schedstat) = &account.schedstat else {
                continue;
            };
            match RunTime::read(schedstat) {
                Some(now) => self.unexplained -= account.update(now).as_secs_f64(),
                None => account.schedstat = None,
            }
        }
        self.unexplained > self.sweep_cost.as_secs_f64()
            || self.sweeps <= FREE_SWEEPS && self.unexplained > 0.002
    }

    pub fn can_afford_sweep(&self) -> bool {
        self.sweeps <= FREE_SWEEPS || self.last_sweep.elapsed() > SWEEP_THRIFT * self.sweep_cost
    }

    /// Updates every thread, and closes the accounts of those that have ended.
    pub fn sweep(&mut self) {
        let own_time = time_of(ClockId::CLOCK_THREAD_CPUTIME_ID);
        self.update_total();
        let mut ended = std::mem::take(&mut self.accounts);
        self.accounts.reserve(ended.len());
        for tid in self.process.task_ids() {
            let schedstat = open_entry(&self.tasks, tid, "schedstat");
            let Some(now) = schedstat.as_ref().and_then(RunTime::read) else {
                continue;
            };
            let before = if self.sweeps == 0 { now.nanos } else { 0 };
            let mut account = ended.remove(&tid).unwrap_or(Account::new(tid, before));
            account.update(now);
            self.accounts.insert(tid, account);
        }
        for account in ended.into_values() {
            if account.is_identified {
                self.recording.add_ended(account.thread);
            }
        }
        self.unexplained = 0.0;
        self.sweeps += 1;
        self.last_sweep = Instant::now();
        self.sweep_cost = time_of(ClockId::CLOCK_THREAD_CPUTIME_ID).saturating_sub(own_time);
    }

    /// Watches the threads that have run lately, and a few more that have run most in their lives.
    pub fn choose_watched(&mut self) {
        let descriptors = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft as usize);
        let most = MOST_WATCHED.min(descriptors / 2);
        let mut accounts: Vec<_> = self.accounts.values_mut().collect();
        accounts.sort_by_cached_key(|account| {
            Reverse((account.has_run_lately(), account.thread.cpu, account.nanos))
        });
        // The last come first, so that descriptors are closed before others are opened.
        for (rank, account) in accounts.into_iter().enumerate().rev() {
            if rank >= most || rank >= ALWAYS_WATCHED && !account.has_run_lately() {
                account.schedstat = None;
            } else if account.schedstat.is_none() {
                account.schedstat = open_entry(&self.tasks, account.thread.tid, "schedstat");
            }
        }
    }

    pub fn close(mut self) -> Recording {
        for account in self.accounts.into_values() {
            if account.is_identified {
                self.recording.add(account.thread);
            }
        }
        self.recording
    }

    /// Gives the process's CPU time since the last update.
    fn update_total(&mut self) -> Duration {
        let total = time_of(self.clock).saturating_sub(self.cpu_at_start);
        let used = total.saturating_sub(self.recording.cpu);
        self.recording.cpu += used;
        self.recording.length = self.start.elapsed();
        used
    }
}

/// The clock of a process that has ended reads zero.
fn time_of(clock: ClockId) -> Duration {
    clock.now().map_or(Duration::ZERO, Duration::from)
}
