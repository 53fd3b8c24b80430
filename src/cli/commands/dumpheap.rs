use std::io::Write;
use std::path::PathBuf;

use crate::HeapDumpOptions;
use anyhow::{Result, bail};
use serde_json::json;

use crate::cli::Context;
use crate::cli::failure::{self, Exit, Usage};
use crate::cli::output::size;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write it, or - for stdout [default: main class, pid and time]
    file: Option<PathBuf>,
    /// The gzip level that jattach takes here
    #[arg(hide = true, value_parser = clap::value_parser!(u8).range(1..=9))]
    level: Option<u8>,
    /// Include garbage, and skip the full GC
    #[arg(long)]
    all: bool,
    /// Compress it; a name that ends in .gz implies this
    #[arg(long)]
    gzip: bool,
    /// Replace an existing file
    #[arg(long)]
    overwrite: bool,
}

impl Args {
    pub fn run(self, context: &mut Context) -> Result<()> {
        let to_stdout = self
            .file
            .as_ref()
            .is_some_and(|file| file.as_os_str() == "-");
        if to_stdout && context.out.is_terminal() {
            bail!(Usage::new(
                "a heap dump is binary, and stdout is a terminal",
                "redirect it, or name a file"
            ));
        }
        if to_stdout && context.global.json {
            bail!(Usage::new(
                "stdout cannot carry both a heap dump and JSON",
                "name a file, or drop --json"
            ));
        }
        let jvm = context.jvm()?;
        let gzip = self.gzip
            || self.level.is_some()
            || self
                .file
                .as_ref()
                .is_some_and(|file| file.extension() == Some("gz".as_ref()));
        let options = HeapDumpOptions {
            objects: super::objects(self.all, context),
            gzip,
            overwrite: self.overwrite,
        };
        if to_stdout {
            return match jvm.dump_heap_to(&mut context.out, options) {
                // Part of a heap dump is of no use to anyone, so this is quiet but no success.
                Err(error) if failure::is_closed_pipe(&error) => {
                    bail!(Exit(failure::code(error.kind())))
                }
                outcome => Ok(outcome.map(drop)?),
            };
        }
        let path = match self.file {
            Some(path) => path,
            None => format!(
                "{}.hprof{}",
                super::default_name(&jvm)?,
                if gzip { ".gz" } else { "" }
            )
            .into(),
        };
        let bytes = jvm.dump_heap(&path, options)?;
        let path = std::path::absolute(&path).unwrap_or(path);
        context.console.clear_progress();
        context
            .console
            .tell_terminal(format_args!("wrote {}", size(bytes)));
        context.print(
            json!({"path": path.to_string_lossy(), "bytes": bytes}),
            |out| writeln!(out, "{}", path.display()),
        )
    }
}
