//! The page of an analysis.

use std::io;

use askama::Template;

use super::Script;
use super::cards::with_cards;
use super::dumps::{Data, gaps};
use crate::analysis::holders::words::size;
use crate::analysis::{Holders, Severity, count};
use crate::report::{Report, escape_controls, holders, vitals};

const MODULES: &[&str] = &[
    include_str!("../page/dumps.js"),
    include_str!("../page/pools.js"),
    include_str!("../page/filters.js"),
    include_str!("../page/links.js"),
    include_str!("../page/trace.js"),
    include_str!("../page/list.js"),
    include_str!("../page/findings.js"),
    include_str!("../page/thread.js"),
    include_str!("../page/blocking.js"),
    include_str!("../page/census.js"),
    include_str!("../page/report.js"),
];

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    title: String,
    extent: String,
    has_threads: bool,
    vitals: Vec<(&'static str, String)>,
    tally: String,
    warnings: Vec<String>,
    verdict: Option<&'static str>,
    looked_for: String,
    unchecked: &'a [String],
    heap: Option<&'a Holders>,
    /// The report for a browser that runs no script.
    text: String,
    data: Data<'a>,
    script: Script,
}

impl Report<'_> {
    /// Writes the report as one page that needs no other file, headed by `subject`. It has every
    /// dump if the analyzer [kept them](crate::Analyzer::keeping_dumps), and otherwise the last.
    pub fn write_html(&self, subject: &str, mut out: impl io::Write) -> io::Result<()> {
        let analysis = self.analysis;
        let has_threads = self.has_threads();
        let topic = if has_threads { "Threads" } else { "Heap" };
        let vitals = analysis.vitals.as_ref();
        let page = Page {
            title: format!("{topic} of {}", shown(subject)),
            extent: self.extent(),
            has_threads,
            vitals: vitals.map(vitals::rows).unwrap_or_default(),
            tally: self.tally(),
            warnings: self.warnings(),
            verdict: self.verdict(),
            looked_for: self.looked_for().join(" "),
            unchecked: &analysis.unchecked,
            heap: analysis.heap.as_ref(),
            text: self.to_string(),
            data: Data::of(analysis),
            script: Script::of(MODULES),
        };
        page.write_into(&mut out)?;
        out.flush()
    }

    /// Such as `2 problems, 1 note`.
    fn tally(&self) -> String {
        let mut parts = Vec::new();
        for (severity, noun) in [(Severity::Problem, "problem"), (Severity::Note, "note")] {
            let findings = with_cards(self.analysis);
            let number = findings.filter(|found| found.severity == severity).count();
            if number > 0 {
                parts.push(count(number, noun));
            }
        }
        parts.join(", ")
    }

    /// What the reader must know before trusting the findings, or their absence.
    fn warnings(&self) -> Vec<String> {
        let analysis = self.analysis;
        if !self.has_threads() {
            return Vec::new();
        }
        let mut warnings = gaps(&analysis.last);
        if analysis.incomplete && !analysis.last.incomplete {
            warnings.push("An earlier dump is cut off, so threads may be missing there.".into());
        }
        let kept = analysis.history.iter().count() + 1;
        if kept < analysis.dumps {
            warnings.push(format!(
                "The findings are of all {} dumps, but this page holds only {kept} of them.",
                analysis.dumps
            ));
        }
        warnings
    }
}

fn shown(text: &str) -> String {
    escape_controls(text, &[])
}
