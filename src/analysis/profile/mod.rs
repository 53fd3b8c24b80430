//! Where the time goes, from samples of stacks.

mod recording;
mod shares;
mod tasks;

use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

pub use recording::{Code, RecordedThread, Recording, Sighting};
pub use tasks::Tasks;

use super::code::AppCode;
use crate::snapshot::{Frame, HotThread, Stack, ThreadState};

/// Where a JVM's time has gone: its CPU time, or the time that its threads have spent in tasks.
///
/// A `cpu_percent` is a share of one core, and every other percentage a share of all that time.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// Whether this is the time in tasks, running or waiting.
    pub wall: bool,
    /// Whether the stacks were read from memory. If not, they come from thread dumps.
    pub from_memory: bool,
    /// For how long the JVM was sampled.
    pub seconds: f64,
    /// The number of stacks that were taken.
    pub samples: u64,
    /// How many of those could not be read.
    pub lost_samples: u64,
    /// The CPU time of the whole process.
    pub cpu_percent: f64,
    /// The time by the threads' names, the most first.
    pub pools: Vec<PoolShare>,
    /// The time by the innermost frame of the application, the most first.
    pub places: Vec<PlaceShare>,
    /// The time by method, the most `self_percent` first.
    pub methods: Vec<MethodShare>,
    /// The time by the kind of code.
    pub code: CodeShares,
    /// The threads that have used CPU, the busiest first.
    #[serde(skip)]
    pub threads: Vec<HotThread>,
    /// The time by stack.
    #[serde(skip)]
    pub stacks: Vec<StackShare>,
    /// The time that the percentages are shares of.
    #[serde(skip)]
    pub(crate) total_seconds: f64,
    #[serde(skip)]
    pub(crate) app: AppCode,
}

/// The threads whose names differ only in their numbers, or those of `GC` or of `JIT`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PoolShare {
    /// The name, with `*` for each number that differs.
    pub name: String,
    /// How many threads it has in the profile.
    pub threads: usize,
    /// Their CPU time.
    pub cpu_percent: f64,
    /// Their share of the profile.
    pub percent: f64,
}

/// A line of the application, and what it has called.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PlaceShare {
    /// The frame, or a name in brackets for time that has no Java stack.
    pub place: String,
    /// The method that it has called.
    pub callee: Option<String>,
    /// Its share of the profile.
    pub percent: f64,
}

/// One method.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MethodShare {
    /// Its class and name, or a name in brackets for time that has no Java stack.
    pub method: String,
    /// The share in which it was innermost.
    pub self_percent: f64,
    /// The share in which it was anywhere on the stack.
    pub total_percent: f64,
}

/// The shares of the kinds of code.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CodeShares {
    /// Interpreted and compiled Java code.
    pub java_percent: f64,
    /// Native methods with their system calls, and threads that are not the JVM's.
    pub native_percent: f64,
    /// The JVM's other work, such as loading classes, parking threads and contended locks.
    pub vm_percent: f64,
    /// The collector's threads.
    pub gc_percent: f64,
    /// The compilers' threads.
    pub jit_percent: f64,
    /// Time whose samples were lost, or that has none.
    pub unknown_percent: f64,
}

/// The time that one pool has spent in one stack.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StackShare {
    /// The pool's index in [`Profile::pools`].
    pub pool: usize,
    /// The frames, innermost first.
    pub frames: Stack,
    /// What stands outside the frames or in their place, such as `[truncated]` or `[GC]`.
    pub root: Option<&'static str>,
    /// Its share of the profile, not rounded.
    pub percent: f64,
}

impl StackShare {
    /// The methods and then the root, innermost first.
    pub fn methods(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.frames.iter().map(Frame::method).chain(self.root)
    }
}

impl Profile {
    pub(crate) fn of(recording: &Recording, prefixes: Vec<String>) -> Self {
        let times = shares::by_pool(recording);
        let seconds = recording.length.as_secs_f64().max(1e-9);
        let total_seconds = times.iter().fold(0.0, |sum, pool| sum + pool.total());
        let percent = |time: f64| 100.0 * time / total_seconds;
        let mut pools = Vec::new();
        let mut stacks = Vec::new();
        let mut by_code = HashMap::<Code, f64>::default();
        for (pool, time) in times.into_iter().enumerate() {
            let mut add = |frames, root, code, time| {
                if time > 0.0 {
                    *by_code.entry(code).or_default() += percent(time);
                    stacks.push(StackShare {
                        pool,
                        frames,
                        root,
                        percent: percent(time),
                    });
                }
            };
            for (seen, &time) in &time.sightings {
                add(seen.frames.clone(), root_of(seen), seen.code, time);
            }
            let unsampled = Some("[unsampled]");
            add(Stack::default(), unsampled, Code::Unknown, time.unsampled);
            pools.push(PoolShare {
                percent: rounded(percent(time.total())),
                cpu_percent: rounded(100.0 * time.cpu / seconds),
                threads: time.threads,
                name: time.name,
            });
        }
        let share = |code| rounded(by_code.get(&code).copied().unwrap_or(0.0));
        let app = AppCode { prefixes };
        Self {
            wall: recording.is_wall,
            from_memory: recording.from_memory,
            seconds: (seconds * 1000.0).round() / 1000.0,
            samples: recording.samples,
            lost_samples: recording.lost_samples,
            cpu_percent: rounded(100.0 * recording.cpu.as_secs_f64() / seconds),
            pools,
            places: places(&stacks, &app),
            methods: methods(&stacks),
            code: CodeShares {
                java_percent: share(Code::Java),
                native_percent: share(Code::Native),
                vm_percent: share(Code::Vm),
                gc_percent: share(Code::Gc),
                jit_percent: share(Code::Jit),
                unknown_percent: share(Code::Unknown),
            },
            threads: hot_threads(recording, seconds, &app),
            stacks,
            total_seconds,
            app,
        }
    }
}

fn root_of(seen: &Sighting) -> Option<&'static str> {
    if !seen.frames.is_empty() {
        return seen.lacks_outer_frames.then_some("[truncated]");
    }
    Some(match seen.code {
        Code::Gc => "[GC]",
        Code::Jit => "[JIT]",
        Code::Native => "[native]",
        Code::Java | Code::Vm => "[JVM]",
        Code::Unknown => "[lost]",
    })
}

/// The application's innermost frame, and the method that it has called.
fn place_in<'a>(frames: &'a [Frame], app: &AppCode) -> Option<(&'a Frame, Option<&'a str>)> {
    let place = app.place(frames)?;
    let inner = &frames[..frames.iter().position(|frame| frame == place)?];
    let is_written =
        |frame: &&Frame| !frame.method_contains_any(&["$$Lambda", "java.lang.invoke."]);
    Some((place, inner.iter().rfind(is_written).map(Frame::method)))
}

fn places(stacks: &[StackShare], app: &AppCode) -> Vec<PlaceShare> {
    let shares = stacks.iter().map(|stack| {
        let place = match place_in(&stack.frames, app) {
            Some((frame, callee)) => (frame.to_string(), callee),
            None => (stack.root.unwrap_or_default().to_owned(), None),
        };
        (place, stack.percent)
    });
    let mut places = Vec::new();
    for ((place, callee), percent) in largest_sums(shares) {
        places.push(PlaceShare {
            place,
            callee: callee.map(str::to_owned),
            percent: rounded(percent),
        });
    }
    places
}

fn methods(stacks: &[StackShare]) -> Vec<MethodShare> {
    let mut shares = HashMap::<&str, (f64, f64)>::default();
    let mut counted = HashSet::default();
    for stack in stacks {
        counted.clear();
        for method in stack.methods() {
            let (own, total) = shares.entry(method).or_default();
            if counted.is_empty() {
                *own += stack.percent;
            }
            // A recursive method counts once.
            if counted.insert(method) {
                *total += stack.percent;
            }
        }
    }
    let mut methods = Vec::with_capacity(shares.len());
    for (method, (own, total)) in shares {
        methods.push(MethodShare {
            method: method.into(),
            self_percent: rounded(own),
            total_percent: rounded(total),
        });
    }
    methods.sort_by(|a, b| {
        (b.self_percent.total_cmp(&a.self_percent))
            .then(b.total_percent.total_cmp(&a.total_percent))
            .then_with(|| a.method.cmp(&b.method))
    });
    methods
}

fn hot_threads(recording: &Recording, seconds: f64, app: &AppCode) -> Vec<HotThread> {
    let mut hot = Vec::new();
    for thread in &recording.threads {
        let share = (thread.cpu.as_secs_f64() / seconds).min(1.0);
        if share < 0.001 {
            continue;
        }
        let frames = typical_stack(thread, app);
        hot.push(HotThread {
            name: thread.name.clone(),
            tid: thread.tid,
            nid: thread.nid,
            cpu_percent: (share * 1000.0).round() / 10.0,
            state: frames.map_or(thread.state, |_| Some(ThreadState::Runnable)),
            frames: frames.cloned().unwrap_or_default(),
        });
    }
    hot.sort_by(|a, b| (b.cpu_percent.total_cmp(&a.cpu_percent)).then(a.tid.cmp(&b.tid)));
    hot
}

/// The most common stack at the most common place. Busy code has many stacks, so that a rare but
/// simple one could be the most common of all.
fn typical_stack<'a>(thread: &'a RecordedThread, app: &AppCode) -> Option<&'a Stack> {
    let mut sightings = Vec::new();
    for (seen, &weight) in &thread.weights {
        if let Some(place) = app.place(&seen.frames) {
            sightings.push((place.as_str(), &seen.frames, weight));
        }
    }
    let places = largest_sums(sightings.iter().map(|&(place, _, weight)| (place, weight)));
    let (usual, _) = *places.first()?;
    let there = sightings.into_iter().filter(|&(place, ..)| place == usual);
    Some(there.max_by(|a, b| a.2.total_cmp(&b.2))?.1)
}

/// The sum for each key, the largest first.
fn largest_sums<K: Hash + Ord>(items: impl Iterator<Item = (K, f64)>) -> Vec<(K, f64)> {
    let mut sums = HashMap::<K, f64>::default();
    for (key, value) in items {
        *sums.entry(key).or_default() += value;
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    sums
}

fn rounded(percent: f64) -> f64 {
    (percent * 100.0).round() / 100.0
}
