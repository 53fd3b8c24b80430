//! Threads with work to do that stand still, for no reason that another finding gives.

use std::time::Duration;

use serde::Serialize;

use super::{Findings, LOOK_LONGER};
use crate::analysis::activity::{Activity, Awaited};
use crate::analysis::groups::{bucket, outline};
use crate::analysis::observations::{Observations, Observed, names, seconds};
use crate::analysis::{Finding, FindingKind, Severity};
use crate::snapshot::{Frame, ThreadState};

/// A healthy server has slow queries and calls, but few that take this long.
const TOO_LONG: Duration = Duration::from_secs(9);

/// A thread that has work to do, and the same stack in dump after dump.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct StuckThread {
    /// Its name.
    pub thread: String,
    /// Its state.
    pub state: Option<ThreadState>,
    /// Where it is: its innermost frame of the application, or else outside the JDK.
    pub frame: Option<String>,
    /// In how many dumps in a row, up to the last.
    pub dumps: usize,
    /// Its place in the last dump.
    #[serde(skip)]
    pub index: usize,
}

pub fn threads(seen: &Observations) -> Vec<StuckThread> {
    let mut stuck = Vec::new();
    for thread in &seen.threads {
        let holds_up_others =
            thread.activity() == Activity::Rests && seen.graph.holds_up_others(thread.index);
        if thread.track.still > 1 && (has_work(thread) || holds_up_others) {
            stuck.push(StuckThread {
                thread: thread.thread.label(),
                state: thread.thread.state,
                frame: thread.place().map(Frame::to_string),
                dumps: thread.track.still,
                index: thread.index,
            });
        }
    }
    stuck
}

fn has_work(seen: &Observed) -> bool {
    // A carrier whose frames are all the JDK's may show nothing but its own scheduling.
    let is_bare_carrier = seen.thread.carrying.is_some() && seen.conduct.own_frame.is_none();
    !seen.activity().is_idle() && !is_bare_carrier
}

pub fn find(seen: &Observations, findings: &mut Findings) {
    let is_unexplained = |thread: &Observed| {
        thread.is_still
            && has_work(thread)
            && !findings.explains(thread)
            && seen.graph.owner(thread.index).is_none()
    };
    let stuck: Vec<_> = seen
        .threads
        .iter()
        .copied()
        .filter(is_unexplained)
        .collect();
    for group in bucket(stuck, |seen| (seen.thread.state, &seen.thread.frames)) {
        findings.add_weighing(finding(seen, &group), group.len());
    }
}

fn finding(seen: &Observations, group: &[Observed]) -> Finding {
    let first = &group[0];
    let dumps = group.iter().map(|seen| seen.track.still).min().unwrap_or(0);
    let time = group
        .iter()
        .map(|seen| seen.track.still_for)
        .min()
        .unwrap_or_default();
    let mut title = format!("{} stayed", names(group));
    if let Some(state) = first.thread.state {
        title += &format!(" {state}");
    }
    title += &format!(" at the same place through {dumps} dumps");
    if !time.is_zero() {
        title += &format!(", {}", seconds(time));
    }
    let mut details = Vec::new();
    if let Activity::Awaits(awaited) = first.activity()
        && awaited != Awaited::Other
    {
        details.push(format!("waiting for {awaited}"));
    }
    for frame in outline(&first.thread.frames, first.conduct.own_frame) {
        details.push(format!("at {frame}"));
    }
    // Work may take long, and so may a long poll, or a call that a batch makes.
    let is_wrong = match first.activity() {
        Activity::Awaits(Awaited::Lock | Awaited::Output) => time >= TOO_LONG,
        Activity::Awaits(Awaited::Other) => false,
        Activity::Awaits(_) => time >= TOO_LONG && first.conduct.serves_request,
        _ => false,
    };
    let mut finding = Finding::new(
        FindingKind::Stuck,
        Severity::problem_if(is_wrong),
        title,
        details,
    );
    finding.add_threads(group);
    finding.next = Some(seen.command(if time >= TOO_LONG {
        "threaddump"
    } else {
        LOOK_LONGER
    }));
    finding
}
