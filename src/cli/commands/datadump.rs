//! `datadump`: a thread dump on the JVM's own standard output.

use std::io;

use anyhow::Result;
use serde::Serialize;

use crate::cli::Context;
use crate::cli::output::Output;
use crate::cli::printer::Printable;

#[derive(Serialize)]
pub struct Requested {
    pid: u32,
}

pub fn run(context: &Context) -> Result<Requested> {
    let jvm = context.jvm()?;
    jvm.data_dump()?;
    let pid = jvm.pid();
    let note = format!("JVM {pid} prints the dump on its own stdout");
    context.console.note(note);
    Ok(Requested { pid })
}

impl Printable for Requested {
    fn write_text(&self, _: &mut Output) -> io::Result<()> {
        Ok(())
    }
}
