//! `analyze`: findings in the threads of a JVM, or in dumps from files.

mod heap;
mod input;
mod result;

use std::io::BufWriter;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};

use super::files::create_page;
use crate::cli::failure::Usage;
use crate::cli::{Context, args};
use crate::{Analysis, AnalyzeOptions, Analyzer, Error, FoldedStacks, Jvm, Report, Snapshot};
use heap::HeapDumps;
use result::Analyzed;
pub use result::style;

#[derive(clap::Args)]
pub struct Args {
    /// Thread or heap dumps, logs, hs_err files, directories or archives, in place of a target; - is stdin
    ///
    /// Dumps are put in the order of their times. Give files that have none oldest first.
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
    /// How many dumps to take of a live JVM [default: 3, and 1 with --folded]
    #[arg(long, value_name = "N", conflicts_with = "files")]
    count: Option<NonZeroU32>,
    /// The time between those dumps [default: 500ms]
    #[arg(long, value_name = "DUR", value_parser = args::duration, conflicts_with = "files")]
    interval: Option<Duration>,
    /// Take only the classes whose names begin like this for the application's own
    ///
    /// It may be given several times. By default the application is whatever belongs neither to
    /// the JDK nor to a well-known library.
    #[arg(long, value_name = "PREFIX", value_delimiter = ',')]
    app: Vec<String>,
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
        let mut folded = self.folded.then(FoldedStacks::default);
        let fold = |dump: &Snapshot| {
            if let Some(folded) = &mut folded {
                folded.add(dump);
            }
        };
        let (analysis, subject) = if context.target.is_some() {
            self.analyze_jvm(&context.jvm()?, fold)?
        } else {
            self.analyze_files(context, fold)?
        };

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

    /// Gives the analysis and its subject.
    fn analyze_jvm(&self, jvm: &Jvm, each: impl FnMut(&Snapshot)) -> Result<(Analysis, String)> {
        let usual = AnalyzeOptions::default();
        // The counts of a flame graph are then those of threads.
        let usual_count = if self.folded {
            NonZeroU32::MIN
        } else {
            usual.count
        };
        let options = AnalyzeOptions {
            count: self.count.unwrap_or(usual_count),
            interval: self.interval.unwrap_or(usual.interval),
            app: self.app.clone(),
            force: self.force,
            keep_dumps: self.html.is_some(),
        };
        let subject = format!("{} (pid {})", jvm.main()?, jvm.pid());
        Ok((jvm.analyze_each(options, each)?, subject))
    }

    fn analyze_files(
        &self,
        context: &Context,
        mut each: impl FnMut(&Snapshot),
    ) -> Result<(Analysis, String)> {
        if self.count.is_some() || self.interval.is_some() {
            bail!(Usage::new(
                "a core file holds one moment",
                "leave out --count and --interval"
            ));
        }
        let mut analyzer = Analyzer::for_app(self.app.clone());
        if self.html.is_some() {
            analyzer = analyzer.keeping_dumps();
        }
        let add = |dump: Snapshot| {
            each(&dump);
            analyzer.add(dump);
        };
        let mut heap_dumps = HeapDumps::default();
        let wanted = (!self.folded).then_some(&mut heap_dumps);
        let subject = match context.core()? {
            Some(core) => input::read_core(core, add)?,
            None => input::read_files(&self.files, context, wanted, add)?,
        };
        let mut analysis = analyzer.finish();
        heap_dumps.add_holders_to(&mut analysis, context)?;
        Ok((analysis, subject))
    }
}
