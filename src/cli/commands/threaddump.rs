use crate::{Deadlock, Thread, ThreadDumpOptions};
use anyhow::Result;
use serde::Serialize;

use crate::cli::Context;

#[derive(clap::Args)]
pub struct Args {
    /// Add the owners of java.util.concurrent locks
    #[arg(short, long)]
    locks: bool,
    /// Add each thread's allocation and class counts (JDK 11 and later)
    #[arg(short, long, conflicts_with = "force")]
    extended: bool,
    /// Add virtual threads, which an ordinary dump leaves out
    #[arg(long = "virtual", conflicts_with = "force")]
    virtual_threads: bool,
    /// Read the JVM's memory instead of asking it
    #[arg(short = 'F', long)]
    force: bool,
}

#[derive(Serialize)]
struct Json<'a> {
    pid: u32,
    time: &'a Option<String>,
    vm: &'a Option<String>,
    threads: &'a [Thread],
    deadlocks: Vec<Deadlock>,
}

impl Args {
    pub fn run(self, context: &mut Context) -> Result<()> {
        let jvm = context.jvm()?;
        let options = ThreadDumpOptions {
            locks: self.locks,
            extended: self.extended,
            virtual_threads: self.virtual_threads,
        };
        let dump = match (context.global.json, self.force) {
            (false, false) => return Ok(jvm.thread_dump(options, &mut context.out)?),
            (false, true) => return Ok(jvm.forced_thread_dump(&mut context.out)?),
            (true, false) => jvm.threads(options)?,
            (true, true) => jvm.forced_threads()?,
        };
        Ok(context.out.json(&Json {
            pid: jvm.pid(),
            time: &dump.time,
            vm: &dump.vm,
            threads: &dump.threads,
            deadlocks: crate::find_deadlocks(&dump),
        })?)
    }
}
