use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::{Context, args::Cli};

#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

impl Args {
    pub fn run(self, context: &mut Context) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "rattach", &mut script);
        context.print(
            serde_json::json!({"script": String::from_utf8_lossy(&script)}),
            |out| out.write_all(&script),
        )
    }
}
