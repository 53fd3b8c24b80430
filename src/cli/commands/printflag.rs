//! `printflag`: the JVM's flags, all or by name.

use std::io::{self, Write};

use anyhow::Result;
use serde::{Serialize, Serializer};
use serde_json::{Map, json};

use crate::cli::Context;
use crate::cli::output::Output;
use crate::cli::printer::Printable;
use crate::{Flag, FlagValue};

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

#[derive(Serialize)]
pub struct Flags {
    #[serde(serialize_with = "by_name")]
    flags: Vec<Flag>,
    from_memory: bool,
    #[serde(skip)]
    bare: bool,
}

/// The lines for flags of which only the values are known.
#[derive(Serialize)]
pub struct Values(Vec<String>);

impl Args {
    /// Whether the flags can be asked for by name. That is much quicker than listing them all, but
    /// tells only their values.
    pub fn needs_only_values(&self, context: &Context) -> bool {
        let is_from_memory = self.force || context.global.core.is_some();
        !self.names.is_empty() && !self.changed && !self.writable && !is_from_memory
    }

    pub fn look_up_values(&self, context: &Context) -> Result<Values> {
        let values = context
            .jvm()?
            .inspector
            .flag_values_by_any_means(&self.names)?
            .value;
        let mut lines = Vec::new();
        for (name, value) in self.names.iter().zip(&values) {
            lines.push(line(name, value, self.value));
        }
        Ok(Values(lines))
    }

    pub fn run(&self, context: &Context) -> Result<Flags> {
        let (all, from_memory) = if let Some(mut core) = context.core()? {
            (core.flags()?, true)
        } else if self.force {
            (context.jvm()?.forced_flags()?, true)
        } else {
            let answer = context.jvm()?.flags_by_any_means()?;
            (answer.value, answer.from_memory)
        };
        Ok(Flags {
            flags: self.select(all)?,
            from_memory,
            bare: self.value,
        })
    }

    fn select(&self, mut flags: Vec<Flag>) -> Result<Vec<Flag>> {
        if !self.names.is_empty() {
            let mut named = Vec::new();
            for name in &self.names {
                named.push(crate::attach::flags::find(&flags, name)?.clone());
            }
            flags = named;
        }
        if self.changed {
            flags.retain(Flag::is_changed);
        }
        if self.writable {
            flags.retain(|flag| flag.writable);
        }
        Ok(flags)
    }
}

impl Printable for Flags {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        for flag in &self.flags {
            writeln!(out, "{}", line(&flag.name, &flag.value, self.bare))?;
        }
        Ok(())
    }
}

impl Printable for Values {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        writeln!(out, "{}", self.0.join("\n"))
    }
}

fn line(name: &str, value: &FlagValue, bare: bool) -> String {
    if bare {
        value.to_string()
    } else {
        value.as_option(name)
    }
}

fn by_name<S: Serializer>(flags: &[Flag], serializer: S) -> Result<S::Ok, S::Error> {
    // The map keeps one entry for a flag that was named twice.
    let mut map = Map::new();
    for flag in flags {
        map.insert(flag.name.clone(), json!(flag));
    }
    map.serialize(serializer)
}
