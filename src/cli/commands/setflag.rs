use std::io::Write;

use anyhow::Result;

use crate::cli::Context;
use crate::cli::failure::Usage;

#[derive(clap::Args)]
pub struct Args {
    /// The flag, or NAME=VALUE
    name: String,
    /// Its value: true or false, a number, a size such as 32m, or text
    #[arg(allow_negative_numbers = true)]
    value: Option<String>,
}

impl Args {
    pub fn run(self, context: &mut Context) -> Result<()> {
        let setting = self
            .value
            .as_deref()
            .map(|value| (&*self.name, value))
            .or(self.name.split_once('='));
        let (name, value) = setting.ok_or_else(|| {
            Usage::new(
                format!("no value for {}", self.name),
                "give NAME VALUE or NAME=VALUE",
            )
        })?;
        let change = context.jvm()?.set_flag(name, value)?;
        context.print(&change, |out| {
            writeln!(out, "{}", change.new.as_option(name))
        })
    }
}
