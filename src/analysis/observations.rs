//! The threads of the last dump with their pasts, as the rules see them.

use std::cmp::Reverse;
use std::time::Duration;

use super::activity::{Activity, Awaited, Conduct};
use super::code::AppCode;
use super::graph::Graph;
use super::groups::{Pool, bucket, pools};
use super::progress::{Moment, Track};
use crate::snapshot::{Frame, Snapshot, Thread, Vitals};

/// What has lasted through this many dumps is not momentary.
pub const WINDOW: usize = 3;
/// Dumps that span less than this show no more than one does.
const LEAST_SPAN: Duration = Duration::from_millis(150);

/// What is remembered of each dump.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The time since the dump before.
    pub gap: Option<Duration>,
    /// Whether a thread was in a database's driver.
    pub used_database: bool,
    /// Whether a thread had work in hand, and did not wait to take something from a pool.
    pub had_work: bool,
}

pub struct Observations<'a> {
    pub snapshot: &'a Snapshot,
    pub graph: &'a Graph,
    pub app: &'a AppCode,
    pub conduct: &'a [Conduct],
    pub threads: Vec<Observed<'a>>,
    /// The last few dumps, the oldest first.
    pub steps: &'a [Step],
    pub dumps: usize,
    /// Whether there are dumps far enough apart to tell a lasting wait from a momentary one.
    pub is_series: bool,
}

#[derive(Clone, Copy)]
pub struct Observed<'a> {
    pub index: usize,
    pub thread: &'a Thread,
    pub conduct: &'a Conduct,
    pub track: &'a Track,
    /// Whether it has not got anywhere through the last dumps of a series.
    pub is_still: bool,
}

impl Step {
    pub fn of(moment: &Moment, gap: Option<Duration>) -> Self {
        let works = |conduct: &Conduct| {
            !conduct.activity.is_idle()
                && !matches!(conduct.activity, Activity::Awaits(Awaited::Pooled(_)))
        };
        Self {
            gap,
            used_database: moment.conduct.iter().any(Conduct::uses_connection),
            had_work: moment.conduct.iter().any(works),
        }
    }
}

impl Conduct {
    pub fn uses_connection(&self) -> bool {
        self.database.is_some() && !self.activity.is_idle()
    }
}

impl<'a> Observations<'a> {
    pub fn new(last: &'a Moment, app: &'a AppCode, steps: &'a [Step], dumps: usize) -> Self {
        let mut seen = Self {
            snapshot: &last.snapshot,
            graph: &last.graph,
            app,
            conduct: &last.conduct,
            threads: Vec::with_capacity(last.tracks.len()),
            steps,
            dumps,
            is_series: false,
        };
        let is_halted = seen.vitals().is_some_and(|vitals| vitals.halted);
        seen.is_series =
            dumps > 1 && !is_halted && seen.span().is_none_or(|span| span >= LEAST_SPAN);
        for (index, thread) in last.snapshot.threads.iter().enumerate() {
            let track = &last.tracks[index];
            seen.threads.push(Observed {
                index,
                thread,
                conduct: &last.conduct[index],
                track,
                is_still: seen.has_lasted(track.still),
            });
        }
        seen
    }

    pub fn vitals(&self) -> Option<&'a Vitals> {
        self.snapshot.vitals.as_deref()
    }

    /// Whether a streak of this many dumps is more than a moment.
    pub fn has_lasted(&self, streak: usize) -> bool {
        self.is_series && streak >= self.steps.len()
    }

    /// The time from the first of the last few dumps to the last.
    pub fn span(&self) -> Option<Duration> {
        self.steps.iter().skip(1).map(|step| step.gap).sum()
    }

    /// The span in words, such as `in 1 s`.
    pub fn in_span(&self) -> String {
        match self.span() {
            Some(span) => format!("in {}", seconds(span)),
            None => format!("in {} dumps", self.steps.len()),
        }
    }

    /// How many of these threads stand still, in words.
    pub fn progress_of(&self, threads: &[Observed]) -> String {
        if !self.is_series {
            return "one moment cannot show whether that lasts".into();
        }
        let span = self.in_span();
        match count_still(threads) {
            1 if threads.len() == 1 => format!("it has not moved {span}"),
            0 if threads.len() == 1 => format!("it has moved {span}"),
            still if still == threads.len() => format!("none has moved {span}"),
            0 => format!("all have moved {span}"),
            still => format!("{still} did not move {span}"),
        }
    }

    /// The same of threads that wait, in a line that stands among lines about others.
    pub fn progress_of_waiters(&self, waiters: &[Observed]) -> String {
        let progress = self.progress_of(waiters);
        match waiters {
            _ if !self.is_series => progress,
            [_] => format!("as for the one that waits, {progress}"),
            _ => format!("of those that wait, {progress}"),
        }
    }

    /// Whether a thread other than these has something in hand, and so may yet release them.
    pub fn has_other_work(&self, is_among: impl Fn(&Observed) -> bool) -> bool {
        let works = |seen: &Observed| match seen.conduct.activity {
            Activity::Free | Activity::Listens => false,
            Activity::Rests => seen.conduct.is_worker && seen.conduct.own_frame.is_some(),
            _ => true,
        };
        self.threads
            .iter()
            .any(|seen| works(seen) && !is_among(seen))
    }

    /// A command line for the JVM that was observed.
    pub fn command(&self, arguments: &str) -> String {
        match self.vitals() {
            Some(vitals) => format!("rattach {} {arguments}", vitals.pid),
            None => format!("rattach PID {arguments}"),
        }
    }
}

impl<'a> Observed<'a> {
    pub fn activity(&self) -> Activity {
        self.conduct.activity
    }

    /// The innermost frame of the application, else of a library, else of the JDK.
    pub fn place(&self) -> Option<&'a Frame> {
        match self.conduct.own_frame {
            Some(index) => self.thread.frames.get(index),
            None => self.thread.own_frame(),
        }
    }

    /// What it does, to follow a subject in the singular or the plural.
    pub fn verb(&self, count: usize) -> String {
        let ending = if count == 1 { "s" } else { "" };
        let top = self.thread.frames.first();
        match self.activity() {
            Activity::Runs => format!("run{ending}"),
            Activity::Listens if self.conduct.is_worker && self.conduct.own_frame.is_some() => {
                format!("wait{ending} for something to arrive")
            }
            Activity::Free | Activity::Listens => format!("wait{ending} for work"),
            Activity::Rests | Activity::Awaits(Awaited::Other) => match top {
                Some(top) if top.method_name().starts_with("sleep") => format!("sleep{ending}"),
                _ => format!("wait{ending}"),
            },
            Activity::Awaits(awaited) => format!("wait{ending} for {awaited}"),
        }
    }

    /// What it does and where, such as `wait for PostgreSQL in shop.Orders.find(Orders.java:14)`.
    pub fn doing(&self, count: usize) -> String {
        match self.place().filter(|place| !place.is_jdk()) {
            Some(place) => format!("{} in {place}", self.verb(count)),
            None => self.verb(count),
        }
    }
}

pub fn count_still(threads: &[Observed]) -> usize {
    threads.iter().filter(|seen| seen.is_still).count()
}

pub fn are_mostly_still(threads: &[Observed]) -> bool {
    2 * count_still(threads) > threads.len()
}

/// Groups threads that do the same thing in the same place, the most common first.
pub fn by_doing<'a>(threads: &[Observed<'a>]) -> Vec<Vec<Observed<'a>>> {
    let mut groups = bucket(threads.iter().copied(), |seen| {
        (seen.activity(), seen.place())
    });
    groups.sort_by_key(|group| Reverse(group.len()));
    groups
}

/// A line for each of the most common things that these threads do.
pub fn doings(threads: &[Observed]) -> Vec<String> {
    const SHOWN: usize = 3;
    let groups = by_doing(threads);
    let (shown, rest) = groups.split_at(groups.len().min(SHOWN));
    let mut lines = Vec::new();
    for group in shown {
        lines.push(format!("{} {}", group.len(), group[0].doing(group.len())));
    }
    if !rest.is_empty() {
        let others: usize = rest.iter().map(Vec::len).sum();
        lines.push(format!("{others} elsewhere"));
    }
    lines
}

/// The threads' names, folded.
pub fn names(threads: &[Observed]) -> String {
    Pool::list(&pools(threads.iter().map(|seen| seen.thread)))
}

pub fn seconds(time: Duration) -> String {
    let tenths = format!("{:.1}", time.as_secs_f64());
    format!("{} s", tenths.trim_end_matches(".0"))
}
