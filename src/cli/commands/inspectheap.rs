//! `inspectheap`: the class histogram, or its growth.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::holders::{Held, volunteer_for_oom_killer};
use crate::ClassUsage;
use crate::cli::output::{Output, one_line};
use crate::cli::printer::Printable;
use crate::cli::{Context, args};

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
    /// This takes a heap dump into a temporary file that has no name.
    #[arg(long, conflicts_with = "diff")]
    pub holders: bool,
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
        volunteer_for_oom_killer();
        let mut heap = context.jvm()?.holders(super::objects(self.all, context))?;
        if let Some(top) = self.top {
            heap.holders.truncate(top);
        }
        Ok(Held::new(heap))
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
