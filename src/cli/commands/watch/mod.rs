//! `watch`: heartbeat a JVM, follow its restarts, and collect when it is in trouble.

mod capture;
mod log;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::cli::{Context, Printer, args};
use crate::{Error, Jvm, Target, WatchOptions};
use capture::Captures;
use log::Entry;

#[derive(clap::Args)]
pub struct Args {
    /// The time between heartbeats
    #[arg(long, value_name = "DUR", default_value = "5s", value_parser = args::duration)]
    interval: Duration,
    /// How many observations in a row raise an alarm
    #[arg(long, value_name = "N", default_value = "3")]
    misses: NonZeroU32,
    /// Also collect at this CPU use, where 100 is one core
    #[arg(long, value_name = "PCT", value_parser = |text: &str| percentage(text, f64::MAX))]
    cpu: Option<f64>,
    /// Also collect when this much of the heap survives GC
    #[arg(long, value_name = "PCT", value_parser = |text: &str| percentage(text, 100.0))]
    heap: Option<f64>,
    /// Also collect on a deadlock; each heartbeat is then a thread dump
    #[arg(long)]
    deadlock: bool,
    /// Where to put the bundles
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    /// A shell command to run after each capture, with RATTACH_PID, RATTACH_REASON and
    /// RATTACH_BUNDLE set
    #[arg(long, value_name = "CMD")]
    exec: Option<String>,
    /// End after this many captures
    #[arg(long, value_name = "N", default_value = "3")]
    max: NonZeroU32,
}

impl Args {
    pub fn repeat(&self, context: &Context, printer: &mut Printer) -> Result<()> {
        let mut jvm = context.jvm()?;
        let mut captures = Captures::prepare(&jvm, &self.output, self.exec.as_deref())?;
        loop {
            match self.watch(&jvm, &mut captures, printer) {
                // It has ended before the watch could begin.
                Err(error) if matches!(error.downcast_ref(), Some(Error::Exited { .. })) => {
                    printer.print(Entry::new(&jvm, "exited", "the JVM has exited"))?;
                }
                outcome => outcome?,
            }
            if captures.count() >= self.max.get() {
                break;
            }
            let target @ Target::Name(_) = context.target()? else {
                break;
            };
            jvm = await_restart(target, context)?;
        }
        captures.into_result()
    }

    /// Watches one JVM until it ends, or there have been enough captures.
    fn watch(&self, jvm: &Jvm, captures: &mut Captures, printer: &mut Printer) -> Result<()> {
        let options = WatchOptions {
            interval: self.interval,
            misses: self.misses.get(),
            cpu: self.cpu,
            heap: self.heap,
            deadlock: self.deadlock,
        };
        let mut watcher = jvm.watch(options)?;
        let main = jvm.main()?;
        printer.print(Entry::new(jvm, "watching", &main))?;
        let mut is_alive = true;
        while is_alive && captures.count() < self.max.get() {
            let changes = match watcher.observe() {
                Err(Error::Exited { .. }) => {
                    is_alive = false;
                    vec![watcher.ending()]
                }
                changes => changes?,
            };
            for change in &changes {
                printer.print(Entry::new(jvm, change.state.name(), &change.message))?;
            }
            if let Some(alarm) = changes.iter().find(|change| change.state.is_alarm()) {
                captures.take(jvm, &main, &mut watcher, alarm, printer)?;
            }
        }
        Ok(())
    }
}

/// Waits, without a limit, until exactly one JVM has the target's name again.
fn await_restart(target: &Target, context: &Context) -> Result<Jvm> {
    loop {
        match Jvm::wait_for(target, context.options(), Duration::from_secs(60)) {
            Ok(jvm) => return Ok(jvm),
            // For a moment the old and the new JVM may both be there.
            Err(
                Error::NoMatch { .. }
                | Error::Ambiguous { .. }
                | Error::NoProcess { .. }
                | Error::Exited { .. },
            ) => std::thread::sleep(Duration::from_millis(250)),
            Err(error) => bail!(error),
        }
    }
}

fn percentage(text: &str, most: f64) -> Result<f64, &'static str> {
    match text.trim_end_matches('%').parse() {
        Ok(percent) if percent > 0.0 && percent <= most => Ok(percent),
        _ => Err("it is not a usable percentage"),
    }
}
