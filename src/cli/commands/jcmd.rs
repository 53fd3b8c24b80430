use std::io::Write;

use crate::{Counter, Jvm};
use anyhow::Result;
use serde_json::json;

use crate::cli::Context;

#[derive(clap::Args)]
pub struct Args {
    /// The command, or a whole line
    command: String,
    /// Its arguments. Each arrives as one word, and paths are the JVM's
    #[arg(value_name = "ARGS")]
    arguments: Vec<String>,
}

impl Args {
    pub fn run(self, context: &mut Context) -> Result<()> {
        let jvm = context.jvm()?;
        if !context.global.json {
            return self.write(&jvm, &mut context.out);
        }
        let mut output = Vec::new();
        self.write(&jvm, &mut output)?;
        Ok(context
            .out
            .json(&json!({"output": crate::decode_text(&output)}))?)
    }

    fn write(&self, jvm: &Jvm, mut out: impl Write + Send) -> Result<()> {
        // The JVM has no such command. The JDK's jcmd also answers it from the counters.
        if self.command == "PerfCounter.print" {
            return Ok(jvm
                .counters()?
                .iter()
                .try_for_each(|(name, value)| match value {
                    Counter::Number(number) => writeln!(out, "{name}={number}"),
                    Counter::Text(text) => writeln!(out, "{name}=\"{text}\""),
                })?);
        }
        let arguments: Vec<_> = self.arguments.iter().map(String::as_str).collect();
        Ok(jvm.jcmd(&self.command, &arguments, out)?)
    }
}
