//! `dumpheap`: a heap dump in a file of the caller's, or on standard output.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::Serialize;

use super::files;
use crate::cli::Context;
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
    /// room in the JVM's container.
    #[arg(long)]
    risk_freeze: bool,
}

#[derive(Serialize)]
pub struct Dumped {
    #[serde(serialize_with = "files::lossy")]
    path: PathBuf,
    bytes: u64,
    redacted: bool,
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
            Ok(_) => Ok(()),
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
        console.tell_terminal(format_args!("wrote {}", size(bytes)));
        Ok(Dumped {
            path: files::absolute(path),
            bytes,
            redacted: self.redact,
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
            objects: super::objects(self.all || context.global.core.is_some(), context),
            gzip: self.gzip || self.level.is_some() || extension == Some("gz".as_ref()),
            redact: self.redact,
            overwrite: self.overwrite,
            risk_freeze: self.risk_freeze,
        }
    }
}

impl Printable for Dumped {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        writeln!(out, "{}", self.path.display())
    }
}
