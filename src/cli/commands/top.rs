//! `top`: the threads that use CPU now.

use std::io::{self, Write};
use std::num::NonZeroU64;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use crate::HotThread;
use crate::cli::output::Output;
use crate::cli::printer::Printable;
use crate::cli::{Context, Printer, args};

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
    /// Read the stacks from the JVM's memory instead of asking it
    #[arg(short = 'F', long)]
    force: bool,
}

#[derive(Serialize)]
struct Round {
    pid: u32,
    threads: Vec<HotThread>,
    from_memory: bool,
    #[serde(skip)]
    is_first: bool,
}

impl Args {
    pub fn repeat(&self, context: &Context, printer: &mut Printer) -> Result<()> {
        let jvm = context.jvm()?;
        // A wrong target should not cost an interval.
        jvm.client().ensure_hotspot()?;
        let mut from_memory = self.force;
        for round in 0..self.count.get() {
            let mut threads = jvm.hot_threads(self.interval, || {
                // A JVM that has failed to answer is not asked again.
                if from_memory {
                    return jvm.forced_threads();
                }
                let answer = jvm.threads_by_any_means()?;
                from_memory = answer.from_memory;
                Ok(answer.value)
            })?;
            if threads.is_empty() {
                let note = "no thread used measurable CPU time";
                context.console.tell_terminal(note);
            }
            threads.truncate(self.number);
            printer.print(Round {
                pid: jvm.pid(),
                threads,
                from_memory,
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
        write!(out, "{}", crate::report::hot_threads::table(&self.threads))
    }
}
