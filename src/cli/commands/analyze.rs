use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use crate::report::text::Emphasis;
use crate::{Analyzer, Error, FoldedStacks, PendingFile, Report, Snapshot};
use anstyle::{AnsiColor, Style};
use anyhow::{Result, bail};
use serde_json::json;

use crate::cli::Context;
use crate::cli::failure::{Exit, Usage};

const DEADLOCK: u8 = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Dumps, logs or bundles, oldest first, in place of a target; - is stdin
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Exit with 10 if there is a deadlock, and with 1 if the locks could not be read
    #[arg(long)]
    check: bool,
    /// Also write a page with pictures and every stack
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
    pub fn run(self, context: &mut Context) -> Result<()> {
        if self.files.is_empty() == context.target.is_none() {
            bail!(Usage::new(
                "analyze takes either a target or files",
                "run `rattach <TARGET> analyze` or `rattach analyze <FILE>...`"
            ));
        }
        let page = self.html.as_deref().map(create_page).transpose()?;
        let (mut analyzer, mut folded) = (Analyzer::default(), FoldedStacks::default());
        let subject = self.gather(context, |dump| {
            if self.folded {
                folded.add(&dump);
            }
            analyzer.add(dump);
        })?;
        let analysis = analyzer.finish();
        if let Some(page) = page {
            Report::new(&analysis)
                .write_html(&subject, BufWriter::new(page.file()))
                .map_err(Error::Output)?;
            page.commit()?;
        }
        let printed = match self.folded {
            true => context.print(json!({"folded": folded}), |out| write!(out, "{folded}")),
            false => context.print(&analysis, |out| {
                Report::new(&analysis).lines().iter().try_for_each(|line| {
                    out.styled(style(line.emphasis), &line.text)
                        .and_then(|()| writeln!(out))
                })
            }),
        };
        if self.folded && analysis.incomplete {
            context
                .console
                .note("the dump is incomplete: it was cut off");
        }
        let has_deadlock = !analysis.deadlocks.is_empty();
        let has_read_locks = analysis.last.coverage.monitors;
        // The process is about to end, and freeing a large dump piece by piece would take a fifth of its time.
        std::mem::forget(analysis);
        // `| head` must not hide the verdict.
        let was_read = printed
            .as_ref()
            .err()
            .and_then(|error| error.downcast_ref::<io::Error>())
            .is_none_or(|cause| cause.kind() == io::ErrorKind::BrokenPipe);
        if self.check && has_deadlock && was_read {
            bail!(Exit(DEADLOCK));
        }
        if self.check && !has_read_locks && was_read {
            bail!("no deadlock was looked for: the dump does not show the locks");
        }
        printed
    }

    /// Hands over every dump, and says what they are of.
    fn gather(&self, context: &Context, mut each: impl FnMut(Snapshot)) -> Result<String> {
        if self.files.is_empty() {
            let jvm = context.jvm()?;
            each(if self.force {
                jvm.forced_threads()
            } else {
                jvm.threads_for_analysis()
            }?);
            return Ok(format!("{} (pid {})", jvm.main()?, jvm.pid()));
        }
        for path in &self.files {
            let mut found = false;
            let read = open(path).and_then(|input| {
                crate::read_dumps(input, |dump| {
                    found = true;
                    each(dump);
                })
            });
            match (
                read,
                path.to_str().and_then(|name| name.parse::<u32>().ok()),
            ) {
                (Err(_), Some(pid)) => {
                    bail!(Usage::new(
                        "the target comes before the command",
                        format!("try `rattach {pid} analyze`")
                    ))
                }
                (Err(cause), None) => bail!(Error::BadFile {
                    path: path.clone(),
                    cause
                }),
                _ if !found => {
                    bail!(Error::NoThreadDump {
                        path: if path == "-" {
                            "stdin".into()
                        } else {
                            path.clone()
                        }
                    })
                }
                _ => {}
            }
        }
        Ok(self
            .files
            .last()
            .and_then(|path| path.file_name())
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned())
    }
}

fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if path == "-" {
        Box::new(io::stdin().lock())
    } else {
        Box::new(File::open(path)?)
    })
}

/// Replaces an earlier page, but nothing else: in `analyze --html *.txt` the first file is a dump.
fn create_page(path: &Path) -> crate::Result<PendingFile> {
    let is_page = path.extension().is_some_and(|extension| {
        extension.eq_ignore_ascii_case("html") || extension.eq_ignore_ascii_case("htm")
    });
    PendingFile::create(
        path,
        is_page || path.metadata().is_ok_and(|file| file.len() == 0),
    )
}

fn style(emphasis: Emphasis) -> Style {
    match emphasis {
        Emphasis::Alarm => AnsiColor::Red.on_default().bold(),
        Emphasis::Warning => AnsiColor::Yellow.on_default().bold(),
        Emphasis::Heading => Style::new().bold(),
        Emphasis::Plain => Style::new(),
    }
}
