//! The command line, apart from each command's own arguments.

use std::ffi::OsString;
use std::mem::ManuallyDrop;
use std::time::Duration;

use crate::Target;
use anyhow::Result;
use clap::error::ErrorKind;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use super::commands::Command;
use super::failure::Usage;

/// Thread dumps, heap dumps, agents and flags from running HotSpot JVMs, with no JDK
#[derive(Parser)]
#[command(
    version,
    bin_name = "rattach",
    arg_required_else_help = true,
    override_usage = "rattach [OPTIONS] <TARGET> <COMMAND> [ARGS]\n       rattach ps | analyze <FILE>... | completions <SHELL>",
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
    /// Print JSON, and failures as JSON on stderr
    #[arg(long, global = true)]
    pub json: bool,
    /// Bound the call, as in 500ms, 10s or 2m
    #[arg(long, global = true, value_name = "DUR", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Wait this long for the target to appear and become attachable
    #[arg(long, global = true, value_name = "DUR", value_parser = duration)]
    pub wait: Option<Duration>,
    /// Use an existing socket or fail; never send SIGQUIT
    #[arg(long, global = true)]
    pub no_signal: bool,
    /// Send SIGQUIT to a program that embeds the JVM, whoever handles it
    #[arg(long, global = true, conflicts_with = "no_signal")]
    pub signal: bool,
    /// Show each handshake step with its time
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// Show no notes or progress; with ps, print only pids
    #[arg(short, long, global = true)]
    pub quiet: bool,
}

impl Cli {
    pub fn read(words: Vec<OsString>) -> Result<Self> {
        let words = for_clap(words);
        let error = match Self::parse_quickly(&words).map_or_else(|| Self::parse_fully(&words), Ok)
        {
            Ok(cli) => return swapped(&words).map_or(Ok(cli), |usage| Err(usage.into())),
            Err(error) => error,
        };
        Err(match error.kind() {
            ErrorKind::DisplayHelp
            | ErrorKind::DisplayVersion
            | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => error.into(),
            ErrorKind::MissingSubcommand => {
                Usage::new("no command was given", "see `rattach --help`").into()
            }
            _ => swapped(&words)
                .unwrap_or_else(|| Usage::from_clap(&error))
                .into(),
        })
    }

    fn parse_fully(words: &[OsString]) -> Result<Self, clap::Error> {
        // clap leaves the target out of a command's usage line.
        let with_target = |command: clap::Command| {
            let target = match command.get_name() {
                "ps" | "completions" => "",
                "analyze" => "[TARGET] ",
                _ => "<TARGET> ",
            };
            let usage = command
                .clone()
                .bin_name(format!("rattach {target}{}", command.get_name()))
                .render_usage();
            command.override_usage(usage.to_string().replace("Usage: ", ""))
        };
        Self::from_arg_matches(
            &Self::command()
                .mut_subcommands(with_target)
                .try_get_matches_from(words)?,
        )
    }

    /// clap copies the global options into every command, which is a tenth of a short call. So the usual line is
    /// parsed with its one command, and only help and errors need them all.
    fn parse_quickly(words: &[OsString]) -> Option<Self> {
        // None of this is freed, which would take as long as the parsing.
        let mut all = ManuallyDrop::new(Self::command());
        let mut names = leading_words(words)
            .map(|word| &words[word])
            .filter(|word| *word == "help" || all.find_subcommand(word).is_some());
        let name = names.next().filter(|_| names.next().is_none())?;
        drop(names);
        let command = std::mem::take(all.find_subcommand_mut(name)?);
        let parser = clap::Command::new("rattach")
            .args(all.get_arguments().cloned())
            .subcommand(command);
        let mut parser = ManuallyDrop::new(parser.disable_help_subcommand(true));
        Self::from_arg_matches_mut(&mut ManuallyDrop::new(
            parser.try_get_matches_from_mut(words).ok()?,
        ))
        .ok()
    }
}

/// The positions of the words that are neither options nor their values, up to the command.
fn leading_words(words: &[OsString]) -> impl Iterator<Item = usize> {
    let is_value = |index: usize| words[index - 1] == "--timeout" || words[index - 1] == "--wait";
    (1..words.len())
        .filter(move |&index| {
            !is_value(index) && !words[index].as_encoded_bytes().starts_with(b"-")
        })
        .take(2)
}

/// Rewrites what clap cannot express: the JVM's own `-all` and `-live`, and that all after `jcmd` is the JVM's.
fn for_clap(mut words: Vec<OsString>) -> Vec<OsString> {
    let Some(command) = leading_words(&words).nth(1) else {
        return words;
    };
    let mut rest = words.split_off(command + 1);
    if words[command] == "jcmd" && rest.first().is_some_and(|word| word != "--") {
        rest.insert(0, "--".into());
    } else if words[command] == "dumpheap" || words[command] == "inspectheap" {
        rest.retain(|word| word != "-live");
        rest.iter_mut()
            .filter(|word| *word == "-all")
            .for_each(|word| *word = "--all".into());
    }
    [words, rest].concat()
}

/// Recognises `rattach threaddump 123`.
fn swapped(words: &[OsString]) -> Option<Usage> {
    let leading: Vec<_> = leading_words(words)
        .map(|index| words[index].to_string_lossy())
        .collect();
    let [command, target] = &leading[..] else {
        return None;
    };
    let takes_target =
        Command::has_subcommand(command) && !matches!(&**command, "ps" | "analyze" | "completions");
    (takes_target && !Command::has_subcommand(target)).then(|| {
        let target = if target.parse::<u32>().is_ok() {
            target
        } else {
            "<TARGET>"
        };
        Usage::new(
            "the target comes before the command",
            format!("try `rattach {target} {command}`"),
        )
    })
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    // Far beyond any wait, and well within what a clock can add.
    let century = Duration::from_secs(100 * 365 * 86_400);
    duration
        .filter(|duration| !duration.is_zero() && *duration < century)
        .ok_or_else(|| "a duration is above zero, and reads 500ms, 10s or 2m".into())
}
