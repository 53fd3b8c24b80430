//! `jcmd`: any diagnostic command.

use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use crate::cli::Context;
use crate::{Counter, Jvm};

#[derive(clap::Args)]
pub struct Args {
    /// The command, or a whole line
    command: String,
    /// Its arguments. Each arrives as one word, and paths are the JVM's
    #[arg(value_name = "ARGS")]
    arguments: Vec<String>,
}

#[derive(Serialize)]
pub struct Reply {
    output: String,
}

impl Args {
    pub fn stream(&self, context: &Context, out: impl Write + Send) -> Result<()> {
        let jvm = context.jvm()?;
        // The JVM has no such command. The JDK's jcmd also answers it from the counters.
        if self.command == "PerfCounter.print" {
            return write_counters(&jvm, out);
        }
        let arguments: Vec<_> = self.arguments.iter().map(String::as_str).collect();
        Ok(jvm.jcmd(&self.command, &arguments, out)?)
    }

    pub fn run(&self, context: &Context) -> Result<Reply> {
        let mut bytes = Vec::new();
        self.stream(context, &mut bytes)?;
        Ok(Reply {
            output: crate::formats::text(&bytes).into_owned(),
        })
    }
}

fn write_counters(jvm: &Jvm, mut out: impl Write) -> Result<()> {
    for (name, value) in jvm.counters()?.iter() {
        match value {
            Counter::Number(number) => writeln!(out, "{name}={number}")?,
            Counter::Text(text) => writeln!(out, "{name}=\"{text}\"")?,
        }
    }
    Ok(())
}
