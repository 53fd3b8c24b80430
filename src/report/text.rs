//! The analysis on one screen.

use crate::analysis::{Analysis, FindingKind, Pool, count, outline};

const FINDINGS_SHOWN: usize = 8;
/// The groups get what the findings leave of this many lines, but at least [`LEAST_GROUPS`].
const SCREEN_LINES: usize = 40;
const LEAST_GROUPS: usize = 3;

/// One line of the text, without control characters.
#[derive(Clone, Debug)]
pub struct Line {
    /// How much it should stand out.
    pub emphasis: Emphasis,
    /// Its text.
    pub text: String,
}

/// How much a [`Line`] should stand out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Emphasis {
    Alarm,
    Warning,
    Heading,
    Plain,
}

impl Analysis {
    /// The findings, what could not be checked, and the most common stacks.
    pub fn text(&self) -> Vec<Line> {
        let mut page = Page::default();
        for finding in self.findings.iter().take(FINDINGS_SHOWN) {
            let emphasis = if finding.kind == FindingKind::Deadlock {
                Emphasis::Alarm
            } else {
                Emphasis::Warning
            };
            page.add(
                emphasis,
                &format!("{}: {}", finding.kind.label(), finding.title),
            );
            finding
                .details
                .iter()
                .for_each(|detail| page.plain(&format!("    {detail}")));
            page.plain("");
        }
        match self.findings.len() {
            0 => page.add(Emphasis::Heading, "No findings."),
            1..=FINDINGS_SHOWN => {}
            all => page.plain(&format!(
                "And {}; --json and --html have them all.",
                count(all - FINDINGS_SHOWN, "more finding")
            )),
        }
        if self.incomplete {
            page.add(
                Emphasis::Warning,
                "The dump is incomplete: it was cut off, so threads may be missing.",
            );
        }
        self.unchecked
            .iter()
            .for_each(|gap| page.plain(&format!("Not checked: {gap}.")));
        if page.0.last().is_some_and(|line| !line.text.is_empty()) {
            page.plain("");
        }

        page.add(
            Emphasis::Heading,
            &format!(
                "{}, {}:",
                self.extent(),
                count(self.groups.len(), "distinct stack")
            ),
        );
        let shown = (SCREEN_LINES.saturating_sub(page.0.len() + 1) / 3).max(LEAST_GROUPS);
        for group in self.groups.iter().take(shown) {
            let state = group
                .state
                .map(|state| state.to_string())
                .unwrap_or_default();
            page.plain(&format!(
                "{:6}  {state:13}  {}",
                group.count,
                Pool::list(&group.pools)
            ));
            outline(&group.frames)
                .iter()
                .for_each(|frame| page.plain(&format!("{:10}at {frame}", "")));
        }
        if let Some(rest) = self.groups.get(shown..).filter(|rest| !rest.is_empty()) {
            page.plain(&format!(
                "{:6}  in {}",
                rest.iter().map(|group| group.count).sum::<usize>(),
                count(rest.len(), "other stack")
            ));
        }
        page.0
    }
}

#[derive(Default)]
struct Page(Vec<Line>);

impl Page {
    fn add(&mut self, emphasis: Emphasis, text: &str) {
        self.0.push(Line {
            emphasis,
            text: escape_controls(text, &[]),
        });
    }

    fn plain(&mut self, text: &str) {
        self.add(Emphasis::Plain, text);
    }
}

/// Makes a target's text safe for a terminal, by spelling out each control character that is not in `keep`.
pub fn escape_controls(text: &str, keep: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match c {
            _ if !c.is_control() && !reorders || keep.contains(&c) => escaped.push(c),
            '\n' | '\t' | '\r' => escaped.extend(c.escape_default()),
            // The same as in Java and JSON, so that JSON on a terminal stays valid.
            _ => escaped.push_str(&format!("\\u{:04x}", u32::from(c))),
        }
    }
    escaped
}
