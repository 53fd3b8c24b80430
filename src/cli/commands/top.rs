use std::io::Write;
use std::num::NonZeroU64;
use std::time::Duration;

use crate::HotThread;
use anyhow::Result;
use serde_json::json;

use crate::cli::{Context, args};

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

impl Args {
    pub fn run(self, context: &mut Context) -> Result<()> {
        let jvm = context.jvm()?;
        // A wrong target should not cost an interval.
        jvm.ensure_hotspot()?;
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
                context
                    .console
                    .tell_terminal("no thread used measurable CPU time");
            }
            threads.truncate(self.number);
            let gap = if round > 0 { "\n" } else { "" };
            context.print(
                json!({"pid": jvm.pid(), "threads": threads, "from_memory": from_memory}),
                |out| write!(out, "{gap}{}", HotThread::table(&threads)),
            )?;
        }
        Ok(())
    }
}
