//! The analysis on one screen.

use std::fmt;

use super::{Report, escape_controls};
use crate::analysis::{Analysis, Finding, FindingKind, Group, Pool, count, outline};

const FINDINGS_SHOWN: usize = 8;
/// The groups get what the findings leave of this many lines, but see [`LEAST_GROUPS`].
const SCREEN_LINES: usize = 40;
/// This many groups are shown even if they do not fit.
const LEAST_GROUPS: usize = 3;
/// A group takes a line for its names, and up to two for its outline.
const LINES_PER_GROUP: usize = 3;

/// One line of the text, without control characters.
#[derive(Clone, Debug)]
pub struct Line {
    pub emphasis: Emphasis,
    pub text: String,
}

/// How much a [`Line`] should stand out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Emphasis {
    Alarm,
    Warning,
    Heading,
    Plain,
}

impl Report<'_> {
    /// The findings, what could not be checked, and the most common stacks.
    pub(crate) fn lines(&self) -> Vec<Line> {
        let mut screen = Screen::default();
        screen.add_findings(&self.analysis.findings);
        screen.add_caveats(self.analysis);
        screen.end_paragraph();
        screen.add_groups(&self.extent(), &self.analysis.groups);
        screen.lines
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for line in self.lines() {
            writeln!(f, "{}", line.text)?;
        }
        Ok(())
    }
}

#[derive(Default)]
struct Screen {
    lines: Vec<Line>,
}

impl Screen {
    fn add_findings(&mut self, findings: &[Finding]) {
        if findings.is_empty() {
            self.add(Emphasis::Heading, "No findings.");
        }
        for finding in findings.iter().take(FINDINGS_SHOWN) {
            let emphasis = match finding.kind {
                FindingKind::Crash | FindingKind::Deadlock => Emphasis::Alarm,
                _ => Emphasis::Warning,
            };
            let label = finding.kind.label();
            self.add(emphasis, &format!("{label}: {}", finding.title));
            for detail in &finding.details {
                self.plain(&format!("    {detail}"));
            }
            self.end_paragraph();
        }
        if findings.len() > FINDINGS_SHOWN {
            let more = count(findings.len() - FINDINGS_SHOWN, "more finding");
            self.plain(&format!("And {more}; --json and --html have them all."));
        }
    }

    fn add_caveats(&mut self, analysis: &Analysis) {
        if analysis.incomplete {
            let warning = "The dump is incomplete: it was cut off, so threads may be missing.";
            self.add(Emphasis::Warning, warning);
        }
        for gap in &analysis.unchecked {
            self.plain(&format!("Not checked: {gap}."));
        }
    }

    fn add_groups(&mut self, extent: &str, groups: &[Group]) {
        let stacks = count(groups.len(), "distinct stack");
        self.add(Emphasis::Heading, &format!("{extent}, {stacks}:"));

        // The last line is kept for the groups that do not fit.
        let free_lines = SCREEN_LINES.saturating_sub(self.lines.len() + 1);
        let room = (free_lines / LINES_PER_GROUP).max(LEAST_GROUPS);
        let (shown, rest) = groups.split_at(room.min(groups.len()));
        for group in shown {
            let state = group.state.map_or(String::new(), |state| state.to_string());
            let names = Pool::list(&group.pools);
            self.plain(&format!("{:6}  {state:13}  {names}", group.count));
            for frame in outline(&group.frames) {
                self.plain(&format!("{:10}at {frame}", ""));
            }
        }
        if !rest.is_empty() {
            let threads: usize = rest.iter().map(|group| group.count).sum();
            let stacks = count(rest.len(), "other stack");
            self.plain(&format!("{threads:6}  in {stacks}"));
        }
    }

    fn end_paragraph(&mut self) {
        if self.lines.last().is_some_and(|line| !line.text.is_empty()) {
            self.plain("");
        }
    }

    fn plain(&mut self, text: &str) {
        self.add(Emphasis::Plain, text);
    }

    fn add(&mut self, emphasis: Emphasis, text: &str) {
        let text = escape_controls(text, &[]);
        self.lines.push(Line { emphasis, text });
    }
}
