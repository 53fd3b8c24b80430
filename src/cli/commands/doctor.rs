use std::io::Write;

use anstyle::AnsiColor;
use anyhow::Result;
use serde_json::json;

use crate::cli::Context;
use crate::cli::output::one_line;

pub fn run(context: &mut Context) -> Result<()> {
    let jvm = context.jvm()?;
    let diagnosis = jvm.doctor();
    let rows = diagnosis.checks.iter().map(|check| match &check.outcome {
        Ok(found) => (check.name, true, found.clone(), None),
        Err(error) => (check.name, false, error.to_string(), error.hint()),
    });
    let checks: Vec<_> = rows
        .clone()
        .map(|(name, ok, detail, hint)| json!({"name": name, "ok": ok, "detail": detail, "hint": hint}))
        .collect();
    let printed = context.print(
        json!({"pid": jvm.pid(), "attachable": diagnosis.is_attachable(), "checks": checks}),
        |out| {
            for (name, ok, detail, hint) in rows {
                let (colour, word) = if ok {
                    (AnsiColor::Green, "pass")
                } else {
                    (AnsiColor::Red, "FAIL")
                };
                out.styled(colour.on_default(), word)?;
                writeln!(out, "  {name:9}  {}", one_line(&detail))?;
                hint.map_or(Ok(()), |hint| {
                    writeln!(out, "{:17}hint: {}", "", one_line(&hint))
                })?;
            }
            Ok(())
        },
    );
    diagnosis.into_result()?;
    printed
}
