//! `stat`: heap, GC, class and thread counters, once or at an interval.

use std::io::{self, Write};
use std::num::NonZeroU64;
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;

use crate::cli::output::{Output, or_dash, size};
use crate::cli::printer::Printable;
use crate::cli::{Context, Printer, args};
use crate::{Error, Stats};

#[derive(clap::Args)]
pub struct Args {
    /// Repeat this often, as in 500ms or 10s
    #[arg(value_parser = args::duration)]
    interval: Option<Duration>,
    /// Stop after this many lines [default: when the JVM exits]
    count: Option<NonZeroU64>,
}

#[derive(Serialize)]
#[serde(transparent)]
struct Sample {
    stats: Stats,
    #[serde(skip)]
    is_first: bool,
}

impl Args {
    pub fn repeat(&self, context: &Context, printer: &mut Printer) -> Result<()> {
        let jvm = context.jvm()?;
        for line in 1.. {
            let stats = jvm.stats()?;
            let is_first = line == 1;
            let has_marks = columns(&stats)
                .iter()
                .any(|column| column.value.ends_with('*'));
            if is_first && has_marks && !context.global.json {
                context.console.tell_terminal("* is as of the last GC");
            }
            printer.print(Sample { stats, is_first })?;
            let Some(interval) = self.interval else {
                break;
            };
            if self.count.is_some_and(|count| count.get() == line) {
                break;
            }
            match jvm.sleep(interval) {
                Ok(()) => {}
                Err(Error::Exited { .. }) if self.count.is_none() => break,
                Err(error) => bail!(error),
            }
        }
        Ok(())
    }
}

impl Printable for Sample {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        let columns = columns(&self.stats);
        if self.is_first {
            for Column { name, width, .. } in &columns {
                write!(out, " {name:>width$}")?;
            }
            writeln!(out)?;
        }
        for Column { value, width, .. } in &columns {
            write!(out, " {value:>width$}")?;
        }
        writeln!(out)
    }
}

struct Column {
    name: &'static str,
    width: usize,
    value: String,
}

impl Column {
    fn marked_if(mut self, is_stale: bool) -> Self {
        if is_stale && self.value != "-" {
            self.value.push('*');
        }
        self
    }
}

fn column(name: &'static str, width: usize, value: Option<impl ToString>) -> Column {
    let value = or_dash(value);
    Column { name, width, value }
}

fn percent(name: &'static str, value: Option<f64>) -> Column {
    column(name, 7, value.map(|value| format!("{value:.2}")))
}

fn seconds(name: &'static str, value: Option<f64>) -> Column {
    column(name, 7, value.map(|value| format!("{value:.3}")))
}

fn count(name: &'static str, value: Option<u64>) -> Column {
    column(name, name.len().max(5), value)
}

/// The columns of `jstat -gcutil`, then our own.
fn columns(stats: &Stats) -> [Column; 17] {
    let is_stale = |field| stats.as_of_last_gc.contains(&field);
    [
        percent("S0", stats.survivor0_percent),
        percent("S1", stats.survivor1_percent),
        percent("E", stats.eden_percent).marked_if(is_stale("eden_percent")),
        percent("O", stats.old_percent).marked_if(is_stale("old_percent")),
        // These are as of the last GC in every JVM, as in jstat, and scripts read them as numbers.
        percent("M", stats.metaspace_percent),
        percent("CCS", stats.class_space_percent),
        count("YGC", stats.young_gcs),
        seconds("YGCT", stats.young_gc_seconds),
        count("FGC", stats.full_gcs),
        seconds("FGCT", stats.full_gc_seconds),
        count("CGC", stats.concurrent_gcs),
        seconds("CGCT", stats.concurrent_gc_seconds),
        seconds("GCT", stats.gc_seconds),
        column("HEAP", 7, stats.heap_used.map(size)).marked_if(is_stale("heap_used")),
        column("MAX", 7, stats.heap_max.map(size)),
        count("CLASSES", stats.classes),
        count("THREADS", stats.threads),
    ]
}
