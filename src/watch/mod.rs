//! A failure detector for one JVM.

mod alarm;
#[cfg(feature = "bundle")]
mod capture;
mod cpu;
mod ending;
mod health;
mod heap;
mod heartbeat;
mod vitals;

use std::time::Duration;

pub use health::{Change, Health};

use crate::analysis::count;
use crate::attach::doctor;
use crate::error::{Error, Result};
use crate::inspect::Inspector;
use crate::sys::wait::Deadline;
use alarm::Alarm;
use cpu::CpuGauge;
use ending::EndingGauge;
use heap::HeapGauge;
use heartbeat::{Beat, Heartbeat};
use vitals::VitalsGauge;

/// What to watch for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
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

/// Observes a JVM, one interval at a time.
pub struct Watcher<'a> {
    inspector: &'a Inspector,
    options: WatchOptions,
    heartbeat: Heartbeat<'a>,
    /// How many heartbeats in a row have been missed.
    missed: u32,
    /// Whether those have been reported as a hang.
    is_hung: bool,
    is_busy: bool,
    /// What has been said of its heartbeats since it was last well.
    trouble: Option<Health>,
    vitals: VitalsGauge<'a>,
    ending: EndingGauge,
    /// The report that it wrote when it crashed.
    crash_report: Option<String>,
    #[cfg(feature = "bundle")]
    settings: Option<crate::collect::Settings>,
    cpu: Option<CpuGauge<'a>>,
    heap: Option<HeapGauge<'a>>,
    deadlock: Alarm,
}

impl<'a> Watcher<'a> {
    pub(crate) fn start(inspector: &'a Inspector, options: WatchOptions) -> Result<Self> {
        let client = &inspector.client;
        client.ensure_hotspot()?;
        ensure_some_way_in(inspector)?;
        let mut watcher = Self {
            inspector,
            options,
            heartbeat: Heartbeat::new(inspector, options.deadlock),
            missed: 0,
            is_hung: false,
            is_busy: false,
            trouble: None,
            vitals: VitalsGauge::new(inspector, options.misses)?,
            ending: EndingGauge::new(&client.target_fs()?),
            crash_report: None,
            #[cfg(feature = "bundle")]
            settings: Some(crate::collect::Settings::read(inspector)?),
            cpu: None,
            heap: None,
            deadlock: Alarm::new(Health::Deadlock, options.misses),
        };
        if let Some(limit) = options.cpu {
            watcher.cpu = Some(CpuGauge::new(&client.process, limit, options.misses)?);
        }
        if let Some(limit) = options.heap {
            watcher.heap = Some(HeapGauge::new(inspector, limit, options.misses)?);
        }
        Ok(watcher)
    }

    /// Takes one interval, and tells what has changed. Fails when the JVM has exited, or is closed
    /// to us.
    pub fn observe(&mut self) -> Result<Vec<Change>> {
        let process = &self.inspector.client.process;
        self.observe_alive()
            .map_err(|error| process.unless_exited(error))
    }

    /// How the JVM has ended, once [`Watcher::observe`] has said that it has.
    pub fn ending(&mut self) -> Change {
        let client = &self.inspector.client;
        let (change, report) = self.ending.examine(client, self.vitals.last());
        self.crash_report = report;
        change
    }

    fn observe_alive(&mut self) -> Result<Vec<Change>> {
        let client = &self.inspector.client;
        let interval = Deadline::after(self.options.interval);
        let beat = self.heartbeat.beat(interval)?;
        client.sleep(interval.left().unwrap_or_default())?;
        // Collections that take over also cost heartbeats, and the cause comes first.
        let mut changes = Vec::from_iter(self.vitals.observe()?);
        changes.extend(match beat {
            Beat::Answered { deadlocks } => self.on_answer(deadlocks),
            Beat::Busy => self.on_busy(),
            Beat::Missed(why) => self.on_miss(self.vitals.thrash().unwrap_or(why)),
        });
        if let Some(gauge) = &mut self.cpu {
            changes.extend(gauge.observe()?);
        }
        let may_ask = !self.is_silent();
        if let Some(gauge) = &mut self.heap {
            changes.extend(gauge.observe(may_ask));
        }
        changes.extend(self.recovery());
        self.ending.note_survival(&client.process);
        Ok(changes)
    }

    /// A JVM whose heap is full answers between two collections, and is no better for it.
    fn recovery(&mut self) -> Option<Change> {
        let has_full_heap = self.heap.as_ref().is_some_and(HeapGauge::is_raised);
        if self.is_silent()
            || self.vitals.is_troubled()
            || has_full_heap
            || self.deadlock.is_raised()
        {
            return None;
        }
        self.trouble.take()?;
        Some(Change {
            state: Health::Recovered,
            message: "it answers again".into(),
        })
    }

    /// Whether the last heartbeat went unanswered, so that there is no point in asking for more.
    pub fn is_silent(&self) -> bool {
        self.missed > 0 || self.is_busy
    }

    fn on_answer(&mut self, deadlocks: Option<usize>) -> Vec<Change> {
        let mut changes = Vec::new();
        self.missed = 0;
        self.is_hung = false;
        self.is_busy = false;
        if let Some(found) = deadlocks {
            changes.extend(self.deadlock.observe(found > 0, count(found, "deadlock")));
        }
        changes
    }

    fn on_busy(&mut self) -> Vec<Change> {
        if self.is_busy {
            return Vec::new();
        }
        self.is_busy = true;
        self.trouble.get_or_insert(Health::Busy);
        vec![Change {
            state: Health::Busy,
            message: "its listener is serving another client".into(),
        }]
    }

    /// Heartbeats that collections cost belong to the episode of those, and begin no second one.
    fn is_held_up_by_gc(&self) -> bool {
        let target = self.inspector.client.target_fs();
        self.vitals.explains_silence() && target.is_ok_and(|it| it.ensure_running().is_ok())
    }

    fn on_miss(&mut self, why: String) -> Vec<Change> {
        self.missed = self.missed.saturating_add(1);
        let mut changes = Vec::new();
        if matches!(self.trouble, None | Some(Health::Busy)) {
            self.trouble = Some(Health::Suspect);
            changes.push(Change {
                state: Health::Suspect,
                message: why.clone(),
            });
        }
        if self.missed >= self.options.misses && !self.is_hung && !self.is_held_up_by_gc() {
            self.is_hung = true;
            let missed = count(self.missed as usize, "heartbeat");
            changes.push(Change {
                state: Health::Hung,
                message: format!("{missed} missed in a row: {why}"),
            });
        }
        changes
    }
}

/// Fails if the JVM can never be asked and cannot be read. Warns if it can only be asked.
fn ensure_some_way_in(inspector: &Inspector) -> Result<()> {
    let Err(memory) = inspector.forced_threads() else {
        return Ok(());
    };
    if let Err(attach) = doctor::ensure_attachable(&inspector.client)
        && matches!(
            attach,
            Error::Disabled { .. } | Error::ReducedSignals { .. } | Error::SocketLost { .. }
        )
    {
        return Err(Error::NoWayIn {
            attach: Box::new(attach),
            memory: Box::new(memory),
        });
    }
    inspector.client.options.note(format_args!(
        "if it hangs, its bundle will have no stacks: {memory}"
    ));
    Ok(())
}
