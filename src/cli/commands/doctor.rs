//! `doctor`: each condition for an attach, with the remedy for any that fails.

use std::io::{self, Write};

use anstyle::AnsiColor;
use anyhow::Result;
use serde::Serialize;

use crate::cli::Context;
use crate::cli::output::{Output, one_line};
use crate::cli::printer::Printable;
use crate::{Check, Diagnosis};

#[derive(Serialize)]
pub struct Examined {
    pid: u32,
    attachable: bool,
    checks: Vec<Row>,
    #[serde(skip)]
    diagnosis: Diagnosis,
}

#[derive(Serialize)]
struct Row {
    name: &'static str,
    ok: bool,
    detail: String,
    hint: Option<String>,
}

pub fn run(context: &Context) -> Result<Examined> {
    let jvm = context.jvm()?;
    let diagnosis = jvm.doctor();
    Ok(Examined {
        pid: jvm.pid(),
        attachable: diagnosis.is_attachable(),
        checks: diagnosis.checks.iter().map(row).collect(),
        diagnosis,
    })
}

fn row(check: &Check) -> Row {
    let (detail, hint) = match &check.outcome {
        Ok(found) => (found.clone(), None),
        Err(error) => (error.to_string(), crate::cli::hints::hint(error)),
    };
    Row {
        name: check.name,
        ok: check.outcome.is_ok(),
        detail,
        hint,
    }
}

impl Printable for Examined {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        for row in &self.checks {
            if row.ok {
                out.styled(AnsiColor::Green.on_default(), "pass")?;
            } else {
                out.styled(AnsiColor::Red.on_default(), "FAIL")?;
            }
            writeln!(out, "  {:9}  {}", row.name, one_line(&row.detail))?;
            if let Some(hint) = &row.hint {
                writeln!(out, "{:17}hint: {}", "", one_line(hint))?;
            }
        }
        Ok(())
    }

    fn conclude(self, printed: io::Result<()>) -> Result<()> {
        self.diagnosis.into_result()?;
        Ok(printed?)
    }
}
