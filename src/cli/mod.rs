//! From a command line to an exit code.

mod args;
mod commands;
mod console;
mod failure;
mod jattach;
mod output;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Jvm, Options, Target};
use anyhow::Result;

use args::{Cli, Global};
use console::Console;
use failure::Usage;
use output::Output;

/// What every command works with.
pub struct Context {
    target: Option<Target>,
    global: Global,
    out: Output,
    console: Arc<Console>,
}

pub fn main(words: Vec<OsString>) -> u8 {
    if words
        .first()
        .is_some_and(|program| Path::new(program).ends_with("jattach"))
    {
        return jattach::main(&words[1..]);
    }
    let json = words
        .iter()
        .take_while(|word| *word != "jcmd")
        .any(|word| word == "--json");
    match Cli::read(words).and_then(run) {
        Ok(()) => 0,
        Err(error) => failure::report(&error, json),
    }
}

fn run(
    Cli {
        target,
        global,
        command,
    }: Cli,
) -> Result<()> {
    let console = Arc::new(Console::new(&global));
    let mut context = Context {
        target,
        global,
        out: Output::stdout()?,
        console,
    };
    let outcome = command.run(&mut context);
    context.console.clear_progress();
    let flushed = context.out.flush();
    outcome?;
    Ok(flushed?)
}

impl Context {
    fn target(&self) -> Result<&Target> {
        Ok(self.target.as_ref().ok_or_else(|| {
            Usage::new(
                "this command needs a target",
                "give a pid or a name first; `rattach ps` lists them",
            )
        })?)
    }

    fn options(&self) -> Options {
        let console = self.console.clone();
        Options {
            timeout: self.global.timeout,
            no_signal: self.global.no_signal,
            trust_handler: self.global.signal,
            socket_dir: socket_dir(),
            observer: Some(Arc::new(move |event| console.show(event))),
        }
    }

    fn jvm(&self) -> Result<Jvm> {
        let target = self.target()?;
        Ok(match self.global.wait {
            Some(limit) => Jvm::wait_for(target, self.options(), limit)?,
            None => Jvm::open_with(target, self.options())?,
        })
    }

    /// Prints a result: as JSON if that was asked for, or else through `text`.
    fn print(
        &mut self,
        json: impl serde::Serialize,
        text: impl FnOnce(&mut Output) -> std::io::Result<()>,
    ) -> Result<()> {
        self.console.clear_progress();
        if self.global.json {
            self.out.json(&json)
        } else {
            text(&mut self.out)
        }?;
        Ok(self.out.flush()?)
    }
}

fn socket_dir() -> Option<PathBuf> {
    std::env::var_os("JATTACH_PATH")
        .filter(|dir| !dir.is_empty())
        .map(PathBuf::from)
}
