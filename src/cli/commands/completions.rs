//! `completions`: a completion script for a shell.

use std::io::{self, Write};

use clap_complete::Shell;
use serde::Serialize;

use crate::cli::args::definition;
use crate::cli::output::Output;
use crate::cli::printer::Printable;

#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

#[derive(Serialize)]
pub struct Script {
    script: String,
}

impl Args {
    pub fn run(&self) -> Script {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut definition(), "rattach", &mut script);
        Script {
            script: String::from_utf8_lossy(&script).into_owned(),
        }
    }
}

impl Printable for Script {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        out.write_all(self.script.as_bytes())
    }
}
