use std::io::Write;
use std::path::PathBuf;

use crate::{CollectOptions, Error, HeldSignals, Outcome};
use anyhow::Result;
use serde_json::json;

use crate::cli::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write the bundle [default: main class, pid and time]
    #[arg(short, long, value_name = "FILE.tar.gz")]
    output: Option<PathBuf>,
    /// Add a heap dump, which holds every secret that the JVM does
    #[arg(long)]
    heap: bool,
    /// Add the class histogram of a large heap too, which pauses the JVM for up to 2 s a gigabyte
    #[arg(long)]
    histogram: bool,
    /// Keep all properties, options, arguments and environment variables
    #[arg(long)]
    no_redact: bool,
}

impl Args {
    pub fn run(self, context: &mut Context) -> Result<()> {
        let jvm = context.jvm()?;
        let path = self.output.map_or_else(
            || super::default_name(&jvm).map(|name| format!("{name}.tar.gz").into()),
            Ok,
        )?;
        if self.heap {
            context
                .console
                .note("a heap dump holds everything in the JVM's memory, secrets included");
        }
        // After Ctrl-C the path of what was gathered is still printed.
        let _held = HeldSignals::begin()?;
        let bundle = jvm.collect(
            &path,
            CollectOptions {
                heap: self.heap,
                histogram: self.histogram,
                keep_secrets: self.no_redact,
                is_hung: false,
            },
        )?;
        context.console.clear_progress();
        for step in bundle
            .steps
            .iter()
            .filter(|step| step.outcome == Outcome::Failed && !context.global.json)
        {
            context.console.note(format_args!(
                "step {} failed: {}",
                step.name,
                step.reason.as_deref().unwrap_or_default()
            ));
        }
        if bundle
            .steps
            .iter()
            .any(|step| step.name == "histogram" && step.outcome == Outcome::Skipped)
        {
            context.console.tell_terminal(
                "the bundle has no class histogram; --histogram adds it, at the cost of a pause",
            );
        }
        let path = std::path::absolute(&path).unwrap_or(path);
        context.print(
            json!({"path": path.to_string_lossy(), "bytes": bundle.bytes, "steps": bundle.steps}),
            |out| writeln!(out, "{}", path.display()),
        )?;
        bundle
            .shortfall
            .filter(|error| !matches!(error, Error::Interrupted))
            .map_or(Ok(()), |error| Err(error.into()))
    }
}
