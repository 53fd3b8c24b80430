//! One module for each command: its arguments, its call into the library, and its value as text.

mod analyze;
mod collect;
mod completions;
mod datadump;
mod doctor;
mod dumpheap;
mod files;
mod holders;
mod inspectheap;
mod jcmd;
mod load;
mod printflag;
mod profile;
mod properties;
mod ps;
mod setflag;
mod stat;
mod threaddump;
mod top;
mod watch;

use anyhow::Result;

use super::{Context, Printer};
use crate::{Jvm, Objects};

#[derive(clap::Subcommand)]
#[command(defer = true, rename_all = "lower")]
pub enum Command {
    /// Print the stack of every thread
    ///
    /// The text is the JVM's own thread dump, byte for byte.
    ThreadDump(threaddump::Args),
    /// Write a heap dump to a path of yours, or to stdout
    ///
    /// The file has mode 0600, and its name appears only once the dump is whole.
    DumpHeap(dumpheap::Args),
    /// Print the class histogram, what grows, or who holds the memory
    InspectHeap(inspectheap::Args),
    /// Print flags
    ///
    /// They are written as they would stand on a command line.
    PrintFlag(printflag::Args),
    /// Set a flag, and print its new value
    ///
    /// The value that is printed has been read back from the JVM.
    SetFlag(setflag::Args),
    /// Print the system properties, or one value
    ///
    /// Their escapes are decoded.
    Properties(properties::Args),
    /// Print the properties that the JVM keeps for tools, or one value
    #[command(name = "agentProperties")]
    AgentProperties(properties::Args),
    /// Make the JVM print a thread dump on its own stdout
    DataDump,
    /// Load a .jar or .so agent
    ///
    /// The agent is checked first, and is copied in if the JVM cannot read it.
    Load(load::Args),
    /// Run a diagnostic command; `jcmd help` lists them
    ///
    /// Every word after jcmd goes to the JVM.
    Jcmd(jcmd::Args),
    /// Tell whether the JVM can be attached, and if not, what to do
    ///
    /// It shows each condition for an attach, and changes nothing in the JVM.
    Doctor,
    /// Print heap, GC, class and thread counters
    ///
    /// The columns are those of `jstat -gcutil`, and then the heap, classes and threads.
    Stat(stat::Args),
    /// Show the threads that use CPU now, with the stacks in which they use it
    Top(top::Args),
    /// Sample the stacks, and show where the time goes
    ///
    /// It loads nothing into the JVM and causes no safepoint. Ctrl-C ends it early, and it still
    /// reports.
    Profile(profile::Args),
    /// Name the cause of an outage, from a JVM or from files
    ///
    /// It shows the vital signs, the findings with the worst first, and the stacks in groups. In a
    /// heap dump it finds who holds the memory.
    Analyze(analyze::Args),
    /// Write one bundle of evidence for a ticket, with secrets masked
    ///
    /// The file has mode 0600. No GC is forced.
    Collect(collect::Args),
    /// Heartbeat the JVM, and collect when it hangs, thrashes, crashes or crosses a line
    ///
    /// It prints a line for each change of state, and collects once for each episode. It ends when
    /// the JVM exits, or if the target is a name, follows its restart.
    Watch(watch::Args),
    /// List the JVMs, containers included
    ///
    /// It shows those that the caller can see, and sends no signal.
    Ps(ps::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

impl Command {
    pub fn reads_cores(&self) -> bool {
        match self {
            Self::ThreadDump(_) | Self::DumpHeap(_) | Self::Analyze(_) | Self::PrintFlag(_) => true,
            Self::InspectHeap(args) => args.holders,
            _ => false,
        }
    }

    pub fn run(&self, context: &Context, printer: &mut Printer) -> Result<()> {
        let json = context.global.json;
        match self {
            // These pass on the JVM's own bytes as they arrive.
            Self::ThreadDump(args) if !json => args.stream(context, printer.output()),
            Self::Jcmd(args) if !json => args.stream(context, printer.output()),
            Self::DumpHeap(args) if args.is_to_stdout() => args.stream(context, printer.output()),
            Self::InspectHeap(args) if !json && args.is_verbatim() => {
                args.stream(context, printer.output())
            }

            // These print one value after another.
            Self::Stat(args) => args.repeat(context, printer),
            Self::Top(args) => args.repeat(context, printer),
            Self::Watch(args) => args.repeat(context, printer),

            // These return one value.
            Self::ThreadDump(args) => printer.print_json(args.run(context)?),
            Self::Jcmd(args) => printer.print_json(args.run(context)?),
            Self::DumpHeap(args) => printer.print(args.run(context)?),
            Self::InspectHeap(args) if args.holders => printer.print(args.find_holders(context)?),
            Self::InspectHeap(args) => printer.print(args.run(context)?),
            Self::PrintFlag(args) if !json && args.needs_only_values(context) => {
                printer.print(args.look_up_values(context)?)
            }
            Self::PrintFlag(args) => printer.print(args.run(context)?),
            Self::SetFlag(args) => printer.print(args.run(context)?),
            Self::Properties(args) => printer.print(args.run(context, Jvm::properties)?),
            Self::AgentProperties(args) => printer.print(args.run(context, Jvm::agent_properties)?),
            Self::DataDump => printer.print(datadump::run(context)?),
            Self::Load(args) => printer.print(args.run(context)?),
            Self::Doctor => printer.print(doctor::run(context)?),
            Self::Analyze(args) => printer.print(args.run(context)?),
            Self::Profile(args) => printer.print(args.run(context)?),
            Self::Collect(args) => printer.print(args.run(context)?),
            Self::Ps(args) => printer.print(args.run(context)?),
            Self::Completions(args) => printer.print(args.run()),
        }
    }
}

/// Reads `--all`, and warns of the pause that comes without it.
fn objects(all: bool, context: &Context) -> Objects {
    if all {
        return Objects::All;
    }
    let warning = "the JVM runs a full GC first; --all skips it and includes garbage";
    context.console.tell_terminal(warning);
    Objects::Live
}
