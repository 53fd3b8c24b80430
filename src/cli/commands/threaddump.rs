use anyhow::Result;
use rattach::ThreadDumpOptions;

use crate::cli::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Add the owners of java.util.concurrent locks
    #[arg(short, long)]
    locks: bool,
    /// Add each thread's allocation and class counts (JDK 11 and later)
    #[arg(short, long)]
    extended: bool,
}

impl Args {
    pub fn run(self, context: &mut Context) -> Result<()> {
        let options = ThreadDumpOptions { locks: self.locks, extended: self.extended };
        Ok(context.jvm()?.thread_dump(options, &mut context.out)?)
    }
}
