//! The findings as `page/findings.js` reads them, each with the threads that it leads to.

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::dumps::{Data, Dump};
use crate::analysis::{Analysis, Finding, FindingKind, Severity};
use crate::report::escape_controls;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Card {
    label: &'static str,
    is_problem: bool,
    title: String,
    details: Vec<String>,
    next: Option<String>,
    dump: usize,
    lives: Vec<usize>,
}

/// Holders have a table of their own, and need a card only to alarm or to lead to a thread.
pub fn with_cards(analysis: &Analysis) -> impl Iterator<Item = &Finding> {
    analysis.findings.iter().filter(|finding| {
        finding.kind != FindingKind::Holder
            || finding.severity == Severity::Problem
            || analysis.dumps > 0 && !finding.threads.is_empty()
    })
}

/// Finds the threads that findings are about.
#[derive(Default)]
pub struct Finder {
    /// The lives of threads, by the number of their dump and the index of their name.
    by_name: HashMap<(usize, usize), Vec<usize>>,
    indexed: HashSet<usize>,
}

impl Finder {
    pub fn card(&mut self, finding: &Finding, data: &Data, last: usize) -> Card {
        let number = finding.dump.unwrap_or(last);
        let shown = |text: &String| escape_controls(text, &[]);
        let lives = match data.dumps.iter().find(|dump| dump.number == number) {
            None => Vec::new(),
            Some(dump) if finding.places.is_empty() => self.by_names(finding, dump, data),
            Some(dump) => {
                let rows = finding.places.iter().map(|&index| &dump.rows[index]);
                rows.map(|row| row.life).collect()
            }
        };
        Card {
            label: finding.kind_label(),
            is_problem: finding.severity == Severity::Problem,
            title: shown(&finding.title),
            details: finding.details.iter().map(shown).collect(),
            next: finding.next.as_ref().map(shown),
            dump: number,
            lives,
        }
    }

    /// A crash report, a heap dump and the JVM's own list of deadlocks tell only names.
    fn by_names(&mut self, finding: &Finding, dump: &Dump, data: &Data) -> Vec<usize> {
        if !finding.threads.is_empty() && self.indexed.insert(dump.number) {
            for row in &dump.rows {
                let named = self.by_name.entry((dump.number, row.name)).or_default();
                named.push(row.life);
            }
        }
        let mut lives = Vec::new();
        let names: HashSet<_> = finding.threads.iter().collect();
        for name in names {
            if let Some(&name) = data.text_indexes.get(name.as_str())
                && let Some(named) = self.by_name.get(&(dump.number, name))
            {
                lives.extend(named);
            }
        }
        lives.sort_unstable();
        lives
    }
}
