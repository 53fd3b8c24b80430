//! The analysis on one screen.

use std::fmt;

use super::{Report, escape_controls, holders, vitals};
use crate::analysis::{
    Analysis, Finding, FindingKind, Group, Pool, Severity, count, outline, pools,
};
use crate::snapshot::Thread;

const FINDINGS_SHOWN: usize = 8;
/// The groups get what the findings leave of this many lines, but see [`LEAST_GROUPS`].
const SCREEN_LINES: usize = 40;
/// This many groups are shown even if they do not fit.
const LEAST_GROUPS: usize = 3;
/// A group takes a line for its names, and up to three for its outline.
const LINES_PER_GROUP: usize = 4;
/// How many groups are shown that wait in the application's code, and may be idle.
const RESTING_GROUPS: usize = 3;
/// The line of idle threads names this many pools.
const IDLE_POOLS: usize = 4;
/// A longer name is among those only if there are no others.
const LONG_NAME: usize = 48;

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
        if let Some(signs) = &self.analysis.vitals {
            for (label, figures) in vitals::rows(signs) {
                screen.plain(&format!("{label:9}{figures}"));
            }
            screen.end_paragraph();
        }
        if let Some(verdict) = self.verdict() {
            screen.add(Emphasis::Heading, verdict);
            for line in self.looked_for() {
                screen.plain(&line);
            }
            screen.end_paragraph();
        }
        screen.add_findings(&self.analysis.findings);
        if let Some(heap) = &self.analysis.heap {
            screen.lines.extend(holders::lines(heap));
            if !self.has_threads() {
                return screen.lines;
            }
            screen.end_paragraph();
        }
        screen.add_caveats(self.analysis);
        screen.end_paragraph();
        screen.add_groups(&self.extent(), self.analysis);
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
        // Holders have a table of their own.
        let mut findings: Vec<_> = findings.iter().collect();
        findings.retain(|finding| finding.kind != FindingKind::Holder);
        for finding in findings.iter().take(FINDINGS_SHOWN) {
            let emphasis = match finding.severity {
                Severity::Problem => Emphasis::Alarm,
                Severity::Note => Emphasis::Warning,
            };
            self.add(emphasis, &format!("{}: {}", finding.label(), finding.title));
            for detail in &finding.details {
                self.plain(&format!("    {detail}"));
            }
            if let Some(next) = &finding.next {
                self.plain(&format!("    next: {next}"));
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

    fn add_groups(&mut self, extent: &str, analysis: &Analysis) {
        let groups = &analysis.groups;
        let stacks = count(groups.len(), "distinct stack");
        self.add(Emphasis::Heading, &format!("{extent}, {stacks}:"));

        // The last lines are kept for the groups that do not fit, and for the idle threads.
        let free_lines = SCREEN_LINES.saturating_sub(self.lines.len() + 2);
        let room = (free_lines / LINES_PER_GROUP).max(LEAST_GROUPS);
        let mut shown: Vec<&Group> = groups.iter().filter(|group| !group.idle).collect();
        let rest = shown.split_off(room.min(shown.len()));
        let resting = groups.iter().filter(|group| group.rests);
        shown.extend(resting.take(RESTING_GROUPS.min(room - shown.len())));
        for group in &shown {
            let state = group.state.map_or(String::new(), |state| state.to_string());
            let names = Pool::list(&group.pools);
            self.plain(&format!("{:6}  {state:13}  {names}", group.count));
            for frame in outline(&group.frames, group.own_frame) {
                self.plain(&format!("{:10}at {frame}", ""));
            }
        }
        if !rest.is_empty() {
            let threads: usize = rest.iter().map(|group| group.count).sum();
            let stacks = count(rest.len(), "other stack");
            self.plain(&format!("{threads:6}  in {stacks}"));
        }
        self.add_idle_threads(analysis, &shown);
    }

    /// One line for the idle threads that are in none of the groups shown.
    fn add_idle_threads(&mut self, analysis: &Analysis, shown: &[&Group]) {
        let mut idle = Vec::new();
        for (thread, standing) in analysis.last.threads.iter().zip(&analysis.standings) {
            let has_it =
                |group: &&Group| group.state == thread.state && group.frames == thread.frames;
            if standing.is_idle && !shown.iter().any(has_it) {
                idle.push(thread);
            }
        }
        if idle.is_empty() {
            return;
        }
        // The JVM's own threads are the same everywhere, so they are named last.
        let (programs, jvms): (Vec<_>, Vec<_>) =
            idle.iter().partition(|thread| is_programs(thread));
        let mut names = pools(programs);
        names.extend(pools(jvms));
        names.sort_by_key(|pool| pool.name.len() > LONG_NAME);
        let names = Pool::list_up_to(&names, IDLE_POOLS);
        let what = if analysis.last.is_crash_report {
            "without a stack"
        } else {
            "idle, or the JVM's own"
        };
        self.plain(&format!("{:6}  {what}: {names}", idle.len()));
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

fn is_programs(thread: &Thread) -> bool {
    let is_for_references = |name| thread.name.starts_with(name);
    !thread.frames.is_empty()
        && !["Reference Handler", "Finalizer", "Common-Cleaner"]
            .into_iter()
            .any(is_for_references)
}
