use anyhow::Result;
use serde_json::json;

use crate::cli::Context;

pub fn run(context: &mut Context) -> Result<()> {
    let jvm = context.jvm()?;
    jvm.data_dump()?;
    context.console.note(format_args!(
        "JVM {} prints the dump on its own stdout",
        jvm.pid()
    ));
    context.print(json!({"pid": jvm.pid()}), |_| Ok(()))
}
