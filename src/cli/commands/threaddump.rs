//! `threaddump`: the stack of every thread.

use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use crate::cli::Context;
use crate::{Crash, Deadlock, Snapshot, Thread, ThreadDumpOptions, find_deadlocks};

#[derive(clap::Args)]
pub struct Args {
    /// Add the owners of java.util.concurrent locks
    ///
    /// The JVM walks its heap to find them.
    #[arg(short, long)]
    locks: bool,
    /// Add each thread's allocation and class counts (JDK 11 and later)
    #[arg(short, long, conflicts_with = "force")]
    extended: bool,
    /// Add virtual threads, which an ordinary dump leaves out
    ///
    /// This needs JDK 21 or later. On JDK 25, whose own command for this can crash it, they are
    /// read from its memory.
    #[arg(long = "virtual")]
    virtual_threads: bool,
    /// Read the JVM's memory instead of asking it
    ///
    /// This works when it is stuck, stopped or has attach disabled.
    #[arg(short = 'F', long)]
    force: bool,
}

#[derive(Serialize)]
pub struct Threads {
    pid: u32,
    time: Option<String>,
    vm: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    crash: Option<Crash>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    incomplete: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    during_gc: bool,
    threads: Vec<Thread>,
    deadlocks: Vec<Deadlock>,
}

impl Threads {
    fn new(pid: u32, snapshot: Snapshot) -> Self {
        Self {
            pid,
            deadlocks: find_deadlocks(&snapshot),
            time: snapshot.time,
            vm: snapshot.vm,
            crash: snapshot.crash,
            incomplete: snapshot.incomplete,
            during_gc: snapshot.during_gc,
            threads: snapshot.threads,
        }
    }
}

impl Args {
    pub fn stream(&self, context: &Context, out: impl Write + Send) -> Result<()> {
        if let Some(mut core) = context.core()? {
            return Ok(core.thread_dump(self.options(), out)?);
        }
        let jvm = context.jvm()?;
        jvm.thread_dump(self.options(), out)?;
        if !self.virtual_threads && context.console.reaches_terminal() && jvm.has_virtual_threads()
        {
            let note = "this dump leaves out the virtual threads; --virtual adds them";
            context.console.note(note);
        }
        Ok(())
    }

    pub fn run(&self, context: &Context) -> Result<Threads> {
        if let Some(mut core) = context.core()? {
            return Ok(Threads::new(core.pid(), core.threads(self.options())?));
        }
        let jvm = context.jvm()?;
        Ok(Threads::new(jvm.pid(), jvm.threads(self.options())?))
    }

    fn options(&self) -> ThreadDumpOptions {
        ThreadDumpOptions {
            locks: self.locks,
            extended: self.extended,
            virtual_threads: self.virtual_threads,
            force: self.force,
        }
    }
}
