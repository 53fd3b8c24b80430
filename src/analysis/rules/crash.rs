//! The fatal errors of JVMs that have crashed.

use bytesize::ByteSize;

use crate::analysis::progress::Moment;
use crate::analysis::{Finding, FindingKind};
use crate::snapshot::{Crash, Thread};

const CRASH_LIMIT: usize = 10;
const NATIVE_FRAME_LIMIT: usize = 8;
const JAVA_FRAME_LIMIT: usize = 12;
/// The JVM's functions that report an error, and so are on top of each stack that has no signal.
const REPORTING: [&str; 3] = ["VMError::", "report_", "[libjvm."];

/// The latest crashes of a series, the oldest first.
#[derive(Debug, Default)]
pub struct Crashes(Vec<(Crash, Finding)>);

impl Crashes {
    pub fn add(&mut self, moment: &Moment) {
        let Some(crash) = &moment.snapshot.crash else {
            return;
        };
        // A JVM's output has the first paragraph of its report too, which names no thread.
        if let Some(index) = self.0.iter().position(|(known, _)| is_same(known, crash)) {
            if crash.thread.is_none() {
                return;
            }
            self.0.remove(index);
        }
        if self.0.len() == CRASH_LIMIT {
            self.0.remove(0);
        }
        self.0.push((crash.clone(), finding(crash, moment)));
    }

    pub fn latest(&self) -> Option<Crash> {
        Some(self.0.last()?.0.clone())
    }

    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        self.0.iter().rev().map(|(_, finding)| finding.clone())
    }
}

fn is_same(one: &Crash, other: &Crash) -> bool {
    let is_one_unnamed = one.thread.is_none() || other.thread.is_none();
    let may_be_same_thread = one.nid == other.nid || one.nid.is_none() || other.nid.is_none();
    is_one_unnamed && may_be_same_thread && one.signal == other.signal
}

fn finding(crash: &Crash, moment: &Moment) -> Finding {
    let mut finding = Finding::problem(FindingKind::Crash, crash.to_string(), Vec::new());
    let is_reporting = |frame: &&String| {
        crash.reason.is_some() && REPORTING.iter().any(|start| frame.starts_with(start))
    };
    let native_frames = crash.native_frames.iter().skip_while(is_reporting);
    for frame in native_frames.take(NATIVE_FRAME_LIMIT) {
        finding.details.push(format!("in {frame}"));
    }

    // A virtual thread runs under the nid of its carrier, so only the id tells the two apart.
    let has_crashed = |thread: &Thread| match crash.id {
        Some(id) => thread.id == Some(id),
        None => crash.nid.is_some() && thread.nid == crash.nid,
    };
    let snapshot = &moment.snapshot;
    if let Some(index) = snapshot.threads.iter().position(has_crashed) {
        let thread = &snapshot.threads[index];
        finding.threads.push(thread.label());
        let own_frame = moment.conduct[index].own_frame;
        for (depth, frame) in thread.frames.iter().enumerate() {
            if depth < JAVA_FRAME_LIMIT || Some(depth) == own_frame {
                finding.details.push(format!("at {frame}"));
            } else if depth == JAVA_FRAME_LIMIT {
                finding.details.push("...".into());
            }
        }
    }

    let heap = [(crash.heap_used, "used"), (crash.heap_max, "at most")];
    let memory = [
        (crash.rss_bytes, "resident"),
        (crash.memory_limit, "allowed to the container"),
        (crash.free_memory, "free"),
    ];
    finding.details.extend(sizes("Heap", &heap));
    finding.details.extend(sizes("Memory", &memory));
    if let Some(time) = snapshot.time.as_ref().filter(|_| snapshot.is_crash_report) {
        finding.details.push(format!("Time: {time}"));
    }
    finding
}

/// A line with the sizes that are known, if any is.
fn sizes(label: &str, sizes: &[(Option<u64>, &str)]) -> Option<String> {
    let mut parts = Vec::new();
    for (bytes, words) in sizes {
        parts.extend(bytes.map(|bytes| format!("{} {words}", ByteSize(bytes))));
    }
    (!parts.is_empty()).then(|| format!("{label}: {}", parts.join(", ")))
}
