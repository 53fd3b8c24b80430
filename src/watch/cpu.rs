//! How much CPU the JVM uses.

use std::time::{Duration, Instant};

use super::alarm::Alarm;
use super::{Change, Health};
use crate::error::Result;
use crate::process::Process;

pub struct CpuGauge<'a> {
    process: &'a Process,
    limit: f64,
    alarm: Alarm,
    taken: Instant,
    used: Duration,
}

impl<'a> CpuGauge<'a> {
    pub fn new(process: &'a Process, limit: f64, misses: u32) -> Result<Self> {
        let alarm = Alarm::new(Health::Cpu, misses);
        Ok(Self {
            process,
            limit,
            alarm,
            taken: Instant::now(),
            used: process.cpu_time()?,
        })
    }

    /// Looks at the percentage of one core that the JVM has used since the last look.
    pub fn observe(&mut self) -> Result<Option<Change>> {
        let now = Instant::now();
        let used = self.process.cpu_time()?;
        let percent = 100.0
            * used
                .saturating_sub(self.used)
                .div_duration_f64(now - self.taken);
        self.taken = now;
        self.used = used;
        Ok(self.alarm.observe(
            percent >= self.limit,
            format!("CPU use is {percent:.0}% of a core"),
        ))
    }
}
