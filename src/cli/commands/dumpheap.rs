//! `dumpheap`: a heap dump in a file of the caller's, or on standard output.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use serde::Serialize;

use super::files;
use crate::cli::Context;
use crate::cli::args::duration;
use crate::cli::failure::{Exit, Usage, exit_code, is_closed_pipe};
use crate::cli::output::{Output, size};
use crate::cli::printer::Printable;
use crate::{CoreFile, HeapDumpOptions};

#[derive(clap::Args)]
pub struct Args {
    /// Where to write it, or - for stdout [default: main class, pid and time]
    file: Option<PathBuf>,
    /// The gzip level that jattach takes here
    #[arg(hide = true, value_parser = clap::value_parser!(u8).range(1..=9))]
    level: Option<u8>,
    /// Include garbage, and skip the full GC
    ///
    /// Without this option, a full GC comes first.
    #[arg(long)]
    all: bool,
    /// Read the heap from the JVM's memory, with a short pause and no GC
    ///
    /// The memory is copied to disk while the JVM runs, and the JVM is stopped only for the pages
    /// that have changed. This also works when it is hung or cannot be attached. It needs the right
    /// to ptrace, and G1, Parallel or Serial.
    #[arg(short = 'F', long, conflicts_with = "all")]
    force: bool,
    /// With --force, release the JVM and fail rather than pause it for longer [default: 5s]
    #[arg(long, value_name = "DUR", requires = "force", value_parser = duration)]
    max_pause: Option<Duration>,
    /// Compress it; a name that ends in .gz implies this
    #[arg(long)]
    gzip: bool,
    /// Zero every value, and keep only the objects, their sizes and their references
    ///
    /// Strings, arrays and primitive fields are all zeros. The names of classes, fields and
    /// methods stay.
    #[arg(long)]
    redact: bool,
    /// Replace an existing file
    ///
    /// The old file stays unless the new dump succeeds.
    #[arg(long)]
    overwrite: bool,
    /// Take the dump even if a freeze of rattach's container would keep the JVM paused
    ///
    /// Under cgroup v1, a sidecar otherwise has the JVM write a file of its own first, which needs
    /// room in the JVM's container, and refuses --force.
    #[arg(long)]
    risk_freeze: bool,
}

#[derive(Serialize)]
pub struct Dumped {
    #[serde(serialize_with = "files::lossy")]
    path: PathBuf,
    bytes: u64,
    redacted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pause_millis: Option<u64>,
}

impl Args {
    pub fn is_to_stdout(&self) -> bool {
        self.file
            .as_ref()
            .is_some_and(|file| file.as_os_str() == "-")
    }

    pub fn stream(&self, context: &Context, out: &mut Output) -> Result<()> {
        if out.is_terminal() {
            bail!(Usage::new(
                "a heap dump is binary, and stdout is a terminal",
                "redirect it, or name a file"
            ));
        }
        if context.global.json {
            bail!(Usage::new(
                "stdout cannot carry both a heap dump and JSON",
                "name a file, or drop --json"
            ));
        }
        let outcome = match self.core(context)? {
            Some(mut core) => core.dump_heap_to(out, self.options(context)),
            None => context.jvm()?.dump_heap_to(out, self.options(context)),
        };
        match outcome {
            Ok(_) => {
                context.console.clear_progress();
                context.console.report_pause();
                Ok(())
            }
            // Part of a heap dump is of no use to anyone, so a closed pipe is quiet but no success.
            Err(error) if is_closed_pipe(&error) => bail!(Exit(exit_code(error.kind()))),
            Err(error) => bail!(error),
        }
    }

    pub fn run(&self, context: &Context) -> Result<Dumped> {
        let (path, bytes);
        if let Some(mut core) = self.core(context)? {
            let options = self.options(context);
            path = self.path(options, || Ok(format!("core-{}", core.pid())))?;
            bytes = core.dump_heap(&path, options)?;
        } else {
            let jvm = context.jvm()?;
            let options = self.options(context);
            path = self.path(options, || files::default_name(&jvm))?;
            bytes = jvm.dump_heap(&path, options)?;
        }
        let console = &context.console;
        console.clear_progress();
        let pause_millis = console.report_pause();
        console.tell_terminal(format_args!("wrote {}", size(bytes)));
        Ok(Dumped {
            path: files::absolute(path),
            bytes,
            redacted: self.redact,
            pause_millis,
        })
    }

    fn core(&self, context: &Context) -> Result<Option<CoreFile>> {
        if self.all && context.global.core.is_some() {
            bail!(Usage::new(
                "a dump from a core has only the reachable objects",
                "drop --all"
            ));
        }
        context.core()
    }

    fn path(
        &self,
        options: HeapDumpOptions,
        name: impl FnOnce() -> Result<String>,
    ) -> Result<PathBuf> {
        let extension = if options.gzip { "hprof.gz" } else { "hprof" };
        Ok(match &self.file {
            Some(path) => path.clone(),
            None => format!("{}.{extension}", name()?).into(),
        })
    }

    fn options(&self, context: &Context) -> HeapDumpOptions {
        let extension = self.file.as_deref().and_then(Path::extension);
        HeapDumpOptions {
            objects: super::objects(
                self.all || self.force || context.global.core.is_some(),
                context,
            ),
            gzip: self.gzip || self.level.is_some() || extension == Some("gz".as_ref()),
            redact: self.redact,
            overwrite: self.overwrite,
            risk_freeze: self.risk_freeze,
            force: self.force,
            max_pause: self
                .max_pause
                .unwrap_or(HeapDumpOptions::default().max_pause),
        }
    }
}

impl Printable for Dumped {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        writeln!(out, "{}", self.path.display())
    }
}
