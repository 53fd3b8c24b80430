use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::json;

use crate::cli::Context;
use crate::cli::failure::Usage;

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

impl Args {
    pub fn run(self, context: &mut Context) -> Result<()> {
        let (name, second, rest) = (
            self.agent.to_string_lossy(),
            self.options.unwrap_or_default(),
            self.rest.join(" "),
        );
        let is_jattach_form =
            matches!(&*second, "true" | "false") && !(name.ends_with(".jar") && rest.is_empty());
        if !is_jattach_form && !rest.is_empty() {
            bail!(Usage::new(
                "an agent's options are one argument",
                format!("quote them: '{second} {rest}'")
            ));
        }
        let jvm = context.jvm()?;
        let path = match &*second {
            _ if !is_jattach_form => jvm.load_agent(&self.agent, &second)?,
            "true" => jvm.load_agent(&self.agent, &rest)?,
            _ if name == "instrument" => {
                let (jar, options) = rest.split_once('=').unwrap_or((&rest, ""));
                jvm.load_agent(Path::new(jar), options)?
            }
            _ => jvm
                .load_library(&name, &rest)
                .map(|()| self.agent.clone())?,
        };
        context.print(json!({"path": path.to_string_lossy()}), |out| {
            writeln!(out, "{}", path.display())
        })
    }
}
