//! Threads and pools that burn CPU. A dump cannot tell useful work from a loop, so these are notes.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::Findings;
use crate::analysis::activity::Activity;
use crate::analysis::groups::{bucket, pool_key, pools, shown_name};
use crate::analysis::observations::{Observations, Observed};
use crate::analysis::{Finding, FindingKind, Severity};
use crate::snapshot::{Frame, ThreadKind};

/// The share of a core from which a pool is hot.
const HOT: f64 = 0.3;
/// The same for a thread that runs in every dump, which on a busy machine gets less.
const HOT_IF_ALWAYS_RUNNING: f64 = 0.05;
/// The same for the JVM's own threads, and over the whole life of a thread.
const VERY_HOT: f64 = 0.8;
/// The share of a younger thread's life says little.
const LEAST_AGE_MILLIS: f64 = 400.0;
const PLACES_SHOWN: usize = 3;

pub fn find(seen: &Observations, findings: &mut Findings) {
    let mut users = Vec::new();
    for thread in &seen.threads {
        if let Some(share) = share_of_core(seen, thread)
            && share > 0.0
        {
            users.push((*thread, share));
        }
    }
    for mut pool in bucket(users, |(seen, _)| pool_key(&seen.thread.name)) {
        pool.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut share: f64 = pool.iter().map(|(_, share)| share).sum();
        let (first, first_share) = pool[0];
        if first_share > 0.9 * share {
            pool.truncate(1);
            share = first_share;
        }
        let always_runs =
            first.activity() == Activity::Runs && seen.has_lasted(first.track.same_activity);
        let least = match first.thread.kind {
            _ if first.thread.frames.is_empty() => VERY_HOT,
            ThreadKind::Platform if always_runs && pool.len() == 1 => HOT_IF_ALWAYS_RUNNING,
            _ => HOT,
        };
        if share >= least {
            let threads: Vec<_> = pool.iter().map(|(thread, _)| *thread).collect();
            let running: Vec<_> = threads
                .iter()
                .copied()
                .filter(|seen| seen.activity() == Activity::Runs)
                .collect();
            findings.explain(&running);
            findings.add_weighing(finding(seen, &threads, share), (share * 100.0) as usize);
        }
    }
}

fn share_of_core(seen: &Observations, observed: &Observed) -> Option<f64> {
    let Observed { thread, track, .. } = observed;
    if seen.is_series
        && let Some(span) = seen.span()
    {
        let used: f64 = track.cpu_millis.iter().flatten().sum();
        return Some((used / 1000.0 / span.as_secs_f64()).min(1.0));
    }
    let age = thread
        .elapsed_millis
        .filter(|&age| age >= LEAST_AGE_MILLIS)?;
    let share = (thread.cpu_millis? / age).min(1.0);
    (observed.activity() == Activity::Runs && share >= VERY_HOT).then_some(share)
}

fn finding(seen: &Observations, threads: &[Observed], share: f64) -> Finding {
    let amount = match share {
        0.95..1.05 => "a whole core".into(),
        1.05.. => format!("{share:.1} cores"),
        _ => format!("{:.0}% of a core", share * 100.0),
    };
    let mut title = match threads {
        [only] => format!("\"{}\" uses {amount}", only.thread.label()),
        _ => {
            let pool = &pools(threads.iter().map(|seen| seen.thread))[0];
            format!(
                "{} threads of {} use {amount}",
                pool.count,
                shown_name(&pool.name)
            )
        }
    };
    let places = places(seen, threads);
    if let ([_], [(place, _)]) = (threads, &places[..]) {
        title += &format!(", in {place}");
    }
    let mut details = Vec::new();
    if threads[0].thread.frames.is_empty() {
        details.push("this is the JVM's own work, such as collecting or compiling".into());
    } else if places.is_empty() {
        details.push("no dump caught it running, so its tasks are short".into());
    } else if threads.len() > 1 {
        for (place, count) in places.iter().take(PLACES_SHOWN) {
            details.push(format!("{count} last ran in {place}"));
        }
    } else if threads[0].is_still {
        details.push(format!(
            "it was there in each dump {}: a loop?",
            seen.in_span()
        ));
    }
    if !seen.is_series {
        details.push("that is its average since it started".into());
    }
    let mut finding = Finding::new(FindingKind::Hot, Severity::Note, title, details);
    finding.add_threads(threads);
    finding.next = Some(seen.command("profile"));
    finding
}

/// Where the threads last ran: the application's methods first, and among those the most common.
fn places<'a>(seen: &Observations<'a>, threads: &[Observed<'a>]) -> Vec<(&'a Frame, usize)> {
    let mut by_id = HashMap::default();
    if threads.iter().any(|seen| seen.thread.carrying.is_some()) {
        by_id.extend(seen.threads.iter().map(|seen| (seen.thread.id, seen)));
    }
    let mut frames = Vec::new();
    for thread in threads {
        // A carrier's CPU time is that of the virtual thread on it.
        let mounted = thread.thread.carrying.and_then(|id| by_id.get(&Some(id)));
        frames.extend(&mounted.map_or(thread.track, |mounted| mounted.track).ran_in);
    }
    let alike = bucket(frames, |frame| frame.method());
    let mut places: Vec<_> = alike.iter().map(|alike| (alike[0], alike.len())).collect();
    places.sort_by_cached_key(|(frame, count)| (!seen.app.has(frame), Reverse(*count)));
    places
}
