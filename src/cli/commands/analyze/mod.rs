//! `analyze`: findings in the threads of a JVM, or in dumps from files.

mod input;
mod result;

use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::cli::Context;
use crate::cli::failure::Usage;
use crate::sys::pending_file::PendingFile;
use crate::{Analyzer, Error, FoldedStacks, Report, Snapshot};
use result::Analyzed;
pub use result::style;

#[derive(clap::Args)]
pub struct Args {
    /// Dumps, logs or bundles, oldest first, in place of a target; - is stdin
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Exit with 10 if there is a deadlock, and with 1 if one could have been missed
    ///
    /// That is so if the locks could not be read, the dump is cut off, or only some of the virtual
    /// threads could be read.
    #[arg(long)]
    check: bool,
    /// Also write a page with pictures and every stack
    ///
    /// The page is one self-contained file.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print the stacks for a flame-graph tool instead
    #[arg(long)]
    folded: bool,
    /// Read the JVM's memory instead of asking it
    #[arg(short = 'F', long, conflicts_with = "files")]
    force: bool,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<Analyzed> {
        let has_jvm = context.target.is_some() || context.global.core.is_some();
        if self.files.is_empty() != has_jvm {
            bail!(Usage::new(
                "analyze takes either a target or files",
                "run `rattach <TARGET> analyze` or `rattach analyze <FILE>...`"
            ));
        }
        let page = match &self.html {
            Some(path) => Some(create_page(path)?),
            None => None,
        };
        let mut analyzer = Analyzer::default();
        let mut folded = self.folded.then(FoldedStacks::default);
        let add = |dump: Snapshot| {
            if let Some(folded) = &mut folded {
                folded.add(&dump);
            }
            analyzer.add(dump);
        };
        let subject = if let Some(core) = context.core()? {
            input::read_core(core, add)?
        } else if self.files.is_empty() {
            input::read_jvm(&context.jvm()?, self.force, add)?
        } else {
            input::read_files(&self.files, &context.console, add)?
        };
        let analysis = analyzer.finish();

        if let Some(page) = page {
            let out = BufWriter::new(page.file());
            let report = Report::new(&analysis);
            report.write_html(&subject, out).map_err(Error::Output)?;
            page.commit()?;
        }
        Ok(Analyzed {
            analysis,
            folded,
            check: self.check,
        })
    }
}

/// Replaces an earlier page, but nothing else: in `analyze --html *.txt` the first file is a dump.
fn create_page(path: &Path) -> crate::Result<PendingFile> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_page = extension == "html" || extension == "htm";
    let is_empty = path.metadata().is_ok_and(|file| file.len() == 0);
    PendingFile::create(path, is_page || is_empty)
}
