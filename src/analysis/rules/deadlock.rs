//! Deadlocks in words.

use foldhash::HashSet;

use super::Findings;
use crate::analysis::observations::Observations;
use crate::analysis::{Deadlock, Finding, FindingKind, count};

/// Of a longer cycle, only this many waits are spelled out.
const WAITS_SHOWN: usize = 6;

pub fn find(seen: &Observations, deadlocks: &[Deadlock], findings: &mut Findings) {
    let mut guessed = HashSet::default();
    for deadlock in deadlocks {
        let title = title(deadlock, seen.dumps);
        let mut finding = Finding::problem(FindingKind::Deadlock, title, details(deadlock));
        finding.threads.clone_from(&deadlock.threads);
        finding.places.clone_from(&deadlock.places);
        finding.dump = Some(deadlock.dump);
        finding.next = Some(seen.command("collect"));
        findings.add(finding);
        if deadlock.likely.is_some() {
            guessed.extend(deadlock.threads.iter().map(String::as_str));
        }
    }
    for thread in &seen.threads {
        let is_guessed = !guessed.is_empty() && guessed.contains(&*thread.thread.label());
        if is_guessed || seen.graph.is_in_cycle(thread.index) {
            findings.explain(&[*thread]);
        }
    }
}

fn title(deadlock: &Deadlock, dumps: usize) -> String {
    let mut title = match &deadlock.threads[..] {
        [only] => format!("\"{only}\" waits for a lock that it holds itself"),
        [first, second] => format!("\"{first}\" and \"{second}\" wait for each other"),
        all => format!("{} threads wait for each other in a circle", all.len()),
    };
    if deadlock.likely.is_some() {
        title = format!(
            "it is likely that {}",
            title.trim_end_matches(" in a circle")
        );
    }
    if deadlock.blocks > 0 {
        let others = count(deadlock.blocks, "more thread");
        title += &format!(", with {others} stuck behind");
    }
    if deadlock.dump < dumps {
        title += &format!(" (in dump {} of {dumps})", deadlock.dump);
    }
    title
}

fn details(deadlock: &Deadlock) -> Vec<String> {
    let mut details = deadlock.likely.clone().unwrap_or_default();
    for wait in deadlock.waits.iter().take(WAITS_SHOWN) {
        details.push(format!(
            "\"{}\" wants {}, held by \"{}\"",
            wait.thread, wait.lock, wait.owner
        ));
        if let Some(frame) = &wait.frame {
            details.push(format!("    at {frame}"));
        }
    }
    if deadlock.waits.len() > WAITS_SHOWN {
        details.push(format!("and {} more", deadlock.waits.len() - WAITS_SHOWN));
    }
    details
}
