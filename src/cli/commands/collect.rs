//! `collect`: one bundle of evidence.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::Serialize;

use super::files;
use crate::cli::Context;
use crate::cli::output::Output;
use crate::cli::printer::Printable;
use crate::{CollectOptions, Error, Outcome, Step};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the bundle [default: main class, pid and time]
    #[arg(short, long, value_name = "FILE.tar.gz")]
    output: Option<PathBuf>,
    /// Add a heap dump, in which every value is zeroed
    #[arg(long)]
    heap: bool,
    /// Add the class histogram of a large heap too, which pauses the JVM for up to 2 s a gigabyte
    ///
    /// By default it is taken only of a heap with at most 24 MB in use.
    #[arg(long)]
    histogram: bool,
    /// Keep all properties, options, arguments and environment variables, and the heap's values
    #[arg(long)]
    no_redact: bool,
}

#[derive(Serialize)]
pub struct Collected {
    #[serde(serialize_with = "files::lossy")]
    path: PathBuf,
    bytes: u64,
    steps: Vec<Step>,
    #[serde(skip)]
    shortfall: Option<Error>,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<Collected> {
        let jvm = context.jvm()?;
        let path = match &self.output {
            Some(path) => path.clone(),
            None => format!("{}.tar.gz", files::default_name(&jvm)?).into(),
        };
        if self.heap && self.no_redact {
            let warning = "a heap dump holds everything in the JVM's memory, secrets included";
            context.console.note(warning);
        }
        let options = CollectOptions {
            heap: self.heap,
            histogram: self.histogram,
            keep_secrets: self.no_redact,
            ..CollectOptions::default()
        };
        let bundle = jvm.collect(&path, options)?;
        context.console.clear_progress();
        context.console.report_pause();
        note_gaps(context, &bundle.steps);
        Ok(Collected {
            path: files::absolute(path),
            bytes: bundle.bytes,
            steps: bundle.steps,
            shortfall: bundle.shortfall,
        })
    }
}

/// Tells the user what the bundle lacks.
fn note_gaps(context: &Context, steps: &[Step]) {
    let console = &context.console;
    for step in steps {
        // The JSON lists the failed steps itself.
        if step.outcome == Outcome::Failed && !context.global.json {
            let reason = step.reason.as_deref().unwrap_or_default();
            console.note(format_args!("step {} failed: {reason}", step.name));
        }
    }
    let is_skipped_histogram =
        |step: &Step| step.name == "histogram" && step.outcome == Outcome::Skipped;
    if steps.iter().any(is_skipped_histogram) {
        console.tell_terminal(
            "the bundle has no class histogram; --histogram adds it, at the cost of a pause",
        );
    }
}

impl Printable for Collected {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        writeln!(out, "{}", self.path.display())
    }

    fn conclude(self, printed: io::Result<()>) -> Result<()> {
        printed?;
        match self.shortfall {
            None | Some(Error::Interrupted) => Ok(()),
            Some(error) => bail!(error),
        }
    }
}
