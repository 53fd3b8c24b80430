//! `setflag`: change a flag, and read it back.

use std::io::{self, Write};

use anyhow::{Result, bail};

use crate::FlagChange;
use crate::cli::Context;
use crate::cli::failure::Usage;
use crate::cli::output::Output;
use crate::cli::printer::Printable;

#[derive(clap::Args)]
pub struct Args {
    /// The flag, or NAME=VALUE
    name: String,
    /// Its value: true or false, a number, a size such as 32m, or text
    #[arg(allow_negative_numbers = true)]
    value: Option<String>,
}

#[derive(serde::Serialize)]
pub struct Changed(FlagChange);

impl Args {
    pub fn run(&self, context: &Context) -> Result<Changed> {
        let (name, value) = self.name_and_value()?;
        Ok(Changed(context.jvm()?.set_flag(name, value)?))
    }

    fn name_and_value(&self) -> Result<(&str, &str)> {
        if let Some(value) = &self.value {
            return Ok((&self.name, value));
        }
        let Some(both) = self.name.split_once('=') else {
            let message = format!("no value for {}", self.name);
            bail!(Usage::new(message, "give NAME VALUE or NAME=VALUE"));
        };
        Ok(both)
    }
}

impl Printable for Changed {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        writeln!(out, "{}", self.0.new.as_option(&self.0.name))
    }
}
