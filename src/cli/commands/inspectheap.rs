//! `inspectheap`: the class histogram, or its growth.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;

use super::holders::{Held, volunteer_for_oom_killer};
use crate::cli::failure::Usage;
use crate::cli::output::{Output, one_line};
use crate::cli::printer::Printable;
use crate::cli::{Context, args};
use crate::{ClassUsage, HeapDumpOptions, Objects};

#[derive(clap::Args)]
pub struct Args {
    /// Include garbage, and skip the full GC
    #[arg(long)]
    all: bool,
    /// Show only the first N classes or holders
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Take two histograms this far apart, and rank the classes by growth
    #[arg(long, value_name = "DUR", value_parser = args::duration)]
    diff: Option<Duration>,
    /// Name the few objects that retain most of the heap, each with its path from a root
    ///
    /// This takes a heap dump into a temporary file that has no name: as `dumpheap --force` does if
    /// that is possible, and else by the JVM's own writer.
    #[arg(long, conflicts_with = "diff")]
    pub holders: bool,
    /// With --holders, fail rather than let the JVM write the dump
    #[arg(short = 'F', long, requires = "holders", conflicts_with = "all")]
    force: bool,
    /// With --holders, the longest pause for a dump from memory [default: 5s]
    ///
    /// This implies --force, since nothing bounds the pause of the JVM's own writer.
    #[arg(long, value_name = "DUR", requires = "holders", value_parser = args::duration)]
    max_pause: Option<Duration>,
}

#[derive(Serialize)]
pub struct Classes {
    classes: Vec<ClassUsage>,
    #[serde(skip)]
    is_growth: bool,
}

impl Args {
    /// Whether the JVM's own table is wanted, as it is.
    pub fn is_verbatim(&self) -> bool {
        self.top.is_none() && self.diff.is_none() && !self.holders
    }

    pub fn stream(&self, context: &Context, out: impl Write + Send) -> Result<()> {
        let jvm = context.jvm()?;
        Ok(jvm.inspect_heap(super::objects(self.all, context), out)?)
    }

    pub fn find_holders(&self, context: &Context) -> Result<Held> {
        if self.top == Some(0) {
            bail!(Usage::new("--top 0 would show no holder", "give 1 or more"));
        }
        volunteer_for_oom_killer();
        let usual = HeapDumpOptions::default();
        let options = HeapDumpOptions {
            objects: if self.all {
                Objects::All
            } else {
                Objects::Live
            },
            force: self.force || self.max_pause.is_some(),
            max_pause: self.max_pause.unwrap_or(usual.max_pause),
            ..usual
        };
        let mut heap = match context.core()? {
            Some(mut core) => core.holders()?,
            None => context.jvm()?.holders(options)?,
        };
        if let Some(top) = self.top {
            heap.holders.truncate(top);
        }
        context.console.clear_progress();
        Ok(Held::new(heap, context.console.report_pause()))
    }

    pub fn run(&self, context: &Context) -> Result<Classes> {
        let jvm = context.jvm()?;
        let objects = super::objects(self.all, context);
        let mut histogram = jvm.histogram(objects)?;
        if let Some(gap) = self.diff {
            context.console.tell_terminal(format_args!(
                "waiting {} for the second histogram",
                humantime::format_duration(gap)
            ));
            jvm.sleep(gap)?;
            histogram = jvm.histogram(objects)?.growth_since(&histogram);
        }
        if let Some(top) = self.top {
            histogram.classes.truncate(top);
        }
        Ok(Classes {
            classes: histogram.classes,
            is_growth: self.diff.is_some(),
        })
    }
}

impl Printable for Classes {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        writeln!(out, "{:>14} {:>12}  CLASS", "BYTES", "INSTANCES")?;
        for class in &self.classes {
            let name = one_line(&class.name);
            if self.is_growth {
                writeln!(out, "{:>+14} {:>+12}  {name}", class.bytes, class.instances)?;
            } else {
                writeln!(out, "{:>14} {:>12}  {name}", class.bytes, class.instances)?;
            }
        }
        Ok(())
    }
}
