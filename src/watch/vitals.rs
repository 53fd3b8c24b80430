//! The vital signs of each interval, and whether collections have taken over.

use std::collections::VecDeque;
use std::time::SystemTime;

use super::alarm::Alarm;
use super::{Change, Health};
use crate::analysis::vitals::{gc_cost, percent, thrashes};
use crate::detect::CounterFile;
use crate::error::Result;
use crate::inspect::Inspector;
use crate::inspect::vitals::{LEAST_TIME, Observation, Totals};
use crate::snapshot::Vitals;

/// At the usual interval these cover five minutes.
const OBSERVATIONS_KEPT: usize = 60;

pub struct VitalsGauge<'a> {
    inspector: &'a Inspector,
    file: Option<CounterFile>,
    totals: Totals,
    alarm: Alarm,
    /// The latest observations, the oldest first.
    pub observations: VecDeque<Observation>,
}

impl<'a> VitalsGauge<'a> {
    pub fn new(inspector: &'a Inspector, misses: u32) -> Result<Self> {
        Ok(Self {
            inspector,
            file: inspector.client.counter_file().ok(),
            totals: Totals::take(inspector)?,
            alarm: Alarm::new(Health::Gc, misses),
            observations: VecDeque::new(),
        })
    }

    pub fn observe(&mut self) -> Result<Option<Change>> {
        if self.totals.age() < LEAST_TIME {
            return Ok(None);
        }
        let counters = match &self.file {
            Some(file) => file.read(),
            None => self.inspector.counters_from_memory(),
        };
        let now = Totals::with(self.inspector, counters.ok())?;
        let vitals = self.inspector.cheap_vitals(&self.totals, &now)?;
        // The figures of a process that is dying have gaps, and would be its last.
        if self.inspector.client.process.is_doomed() {
            return Ok(None);
        }
        self.totals = now;
        let change = self.alarm.observe(thrashes(&vitals), describe(&vitals));
        if self.observations.len() == OBSERVATIONS_KEPT {
            self.observations.pop_front();
        }
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        self.observations.push_back(Observation { time, vitals });
        Ok(change)
    }

    pub fn last(&self) -> Option<&Vitals> {
        self.observations.back().map(|last| &last.vitals)
    }

    /// What collections did in the last interval, if they took it over.
    pub fn thrash(&self) -> Option<String> {
        let last = self.last()?;
        // A collection that never ends is a hang, of which the heartbeat knows more.
        let has_collected = last.allocation_stalls || last.full_gcs > Some(0);
        (has_collected && thrashes(last)).then(|| describe(last))
    }

    /// Whether the alarm has been raised, or will be if collections go on as they do.
    pub fn explains_silence(&self) -> bool {
        self.alarm.is_raised() || self.thrash().is_some()
    }

    /// Whether collections have taken over, or are about to be said to have.
    pub fn is_troubled(&self) -> bool {
        self.alarm.is_raised() || self.last().is_some_and(thrashes)
    }
}

fn describe(vitals: &Vitals) -> String {
    let mut message = gc_cost(vitals);
    if let (Some(left), Some(max)) = (vitals.heap_after_gc, vitals.heap_max) {
        message += &format!(", and leave the heap {:.0}% full", percent(left, max));
    }
    message
}
