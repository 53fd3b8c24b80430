//! What `inspectheap --holders` prints.

use std::io::{self, Write};

use serde::Serialize;

use crate::cli::output::Output;
use crate::cli::printer::Printable;
use crate::{Finding, Holders, report};

#[derive(Serialize)]
pub struct Held {
    findings: Vec<Finding>,
    heap: Holders,
    #[serde(skip_serializing_if = "Option::is_none")]
    pause_millis: Option<u64>,
}

impl Held {
    pub fn new(heap: Holders, pause_millis: Option<u64>) -> Self {
        Self {
            findings: heap.findings(),
            heap,
            pause_millis,
        }
    }
}

impl Printable for Held {
    fn write_text(&self, out: &mut Output) -> io::Result<()> {
        for line in report::holders::lines(&self.heap) {
            out.styled(super::analyze::style(line.emphasis), &line.text)?;
            writeln!(out)?;
        }
        Ok(())
    }
}

/// Makes the kernel kill us and not the JVM, should memory run out in spite of our budget.
pub fn volunteer_for_oom_killer() {
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
}
