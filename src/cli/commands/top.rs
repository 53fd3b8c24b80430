//! `top`: the threads that use CPU now.

use std::io::{self, Write};
use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use crate::cli::output::Output;
use crate::cli::printer::Printable;
use crate::cli::{Context, Printer, args};
use crate::{HotThread, PoolShare, ProfileOptions, report};

/// A thread that uses 2% of a core gets five samples in a second.
const RATE: NonZeroU32 = NonZeroU32::new(250).unwrap();

#[derive(clap::Args)]
pub struct Args {
    /// Show this many threads
    #[arg(short, value_name = "N", default_value = "10")]
    number: usize,
    /// Measure for this long
    #[arg(long, value_name = "DUR", default_value = "1s", value_parser = args::duration)]
    interval: Duration,
    /// Measure and print this many times
    #[arg(long, value_name = "N", default_value = "1")]
    count: NonZeroU64,
    /// Read the stacks from the JVM's memory or fail, and never ask it
    #[arg(short = 'F', long)]
    force: bool,
}

#[derive(Serialize)]
struct Round {
    pid: u32,
    cpu_percent: f64,
    pools: Vec<PoolShare>,
    threads: Vec<HotThread>,
    from_memory: bool,
    #[serde(skip)]
    summary: String,
    #[serde(skip)]
    is_first: bool,
}

impl Args {
    pub fn repeat(&self, context: &Context, printer: &mut Printer) -> Result<()> {
        let jvm = context.jvm()?;
        for round in 0..self.count.get() {
            let mut profile = jvm.profile(ProfileOptions {
                duration: self.interval,
                rate: RATE,
                force: self.force,
                risk_freeze: self.force,
                ..ProfileOptions::default()
            })?;
            jvm.client().options.cancel.check()?;
            let mut threads = std::mem::take(&mut profile.threads);
            if threads.is_empty() {
                let note = "no thread used measurable CPU time";
                context.console.tell_terminal(note);
            }
            threads.truncate(self.number);
            printer.print(Round {
                pid: jvm.pid(),
                summary: report::profile::headline(&profile),
                cpu_percent: profile.cpu_percent,
                pools: profile.pools,
                threads,
                from_memory: profile.from_memory,
                is_first: round == 0,
            })?;
        }
        Ok(())
    }
}

impl Printable for Round {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        if !self.is_first {
            writeln!(out)?;
        }
        writeln!(out, "{}", self.summary)?;
        write!(out, "{}", report::hot_threads::table(&self.threads))
    }
}
