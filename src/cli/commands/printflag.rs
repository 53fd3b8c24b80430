use std::io::Write;

use crate::{Flag, FlagValue};
use anyhow::Result;
use serde_json::{Map, json};

use crate::cli::Context;

#[derive(clap::Args)]
pub struct Args {
    /// The flags [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Print bare values
    #[arg(long)]
    value: bool,
    /// Only flags that do not have their default
    #[arg(long)]
    changed: bool,
    /// Only flags that setflag can change
    #[arg(long)]
    writable: bool,
    /// Read the JVM's memory instead of asking it
    #[arg(short = 'F', long)]
    force: bool,
}

impl Args {
    pub fn run(self, context: &mut Context) -> Result<()> {
        let jvm = context.jvm()?;
        let line = |name: &str, value: &FlagValue| {
            if self.value {
                value.to_string()
            } else {
                value.as_option(name)
            }
        };
        // Asking by name is much quicker than listing, but gives only the value.
        if !(self.names.is_empty()
            || self.changed
            || self.writable
            || self.force
            || context.global.json)
        {
            let values = jvm.flag_values_by_any_means(&self.names)?.value;
            let lines: Vec<_> = self
                .names
                .iter()
                .zip(&values)
                .map(|(name, value)| line(name, value))
                .collect();
            return Ok(writeln!(context.out, "{}", lines.join("\n"))?);
        }
        let (all, from_memory) = match self.force {
            true => (jvm.forced_flags()?, true),
            false => jvm
                .flags_by_any_means()
                .map(|answer| (answer.value, answer.from_memory))?,
        };
        let mut flags = match &self.names[..] {
            [] => all.iter().collect(),
            names => names
                .iter()
                .map(|name| Flag::find(&all, name))
                .collect::<Result<Vec<_>, _>>()?,
        };
        flags.retain(|flag| {
            (flag.is_changed() || !self.changed) && (flag.writable || !self.writable)
        });
        let by_name: Map<_, _> = flags
            .iter()
            .map(|flag| (flag.name.clone(), json!(flag)))
            .collect();
        context.print(
            json!({"flags": by_name, "from_memory": from_memory}),
            |out| {
                flags
                    .iter()
                    .try_for_each(|flag| writeln!(out, "{}", line(&flag.name, &flag.value)))
            },
        )
    }
}
