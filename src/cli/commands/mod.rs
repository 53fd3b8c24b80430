//! One file for each command: its arguments, its call into the library, and how it prints.

mod analyze;
mod collect;
mod completions;
mod datadump;
mod doctor;
mod dumpheap;
mod inspectheap;
mod jcmd;
mod load;
mod printflag;
mod properties;
mod ps;
mod setflag;
mod stat;
mod threaddump;
mod top;
mod watch;

use crate::{Jvm, Objects};
use anyhow::Result;

use super::Context;

#[derive(clap::Subcommand)]
#[command(defer = true, rename_all = "lower")]
pub enum Command {
    /// Print the stack of every thread
    ThreadDump(threaddump::Args),
    /// Write a heap dump to a path of yours, or to stdout
    DumpHeap(dumpheap::Args),
    /// Print the class histogram, or what grows
    InspectHeap(inspectheap::Args),
    /// Print flags
    PrintFlag(printflag::Args),
    /// Set a flag, and print its new value
    SetFlag(setflag::Args),
    /// Print the system properties, or one value
    Properties(properties::Args),
    /// Print the properties that the JVM keeps for tools, or one value
    #[command(name = "agentProperties")]
    AgentProperties(properties::Args),
    /// Make the JVM print a thread dump on its own stdout
    DataDump,
    /// Load a .jar or .so agent
    Load(load::Args),
    /// Run a diagnostic command; `jcmd help` lists them
    Jcmd(jcmd::Args),
    /// Tell whether the JVM can be attached, and if not, what to do
    Doctor,
    /// Print heap, GC, class and thread counters, without attaching
    Stat(stat::Args),
    /// Show the threads that use CPU now, with their stacks
    Top(top::Args),
    /// Find deadlocks, blockers and stuck threads, in a JVM or in files
    Analyze(analyze::Args),
    /// Write one bundle of evidence for a ticket, with secrets masked
    Collect(collect::Args),
    /// Heartbeat the JVM, and collect when it hangs or crosses a line
    Watch(watch::Args),
    /// List the JVMs, containers included
    Ps(ps::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

impl Command {
    pub fn run(self, context: &mut Context) -> Result<()> {
        match self {
            Self::ThreadDump(args) => args.run(context),
            Self::DumpHeap(args) => args.run(context),
            Self::InspectHeap(args) => args.run(context),
            Self::PrintFlag(args) => args.run(context),
            Self::SetFlag(args) => args.run(context),
            Self::Properties(args) => args.run(context, Jvm::properties),
            Self::AgentProperties(args) => args.run(context, Jvm::agent_properties),
            Self::DataDump => datadump::run(context),
            Self::Load(args) => args.run(context),
            Self::Jcmd(args) => args.run(context),
            Self::Doctor => doctor::run(context),
            Self::Stat(args) => args.run(context),
            Self::Top(args) => args.run(context),
            Self::Analyze(args) => args.run(context),
            Self::Collect(args) => args.run(context),
            Self::Watch(args) => args.run(context),
            Self::Ps(args) => args.run(context),
            Self::Completions(args) => args.run(context),
        }
    }
}

/// Reads `--all`, and warns of the pause that comes without it.
fn objects(all: bool, context: &Context) -> Objects {
    if all {
        return Objects::All;
    }
    context
        .console
        .tell_terminal("the JVM runs a full GC first; --all skips it and includes garbage");
    Objects::Live
}

/// The main class or jar, the pid and the time, in characters that are safe in a file name.
fn default_name(jvm: &Jvm) -> Result<String> {
    let main = jvm.main()?;
    let last = main.rsplit('/').next().unwrap_or_default();
    let short = last
        .strip_suffix(".jar")
        .or(last.strip_suffix(".java"))
        .or(last.rsplit('.').next())
        .unwrap_or_default();
    let safe: String = short
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() || "-.".contains(c) {
                c
            } else {
                '_'
            }
        })
        .take(64)
        .collect();
    let time = humantime::format_rfc3339_seconds(std::time::SystemTime::now())
        .to_string()
        .replace([':', '-'], "");
    Ok(format!(
        "{}-{}-{time}",
        Some(safe.trim_start_matches(['-', '.']))
            .filter(|name| !name.is_empty())
            .unwrap_or("jvm"),
        jvm.pid()
    ))
}
