//! A failure detector for one JVM.

mod gauges;
mod heartbeat;

use std::time::Duration;

use crate::error::{Error, Result};
use crate::jvm::Jvm;
use crate::sys::wait::Deadline;
use gauges::{CpuGauge, HeapGauge};
use heartbeat::{Beat, Heartbeat};

/// What to watch for.
#[derive(Clone, Copy, Debug)]
pub struct WatchOptions {
    /// The time between observations, and so the time that a heartbeat has.
    pub interval: Duration,
    /// How many observations in a row raise an alarm.
    pub misses: u32,
    /// Raise an alarm at this CPU use, in percent of one core.
    pub cpu: Option<f64>,
    /// Raise an alarm when this percentage of the heap survives collections.
    pub heap: Option<f64>,
    /// Raise an alarm on a deadlock. Each heartbeat is then a thread dump, which needs a safepoint.
    pub deadlock: bool,
}

impl Default for WatchOptions {
    fn default() -> Self {
        Self {
            interval: Duration::from_secs(5),
            misses: 3,
            cpu: None,
            heap: None,
            deadlock: false,
        }
    }
}

/// A change in what a [`Watcher`] knows.
#[derive(Clone, Debug)]
pub struct Change {
    /// The new state.
    pub state: Health,
    /// What was seen.
    pub message: String,
}

/// A state that a watched JVM has entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// It has missed a heartbeat.
    Suspect,
    /// It has missed enough in a row.
    Hung,
    /// Its listener is serving someone else, which is no hang.
    Busy,
    /// It answers again.
    Recovered,
    /// It uses too much CPU.
    Cpu,
    /// Too much of its heap survives collections.
    Heap,
    /// It has a deadlock.
    Deadlock,
    /// It is back under one of those lines.
    Cleared,
}

impl Health {
    /// One lowercase word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Suspect => "suspect",
            Self::Hung => "hung",
            Self::Busy => "busy",
            Self::Recovered => "recovered",
            Self::Cpu => "cpu",
            Self::Heap => "heap",
            Self::Deadlock => "deadlock",
            Self::Cleared => "cleared",
        }
    }

    /// Whether this begins an episode that is worth evidence.
    pub fn is_alarm(self) -> bool {
        matches!(self, Self::Hung | Self::Cpu | Self::Heap | Self::Deadlock)
    }
}

/// Observes a JVM, one interval at a time.
pub struct Watcher<'a> {
    jvm: &'a Jvm,
    options: WatchOptions,
    heartbeat: Heartbeat<'a>,
    missed: u32,
    is_busy: bool,
    cpu: Option<(CpuGauge, Alarm)>,
    heap: Option<(HeapGauge, Alarm)>,
    deadlock: Alarm,
}

impl Jvm {
    /// Starts to watch. Fails if the JVM lacks something that the options need, or can be neither attached nor read.
    pub fn watch(&self, options: WatchOptions) -> Result<Watcher<'_>> {
        self.ensure_hotspot()?;
        if let Err(memory) = self.forced_threads() {
            match self.diagnose(false).into_result() {
                Err(
                    attach @ (Error::Disabled { .. }
                    | Error::ReducedSignals { .. }
                    | Error::SocketLost { .. }),
                ) => {
                    return Err(Error::NoWayIn {
                        attach: Box::new(attach),
                        memory: Box::new(memory),
                    });
                }
                _ => self.client.options.note(format_args!(
                    "if it hangs, its bundle will have no stacks: {memory}"
                )),
            }
        }
        Ok(Watcher {
            jvm: self,
            options,
            heartbeat: Heartbeat::new(self, options.deadlock),
            missed: 0,
            is_busy: false,
            cpu: options
                .cpu
                .map(|_| CpuGauge::new(self))
                .transpose()?
                .map(|gauge| (gauge, Alarm::default())),
            heap: options
                .heap
                .map(|_| HeapGauge::new(self))
                .transpose()?
                .map(|gauge| (gauge, Alarm::default())),
            deadlock: Alarm::default(),
        })
    }
}

impl Watcher<'_> {
    /// Takes one interval, and tells what has changed. Fails when the JVM has exited, or is closed to us.
    pub fn observe(&mut self) -> Result<Vec<Change>> {
        let interval = Deadline::after(self.options.interval);
        let mut changes = Vec::new();
        match self.heartbeat.beat(interval)? {
            Beat::Answered { deadlocks } => {
                if std::mem::take(&mut self.missed) > 0 || self.is_busy {
                    changes.push(Change {
                        state: Health::Recovered,
                        message: "it answers again".into(),
                    });
                }
                self.is_busy = false;
                let describe = |found: usize| crate::analysis::count(found, "deadlock");
                changes.extend(deadlocks.and_then(|found| {
                    self.deadlock
                        .observe(found > 0, self.options.misses, Health::Deadlock, || {
                            describe(found)
                        })
                }));
            }
            Beat::Busy if std::mem::replace(&mut self.is_busy, true) => {}
            Beat::Busy => changes.push(Change {
                state: Health::Busy,
                message: "its listener is serving another client".into(),
            }),
            Beat::Missed(why) => {
                self.missed = self.missed.saturating_add(1);
                changes.extend((self.missed == 1).then(|| Change {
                    state: Health::Suspect,
                    message: why.clone(),
                }));
                let message = format!(
                    "{} missed in a row: {why}",
                    crate::analysis::count(self.missed as usize, "heartbeat")
                );
                changes.extend((self.missed == self.options.misses).then_some(Change {
                    state: Health::Hung,
                    message,
                }));
            }
        }
        self.jvm.sleep(interval.left().unwrap_or_default())?;

        if let (Some((gauge, alarm)), Some(line)) = (&mut self.cpu, self.options.cpu) {
            let percent = gauge.read(self.jvm)?;
            changes.extend(alarm.observe(
                percent >= line,
                self.options.misses,
                Health::Cpu,
                || format!("CPU use is {percent:.0}% of a core"),
            ));
        }
        if let (Some((gauge, alarm)), Some(line)) = (&mut self.heap, self.options.heap)
            && let Some(percent) = gauge.read()
        {
            changes.extend(alarm.observe(
                percent >= line,
                self.options.misses,
                Health::Heap,
                || format!("the heap is {percent:.0}% full after GC"),
            ));
        }
        Ok(changes)
    }

    /// Whether the last heartbeat went unanswered, so that there is no point in asking for more.
    pub fn is_silent(&self) -> bool {
        self.missed > 0 || self.is_busy
    }
}

/// It takes as many observations in a row to end an episode as to begin one, so that a dip does not split it.
#[derive(Default)]
struct Alarm {
    is_raised: bool,
    contrary: u32,
}

impl Alarm {
    fn observe(
        &mut self,
        is_over: bool,
        needed: u32,
        state: Health,
        message: impl FnOnce() -> String,
    ) -> Option<Change> {
        self.contrary = if is_over == self.is_raised {
            0
        } else {
            self.contrary + 1
        };
        (self.contrary >= needed.max(1)).then(|| {
            *self = Self {
                is_raised: is_over,
                contrary: 0,
            };
            Change {
                state: if is_over { state } else { Health::Cleared },
                message: message(),
            }
        })
    }
}
