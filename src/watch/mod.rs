//! A failure detector for one JVM.

mod alarm;
mod cpu;
mod health;
mod heap;
mod heartbeat;

use std::time::Duration;

pub use health::{Change, Health};

use crate::analysis::count;
use crate::attach::{Client, doctor};
use crate::error::{Error, Result};
use crate::inspect::Inspector;
use crate::sys::wait::Deadline;
use alarm::Alarm;
use cpu::CpuGauge;
use heap::HeapGauge;
use heartbeat::{Beat, Heartbeat};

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
    client: &'a Client,
    options: WatchOptions,
    heartbeat: Heartbeat<'a>,
    /// How many heartbeats in a row have been missed.
    missed: u32,
    is_busy: bool,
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
            client,
            options,
            heartbeat: Heartbeat::new(inspector, options.deadlock),
            missed: 0,
            is_busy: false,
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
        let interval = Deadline::after(self.options.interval);
        let mut changes = match self.heartbeat.beat(interval)? {
            Beat::Answered { deadlocks } => self.on_answer(deadlocks),
            Beat::Busy => self.on_busy(),
            Beat::Missed(why) => self.on_miss(why),
        };
        self.client.sleep(interval.left().unwrap_or_default())?;
        if let Some(gauge) = &mut self.cpu {
            changes.extend(gauge.observe()?);
        }
        let may_ask = !self.is_silent();
        if let Some(gauge) = &mut self.heap {
            changes.extend(gauge.observe(may_ask));
        }
        Ok(changes)
    }

    /// Whether the last heartbeat went unanswered, so that there is no point in asking for more.
    pub fn is_silent(&self) -> bool {
        self.missed > 0 || self.is_busy
    }

    fn on_answer(&mut self, deadlocks: Option<usize>) -> Vec<Change> {
        let mut changes = Vec::new();
        if self.is_silent() {
            changes.push(Change {
                state: Health::Recovered,
                message: "it answers again".into(),
            });
        }
        self.missed = 0;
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
        vec![Change {
            state: Health::Busy,
            message: "its listener is serving another client".into(),
        }]
    }

    fn on_miss(&mut self, why: String) -> Vec<Change> {
        self.missed = self.missed.saturating_add(1);
        let mut changes = Vec::new();
        if self.missed == 1 {
            changes.push(Change {
                state: Health::Suspect,
                message: why.clone(),
            });
        }
        if self.missed == self.options.misses {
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
