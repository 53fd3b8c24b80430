//! The command line, apart from each command's own arguments.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::error::ErrorKind;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use super::commands::Command;
use super::failure::Usage;
use crate::Target;

const OPTIONS_WITH_VALUES: [&str; 4] = ["--timeout", "--wait", "--core", "--root"];

/// Thread dumps, heap dumps, agents and flags from running HotSpot JVMs, with no JDK
#[derive(Parser)]
#[command(
    version,
    bin_name = "rattach",
    arg_required_else_help = true,
    override_usage = "rattach [OPTIONS] <TARGET> <COMMAND> [ARGS]\n       rattach --core <FILE> [--root <DIR>] threaddump | dumpheap | analyze | printflag\n       rattach ps | analyze <FILE>... | completions <SHELL>",
    after_help = "Example: rattach 4242 threaddump\nExit codes and more: man rattach"
)]
pub struct Cli {
    /// A pid, or part of the main class or jar of exactly one JVM
    pub target: Option<Target>,
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Read a core file in place of a target
    ///
    /// This works with threaddump, dumpheap, inspectheap --holders, analyze and printflag, on a
    /// core from the kernel or from gcore.
    #[arg(long, value_name = "FILE")]
    pub core: Option<PathBuf>,
    /// With --core, look for the JVM's files under this directory
    ///
    /// It stands for / in the paths that the core names, and no link leads out of it.
    #[arg(long, value_name = "DIR")]
    pub root: Option<PathBuf>,
    /// Print JSON, and failures as JSON on stderr
    ///
    /// There is one document, or one a line from a command that repeats.
    #[arg(long)]
    pub json: bool,
    /// Bound the call, as in 500ms, 10s or 2m
    ///
    /// With collect, it bounds each step. By default the handshake has 10 s and a reply 30 s,
    /// except that dumpheap, inspectheap, load and jcmd take as long as they need.
    #[arg(long, value_name = "DUR", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Wait this long for the target to appear and become attachable
    #[arg(long, value_name = "DUR", value_parser = duration)]
    pub wait: Option<Duration>,
    /// Use an existing socket or fail; never send SIGQUIT
    #[arg(long)]
    pub no_signal: bool,
    /// Send SIGQUIT even where rattach cannot see that it is safe
    ///
    /// There is then no check that the signal would reach the JVM's own handler, and a heap that
    /// cannot be seen is taken to have room. The program may exit on the signal.
    #[arg(long, conflicts_with = "no_signal")]
    pub signal: bool,
    /// Show each handshake step with its time
    ///
    /// The steps go to stderr.
    #[arg(short, long)]
    pub verbose: bool,
    /// Show no notes or progress; with ps, print only pids
    #[arg(short, long)]
    pub quiet: bool,
}

impl Cli {
    /// Parses a command line. A request for help or for the version comes back as clap's error.
    pub fn read(words: Vec<OsString>) -> Result<Self> {
        let words = rewrite_for_clap(words);
        let is_named = |command: &str| words.iter().any(|word| word == command);
        let matches = with_global_options(is_named).try_get_matches_from(&words);
        let error = match matches.and_then(|matches| Self::from_arg_matches(&matches)) {
            Ok(cli) => {
                if cli.global.core.is_none() {
                    ensure_target_comes_first(&words)?;
                }
                cli.ensure_core_is_usable()?;
                return Ok(cli);
            }
            Err(error) => error,
        };
        match error.kind() {
            ErrorKind::DisplayHelp => {
                // Only help shows the usage lines, and writing them takes longer than a short call.
                let help = definition().try_get_matches_from(&words).err();
                bail!(help.unwrap_or(error))
            }
            ErrorKind::DisplayVersion | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
                bail!(error)
            }
            ErrorKind::MissingSubcommand => {
                bail!(Usage::new("no command was given", "see `rattach --help`"))
            }
            _ => {
                ensure_target_comes_first(&words)?;
                bail!(Usage::from_clap(&error))
            }
        }
    }

    fn ensure_core_is_usable(&self) -> Result<(), Usage> {
        let problem = match self.global.core {
            None if self.global.root.is_some() => "--root needs --core",
            Some(_) if self.target.is_some() => "--core takes the place of a target",
            Some(_) if !self.command.reads_cores() => "this command does not work on a core",
            _ => return Ok(()),
        };
        let hint = "run `rattach --core <FILE>` with threaddump, dumpheap, inspectheap --holders, \
            analyze or printflag";
        Err(Usage::new(problem, hint))
    }
}

/// The whole command line as the help and the man page show it.
pub fn definition() -> clap::Command {
    with_global_options(|_| true).mut_subcommands(with_target_in_usage)
}

/// Lets the global options also stand after the chosen commands. clap would copy them into every
/// command, which is a tenth of a short call.
fn with_global_options(is_chosen: impl Fn(&str) -> bool) -> clap::Command {
    let parser = Cli::command();
    let options = parser
        .get_arguments()
        .filter(|argument| !argument.is_positional());
    let options: Vec<_> = options.map(|option| option.clone().global(true)).collect();
    parser.mut_subcommands(|command| {
        if is_chosen(command.get_name()) {
            command.args(&options)
        } else {
            command
        }
    })
}

/// Puts the target into a command's usage line, where clap leaves it out.
fn with_target_in_usage(command: clap::Command) -> clap::Command {
    let name = command.get_name();
    let start = match name {
        "ps" | "completions" => format!("rattach {name}"),
        "analyze" => format!("rattach [TARGET] {name}"),
        _ => format!("rattach <TARGET> {name}"),
    };
    let usage = command.clone().bin_name(start).render_usage();
    command.override_usage(usage.to_string().replace("Usage: ", ""))
}

/// The positions of the first two words that are neither options nor their values. In a correct
/// line they are the target and the command.
fn leading_positions(words: &[OsString]) -> Option<(usize, usize)> {
    let mut positions = (1..words.len()).filter(|&index| {
        let is_option = words[index].as_encoded_bytes().starts_with(b"-");
        let is_value = OPTIONS_WITH_VALUES
            .iter()
            .any(|name| words[index - 1] == *name);
        !is_option && !is_value
    });
    Some((positions.next()?, positions.next()?))
}

/// Rewrites what clap cannot express: the JVM's own `-all` and `-live`, and that every word after
/// `jcmd` is the JVM's.
fn rewrite_for_clap(mut words: Vec<OsString>) -> Vec<OsString> {
    let Some((_, position)) = leading_positions(&words) else {
        return words;
    };
    let mut arguments = words.split_off(position + 1);
    let command = &words[position];
    if command == "jcmd" && arguments.first().is_some_and(|word| word != "--") {
        arguments.insert(0, "--".into());
    } else if command == "dumpheap" || command == "inspectheap" {
        arguments.retain(|word| word != "-live");
        for word in &mut arguments {
            if word == "-all" {
                *word = "--all".into();
            }
        }
    }
    words.extend(arguments);
    words
}

/// Refuses `rattach threaddump 123`, with the line that was meant.
fn ensure_target_comes_first(words: &[OsString]) -> Result<(), Usage> {
    let Some((first, second)) = leading_positions(words) else {
        return Ok(());
    };
    let command = words[first].to_string_lossy();
    let target = words[second].to_string_lossy();
    let needs_target =
        Command::has_subcommand(&command) && !matches!(&*command, "ps" | "analyze" | "completions");
    if !needs_target || Command::has_subcommand(&target) {
        return Ok(());
    }
    let is_pid = target.parse::<u32>().is_ok();
    let shown = if is_pid { &target } else { "<TARGET>" };
    Err(Usage::target_comes_first(shown, &command))
}

/// Parses `500ms`, `10s` or `2m`, or a bare number of seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    // A century is far beyond any wait, and well within what a clock can add.
    const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    match duration {
        Some(duration) if !duration.is_zero() && duration < LONGEST => Ok(duration),
        _ => Err("a duration is above zero, and reads 500ms, 10s or 2m"),
    }
}
