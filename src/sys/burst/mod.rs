//! Copying the stacks of another process's threads at random moments, for a fraction of a second.
//!
//! One [`helper`] does all of a burst: it sleeps, looks which threads run, and copies them. So
//! nothing comes between the look and the copy, and the helper's limit bounds every stop.

mod glimpse;
mod presence;
mod ticks;

use std::fs::File;
use std::ops::Range;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::sys::prctl;
use nix::unistd::{Pid, getppid};

pub use glimpse::{Glimpse, RecordLayout};
pub use presence::{RunTime, open_entry};

use super::helper;
use glimpse::Copier;
use presence::{Place, Presence, Switches};
use ticks::{Ticks, ask_for_short_slices};

/// How long after the end of its burst the kernel kills a helper.
const GRACE: Duration = Duration::from_secs(1);
/// This much holds the deepest stack that a JVM prints.
const LARGEST_STACK: usize = 512 << 10;
/// A burst ends early when its copies fill this, or are this many.
const ROOM: usize = 8 << 20;
const MOST_GLIMPSES: usize = 1024;
const LONGEST_STATUS: usize = 64 << 10;
const THIS_THREAD: Pid = Pid::from_raw(0);

/// A thread to sample.
pub struct Subject {
    pub tid: u32,
    /// The address of its record.
    pub record: u64,
    pub stack: Range<u64>,
    presence: Presence,
}

impl Subject {
    pub fn new(tid: u32, record: u64, stack: Range<u64>) -> Self {
        Self {
            tid,
            record,
            stack,
            presence: Presence::default(),
        }
    }
}

/// Which threads are copied at each tick.
pub enum Choice<'a> {
    /// Those that are on a core. Each comes with its `schedstat` entry.
    OnCore(Vec<(&'a mut Subject, &'a File)>),
    /// The next so many of them, whatever they do.
    InTurn(Vec<&'a Subject>, usize),
    /// All of them at once, in a single tick, as far as time and room go.
    Once(Vec<&'a Subject>),
}

/// What lasts from one burst to the next.
pub struct Bursts {
    /// The process's `/proc/<pid>/task`.
    tasks: File,
    /// The process's `/proc/<pid>/mem`.
    memory: File,
    layout: RecordLayout,
    ticks: Ticks,
    turn: usize,
    /// The cores that we may use.
    cores: CpuSet,
    has_one_core: bool,
    /// The core of the last burst, if that found many preempted threads for each running one.
    crowded_core: Option<usize>,
    status: Vec<u8>,
    stacks: Vec<u8>,
    glimpses: Vec<Glimpse>,
    harvest: Harvest,
}

/// What the helper has done in one burst.
#[derive(Clone, Copy, Default)]
struct Harvest {
    glimpses: usize,
    bytes: usize,
    ticks: usize,
    preempted: usize,
    core: usize,
}

impl Bursts {
    pub fn new(tasks: File, memory: File, layout: RecordLayout, period: Duration) -> Self {
        let cores = sched_getaffinity(THIS_THREAD).unwrap_or_default();
        let usable = (0..CpuSet::count()).filter(|&core| cores.is_set(core) == Ok(true));
        Self {
            tasks,
            memory,
            layout,
            ticks: Ticks::new(period),
            turn: 0,
            has_one_core: usable.count() == 1,
            cores,
            crowded_core: None,
            status: vec![0; LONGEST_STATUS],
            stacks: vec![0; ROOM],
            glimpses: vec![Glimpse::default(); MOST_GLIMPSES],
            harvest: Harvest::default(),
        }
    }

    /// Samples for up to `length`. It may end much sooner.
    pub fn run(&mut self, choice: &mut Choice, length: Duration) -> nix::Result<()> {
        self.harvest = Harvest::default();
        // SAFETY: `sample` makes only system calls, does not recurse, and writes only numbers and
        // booleans, which stay within their bounds.
        let outcome = unsafe { helper::run(length + GRACE, || self.sample(choice, length)) };
        let Harvest {
            ticks, preempted, ..
        } = self.harvest;
        if ticks > 0 {
            self.crowded_core =
                (2 * preempted > self.harvest.glimpses).then_some(self.harvest.core);
        }
        match outcome {
            Err(Errno::ECANCELED) => self.harvest = Harvest::default(),
            // Each of these concerns one thread, which may have ended or have another tracer.
            Err(Errno::EBUSY | Errno::ESRCH | Errno::EFAULT | Errno::ETIMEDOUT | Errno::EPERM) => {}
            outcome => outcome?,
        }
        Ok(())
    }

    /// What the last burst has seen, each with the copy of its stack.
    pub fn glimpses(&self) -> impl ExactSizeIterator<Item = (&Glimpse, &[u8])> {
        let mut rest = &self.stacks[..];
        let taken = self.glimpses[..self.harvest.glimpses].iter();
        taken.map(move |glimpse| {
            let stack;
            (stack, rest) = rest.split_at(glimpse.stack_length);
            (glimpse, stack)
        })
    }

    /// Runs in the helper.
    fn sample(&mut self, choice: &mut Choice, length: Duration) -> nix::Result<()> {
        let end = Instant::now() + length;
        let parent = getppid();
        // Our death must not end the helper between a thread's stop and the repair of its call.
        prctl::set_pdeathsig(None)?;
        prctl::set_timerslack(1000)?;
        if let Choice::Once(_) = choice {
            return self.tick(choice, end);
        }
        if let Some(core) = self.crowded_core {
            self.leave_core(core);
        }
        ask_for_short_slices();
        while self.ticks.await_next(end) && getppid() == parent {
            self.harvest.ticks += 1;
            self.harvest.core = sched_getcpu()?;
            self.tick(choice, end)?;
            // A thread that we release may come to our core. If several ticks fall into one
            // request, staying there would hide the end of that request more than its start.
            if self.ticks.are_dense() && self.ticks.toss_coin() {
                self.leave_core(self.harvest.core);
            }
            if !self.may_go_on(end) {
                break;
            }
        }
        Ok(())
    }

    /// The thread on our own core is never seen to run, so no core may stay ours while it is wanted.
    fn leave_core(&self, core: usize) {
        let mut cores = self.cores;
        if !self.has_one_core && cores.unset(core).is_ok() {
            let _ = sched_setaffinity(THIS_THREAD, &cores);
        }
    }

    fn may_go_on(&self, end: Instant) -> bool {
        self.harvest.glimpses < MOST_GLIMPSES
            && self.harvest.bytes + LARGEST_STACK <= ROOM
            && Instant::now() < end
    }

    fn tick(&mut self, choice: &mut Choice, end: Instant) -> nix::Result<()> {
        let looks = match choice {
            Choice::OnCore(subjects) => subjects.len(),
            Choice::InTurn(subjects, count) => subjects.len().min(*count),
            Choice::Once(subjects) => subjects.len(),
        };
        for look in 0..looks {
            if !self.may_go_on(end) {
                break;
            }
            self.turn = self.turn.wrapping_add(1);
            match choice {
                Choice::OnCore(subjects) => {
                    let (subject, schedstat) = &mut subjects[self.turn % looks];
                    if self.is_on_core(subject, schedstat) {
                        self.copy(subject, true)?;
                    }
                }
                Choice::InTurn(subjects, _) => {
                    self.copy_if_alive(subjects[self.turn % subjects.len()])?;
                }
                Choice::Once(subjects) => self.copy_if_alive(subjects[look])?,
            }
        }
        Ok(())
    }

    fn copy_if_alive(&mut self, subject: &Subject) -> nix::Result<()> {
        match self.switches(subject) {
            Some(switches) => self.copy(subject, switches.is_runnable),
            None => Ok(()),
        }
    }

    /// This also proves that the tid is still one of that process, before it is traced.
    fn switches(&mut self, subject: &Subject) -> Option<Switches> {
        Switches::read(&self.tasks, subject.tid, &mut self.status)
    }

    /// The scheduler lets us have a busy core when its task ends or has run for long. So the thread
    /// that we have displaced is at no random place, and counts only if there is no other core.
    fn is_on_core(&mut self, subject: &mut Subject, schedstat: &File) -> bool {
        let Some(before) = RunTime::read(schedstat) else {
            return false;
        };
        if subject.presence.is_unchanged(before) {
            return false;
        }
        let Some(switches) = self.switches(subject) else {
            return false;
        };
        if RunTime::read(schedstat) != Some(before) {
            return false;
        }
        let place = subject.presence.update(before, switches);
        self.harvest.preempted += usize::from(place == Place::Preempted);
        place == Place::OnCore || place == Place::Preempted && self.has_one_core
    }

    /// The caller has made sure that there is room.
    fn copy(&mut self, subject: &Subject, is_runnable: bool) -> nix::Result<()> {
        let Harvest {
            glimpses, bytes, ..
        } = self.harvest;
        let mut glimpse = Glimpse {
            tid: subject.tid,
            is_runnable,
            ..Glimpse::default()
        };
        let copier = Copier {
            memory: &self.memory,
            layout: self.layout,
        };
        let stack = &mut self.stacks[bytes..bytes + LARGEST_STACK];
        let outcome = copier.copy(subject, &mut glimpse, stack);
        self.glimpses[glimpses] = glimpse;
        self.harvest.glimpses += 1;
        self.harvest.bytes += glimpse.stack_length;
        outcome
    }
}
