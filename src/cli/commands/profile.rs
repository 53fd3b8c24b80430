//! `profile`: where the time goes.

use std::io::{self, BufWriter, Write};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::files::create_page;
use crate::cli::output::Output;
use crate::cli::printer::Printable;
use crate::cli::{Context, args};
use crate::report::profile::{ProfileText, write_html};
use crate::{Error, FoldedStacks, Profile, ProfileOptions};

#[derive(clap::Args)]
pub struct Args {
    /// Sample for this long
    #[arg(value_name = "DUR", default_value = "10s", value_parser = args::duration)]
    duration: Duration,
    /// Sample the threads that are inside a task, running or waiting, and not those on a CPU
    #[arg(long)]
    wall: bool,
    /// Sample this many times a second, up to 1000
    #[arg(long, value_name = "HZ", default_value = "100")]
    rate: NonZeroU32,
    /// Also write a page with the flame graph
    ///
    /// The page is one self-contained file.
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Print the stacks for a flame-graph tool instead
    #[arg(long)]
    folded: bool,
    /// Take only the classes whose names begin like this for the application's own
    #[arg(long, value_name = "PREFIX", value_delimiter = ',')]
    app: Vec<String>,
    /// Sample from memory even if cgroup v1 could freeze rattach and not the JVM
    ///
    /// A thread that stood at that moment would stand until rattach is thawed.
    #[arg(long)]
    risk_freeze: bool,
}

#[derive(Serialize)]
pub struct Profiled {
    pid: u32,
    #[serde(flatten)]
    profile: Profile,
    /// The stacks that `--folded` prints in place of the text.
    #[serde(skip_serializing_if = "Option::is_none")]
    folded: Option<FoldedStacks>,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<Profiled> {
        let jvm = context.jvm()?;
        let page = self.html.as_deref().map(create_page).transpose()?;
        // The JVM may be gone by the end.
        let subject = format!("{} (pid {})", jvm.main()?, jvm.pid());
        let length = humantime::format_duration(self.duration);
        (context.console)
            .tell_terminal(format_args!("sampling for {length}; Ctrl-C ends it early"));
        let profile = jvm.profile(ProfileOptions {
            duration: self.duration,
            rate: self.rate,
            wall: self.wall,
            app: self.app.clone(),
            force: false,
            risk_freeze: self.risk_freeze,
        })?;
        if let Some(page) = page {
            write_html(&profile, &subject, BufWriter::new(page.file())).map_err(Error::Output)?;
            page.commit()?;
        }
        Ok(Profiled {
            pid: jvm.pid(),
            folded: self.folded.then(|| FoldedStacks::of_profile(&profile)),
            profile,
        })
    }
}

impl Printable for Profiled {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        match &self.folded {
            Some(folded) => write!(out, "{folded}"),
            None => write!(out, "{}", ProfileText(&self.profile)),
        }
    }
}
