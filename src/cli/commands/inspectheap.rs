use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::cli::output::one_line;
use crate::cli::{Context, args};

#[derive(clap::Args)]
pub struct Args {
    /// Include garbage, and skip the full GC
    #[arg(long)]
    all: bool,
    /// Show only the first N classes
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Take two histograms this far apart, and rank the classes by growth
    #[arg(long, value_name = "DUR", value_parser = args::duration)]
    diff: Option<Duration>,
}

impl Args {
    pub fn run(self, context: &mut Context) -> Result<()> {
        let jvm = context.jvm()?;
        let objects = super::objects(self.all, context);
        if !context.global.json && self.top.is_none() && self.diff.is_none() {
            return Ok(jvm.inspect_heap(objects, &mut context.out)?);
        }
        let mut histogram = jvm.histogram(objects)?;
        if let Some(gap) = self.diff {
            context.console.tell_terminal(format_args!(
                "waiting {} for the second histogram",
                humantime::format_duration(gap)
            ));
            jvm.sleep(gap)?;
            histogram = jvm.histogram(objects)?.growth_since(&histogram);
        }
        histogram.classes.truncate(self.top.unwrap_or(usize::MAX));
        let figure = |number: i64| {
            if self.diff.is_some() {
                format!("{number:+}")
            } else {
                number.to_string()
            }
        };
        context.print(json!({"classes": histogram.classes}), |out| {
            writeln!(out, "{:>14} {:>12}  CLASS", "BYTES", "INSTANCES")?;
            let mut classes = histogram.classes.iter();
            classes.try_for_each(|class| {
                writeln!(
                    out,
                    "{:>14} {:>12}  {}",
                    figure(class.bytes),
                    figure(class.instances),
                    one_line(&class.name)
                )
            })
        })
    }
}
