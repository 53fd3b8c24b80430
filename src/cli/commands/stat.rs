use std::io::Write;
use std::num::NonZeroU64;
use std::time::Duration;

use crate::Stats;
use anyhow::Result;

use crate::cli::output::{or_dash, size};
use crate::cli::{Context, args};

#[derive(clap::Args)]
pub struct Args {
    /// Repeat this often, as in 500ms or 10s
    #[arg(value_parser = args::duration)]
    interval: Option<Duration>,
    /// Stop after this many lines [default: when the JVM exits]
    count: Option<NonZeroU64>,
}

impl Args {
    pub fn run(self, context: &mut Context) -> Result<()> {
        let jvm = context.jvm()?;
        for line in 1.. {
            let stats = jvm.stats()?;
            context.print(&stats, |out| {
                let (mut header, mut row) = (String::new(), String::new());
                for (name, width, value) in columns(&stats) {
                    header += &format!(" {name:>width$}");
                    row += &format!(" {:>width$}", or_dash(value));
                }
                if line == 1 {
                    writeln!(out, "{header}\n{row}")
                } else {
                    writeln!(out, "{row}")
                }
            })?;
            match self
                .interval
                .filter(|_| self.count.is_none_or(|count| line < count.get()))
                .map(|interval| jvm.sleep(interval))
            {
                Some(Err(crate::Error::Exited { .. })) if self.count.is_none() => break,
                Some(slept) => slept?,
                None => break,
            }
        }
        Ok(())
    }
}

/// The columns of `jstat -gcutil`, then our own.
fn columns(stats: &Stats) -> [(&'static str, usize, Option<String>); 17] {
    let percent = |name, value: Option<f64>| (name, 6, value.map(|value| format!("{value:.2}")));
    let seconds = |name, value: Option<f64>| (name, 7, value.map(|value| format!("{value:.3}")));
    let count = |name: &'static str, value: Option<u64>| {
        (
            name,
            name.len().max(5),
            value.map(|value| value.to_string()),
        )
    };
    [
        percent("S0", stats.survivor0_percent),
        percent("S1", stats.survivor1_percent),
        percent("E", stats.eden_percent),
        percent("O", stats.old_percent),
        percent("M", stats.metaspace_percent),
        percent("CCS", stats.class_space_percent),
        count("YGC", stats.young_gcs),
        seconds("YGCT", stats.young_gc_seconds),
        count("FGC", stats.full_gcs),
        seconds("FGCT", stats.full_gc_seconds),
        count("CGC", stats.concurrent_gcs),
        seconds("CGCT", stats.concurrent_gc_seconds),
        seconds("GCT", stats.gc_seconds),
        ("HEAP", 7, stats.heap_used.map(size)),
        ("MAX", 7, stats.heap_max.map(size)),
        count("CLASSES", stats.classes),
        count("THREADS", stats.threads),
    ]
}
