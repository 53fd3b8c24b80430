//! How each thread gets on from one dump to the next.

use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use super::activity::{self, Activity, Conduct};
use super::code::AppCode;
use super::graph::Graph;
use crate::snapshot::{Frame, Snapshot, Thread, ThreadState};

/// A waiting thread wakes now and then without getting anywhere. It may use this much CPU time
/// between two dumps, and as much again for each second between them.
const WAKING_MILLIS: f64 = 0.12;
/// The time between two dumps that do not tell it.
const USUAL_GAP: Duration = Duration::from_secs(5);

/// A dump, and what has been worked out about its threads.
#[derive(Debug, Default)]
pub struct Moment {
    pub snapshot: Snapshot,
    pub graph: Graph,
    pub conduct: Vec<Conduct>,
    pub tracks: Vec<Track>,
}

/// One thread's past, up to a dump.
#[derive(Clone, Debug, Default)]
pub struct Track {
    /// In how many dumps in a row it has been.
    pub age: usize,
    /// In how many dumps in a row it has had the same stack.
    pub same_place: usize,
    /// In how many of those it has not got anywhere either.
    pub still: usize,
    /// For how long it has stood still, as far as the dumps tell their times.
    pub still_for: Duration,
    /// Whether it has stood still between some two dumps since it came to this place.
    pub has_paused: bool,
    /// In how many dumps in a row it has held up others.
    pub blocking: usize,
    /// In how many dumps in a row it has had the same activity.
    pub same_activity: usize,
    /// The milliseconds of CPU time that it used between the last dumps, the latest first.
    pub cpu_millis: [Option<f64>; 2],
    /// Where it last ran.
    pub ran_in: Option<Frame>,
}

impl Moment {
    pub fn of(snapshot: Snapshot, app: &AppCode) -> Self {
        let graph = Graph::of(&snapshot);
        let mut conduct = activity::of_all(&snapshot.threads, app);
        activity::excuse_followers(&snapshot.threads, &graph, &mut conduct);
        activity::charge_lock_holders(&graph, &mut conduct);
        Self {
            snapshot,
            graph,
            conduct,
            tracks: Vec::new(),
        }
    }

    /// Continues the tracks of the dump before, which was taken `gap` earlier.
    pub fn follow(&mut self, earlier: &Self, gap: Option<Duration>) {
        let mut indexes = HashMap::default();
        indexes.reserve(earlier.tracks.len());
        for (index, thread) in earlier.snapshot.threads.iter().enumerate() {
            indexes.insert(identity(thread), index);
        }
        let mut tracks = Vec::with_capacity(self.conduct.len());
        for (index, thread) in self.snapshot.threads.iter().enumerate() {
            let mut track = Track::default();
            if let Some(&before) = indexes.get(&identity(thread)) {
                track = earlier.tracks[before].clone();
                track.compare(&earlier.snapshot.threads[before], thread, gap);
                if earlier.conduct[before].activity != self.conduct[index].activity {
                    track.same_activity = 0;
                }
            }
            track.count_dump(thread, &self.conduct[index]);
            track.blocking = if self.graph.holds_up_others(index) {
                track.blocking + 1
            } else {
                0
            };
            tracks.push(track);
        }
        self.tracks = tracks;
    }
}

impl Track {
    /// Ends the streaks that the step from `before` to `now` breaks.
    fn compare(&mut self, before: &Thread, now: &Thread, gap: Option<Duration>) {
        let used = match (before.cpu_millis, now.cpu_millis) {
            (Some(before), Some(now)) if now >= before => Some(now - before),
            _ => None,
        };
        self.cpu_millis = [used, self.cpu_millis[0]];
        let is_same_place = is_same_place(before, now);
        if !is_same_place {
            self.same_place = 0;
            self.has_paused = false;
        }
        let allowance = WAKING_MILLIS * (1.0 + gap.unwrap_or(USUAL_GAP).as_secs_f64());
        // A loop uses CPU without getting anywhere.
        let has_worked = !runs_java(now) && used.is_some_and(|used| used > allowance);
        if is_same_place && !has_worked {
            self.still_for += gap.unwrap_or_default();
            self.has_paused = true;
        } else {
            self.still = 0;
            self.still_for = Duration::ZERO;
        }
    }

    fn count_dump(&mut self, thread: &Thread, conduct: &Conduct) {
        self.age += 1;
        self.same_place += 1;
        self.same_activity += 1;
        self.still += 1;
        if conduct.activity == Activity::Runs {
            let outside_jdk = || thread.own_frame();
            let own = conduct.own_frame.map(|index| &thread.frames[index]);
            self.ran_in = own.or_else(outside_jdk).cloned();
        }
    }
}

/// A thread's id and nid, and its name if it has no id.
pub type Identity<'a> = (Option<u64>, Option<u64>, &'a str);

/// What tells that threads in two dumps are the same one. Some kinds of dump have no ids, and some
/// servers rename a worker for each request.
pub fn identity(thread: &Thread) -> Identity<'_> {
    let has_id = thread.id.is_some_and(|id| id > 0);
    (
        thread.id,
        thread.nid,
        if has_id { "" } else { &thread.name },
    )
}

fn runs_java(thread: &Thread) -> bool {
    let top = thread.frames.first();
    thread.state == Some(ThreadState::Runnable) && top.is_some_and(|top| !top.is_native())
}

fn is_same_place(before: &Thread, now: &Thread) -> bool {
    let (Some(top_before), Some(top)) = (before.frames.first(), now.frames.first()) else {
        return false;
    };
    if before.state != now.state || before.name != now.name {
        return false;
    }
    // A loop moves between the lines of its method.
    before.frames == now.frames
        || runs_java(now)
            && top_before.method() == top.method()
            && before.frames[1..] == now.frames[1..]
}

/// The time between two dumps. The ages of threads are finer than the dumps' own times.
pub fn gap(earlier: &Snapshot, later: &Snapshot) -> Option<Duration> {
    let has_age = |thread: &&Thread| thread.id.is_some() && thread.elapsed_millis.is_some();
    if let Some(before) = earlier.threads.iter().find(has_age)
        && let Some(now) = later
            .threads
            .iter()
            .find(|now| identity(now) == identity(before))
        && let (Some(before), Some(now)) = (before.elapsed_millis, now.elapsed_millis)
        && let Ok(gap) = Duration::try_from_secs_f64((now - before) / 1000.0)
        && gap.as_secs() < u64::from(u32::MAX)
    {
        return Some(gap);
    }
    time_of(later)?.duration_since(time_of(earlier)?).ok()
}

fn time_of(snapshot: &Snapshot) -> Option<SystemTime> {
    humantime::parse_rfc3339_weak(snapshot.time.as_deref()?).ok()
}
