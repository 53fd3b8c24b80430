//! `load`: a Java or native agent, with our arguments or with jattach's.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::Serialize;

use super::files;
use crate::cli::Context;
use crate::cli::failure::Usage;
use crate::cli::output::Output;
use crate::cli::printer::Printable;

#[derive(clap::Args)]
pub struct Args {
    /// A .jar or .so in your file system, or else in the JVM's
    agent: PathBuf,
    /// What the agent gets as its options
    #[arg(allow_hyphen_values = true)]
    options: Option<String>,
    /// The options, where jattach's "true" or "false" has taken their place
    #[arg(hide = true)]
    rest: Vec<String>,
}

#[derive(Serialize)]
pub struct Loaded {
    #[serde(serialize_with = "files::lossy")]
    path: PathBuf,
}

impl Args {
    pub fn run(&self, context: &Context) -> Result<Loaded> {
        let name = self.agent.to_string_lossy();
        let second = self.options.as_deref().unwrap_or_default();
        let rest = self.rest.join(" ");
        // jattach's second argument says whether the first is a path. After a jar, a lone "true" or
        // "false" is the agent's option instead.
        let is_jar_with_option = name.ends_with(".jar") && rest.is_empty();
        let is_jattach_form = matches!(second, "true" | "false") && !is_jar_with_option;
        if !is_jattach_form && !rest.is_empty() {
            bail!(Usage::new(
                "an agent's options are one argument",
                format!("quote them: '{second} {rest}'")
            ));
        }

        let jvm = context.jvm()?;
        let path = if !is_jattach_form {
            jvm.load_agent(&self.agent, second)?
        } else if second == "true" {
            jvm.load_agent(&self.agent, &rest)?
        } else if name == "instrument" {
            let (jar, options) = rest.split_once('=').unwrap_or((&rest, ""));
            jvm.load_agent(Path::new(jar), options)?
        } else {
            jvm.load_library(&name, &rest)?;
            self.agent.clone()
        };
        Ok(Loaded { path })
    }
}

impl Printable for Loaded {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        writeln!(out, "{}", self.path.display())
    }
}
