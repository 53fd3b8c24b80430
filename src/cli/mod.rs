//! From a command line to an exit code.
//!
//! A command gets a `Context`, which names its JVM, and returns a value. The `Printer` then
//! writes that value as text or as JSON. A command that repeats is handed the printer, and one
//! that passes on the JVM's own bytes is handed a writer.

mod args;
mod commands;
mod console;
mod context;
mod failure;
mod hints;
mod jattach;
mod output;
mod printer;

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::Cancel;
use args::Cli;
pub use args::definition;
use console::Console;
use context::Context;
use output::Output;
use printer::Printer;

/// Runs a command line, whose first word is the program's name, and returns the exit code.
pub fn main(words: Vec<OsString>) -> u8 {
    if let Some((program, arguments)) = words.split_first()
        && Path::new(program).ends_with("jattach")
    {
        return jattach::main(arguments);
    }
    // This is not left to the parser, whose own failures must be JSON too.
    let mut own_words = words.iter().take_while(|word| *word != "jcmd");
    let json = own_words.any(|word| word == "--json");
    match run(words) {
        Ok(()) => 0,
        Err(error) => failure::report(error, json),
    }
}

fn run(words: Vec<OsString>) -> Result<()> {
    let cli = Cli::read(words)?;
    let console = Arc::new(Console::new(&cli.global));
    let mut printer = Printer::new(Output::stdout()?, cli.global.json, console.clone());
    let context = Context {
        target: cli.target,
        global: cli.global,
        console,
    };
    let outcome = cli.command.run(&context, &mut printer);
    let flushed = printer.finish();
    Cancel::end_process_if_signalled();
    outcome?;
    Ok(flushed?)
}
