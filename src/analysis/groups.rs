//! Folding threads that are alike.

use std::cmp::Reverse;
use std::fmt;
use std::hash::Hash;

use foldhash::HashMap;
use serde::Serialize;

use super::activity::{Activity, Conduct};
use crate::snapshot::{Frame, Stack, Thread, ThreadState};

/// A line of text names this many pools.
const POOLS_LISTED: usize = 3;
/// Frames that show that a thread waits, but not what for.
const WAITING_MACHINERY: &[&str] = &[
    "Unsafe.",
    "LockSupport.",
    "AbstractQueued",
    "VirtualThread",
    "Object.wait",
    "ForkJoinPool.managedBlock",
    "ForkJoinPool.unmanagedBlock",
];

/// Threads with the same state and stack.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// How many there are.
    pub count: usize,
    /// Their state.
    pub state: Option<ThreadState>,
    /// Their names.
    pub pools: Vec<Pool>,
    /// Their stack.
    pub frames: Stack,
    /// Whether they have nothing to do.
    pub idle: bool,
    /// Whether they keep the program alive in a wait of its own, which may not be a wait for work.
    #[serde(skip)]
    pub(crate) rests: bool,
    /// The index of the innermost frame of the application.
    #[serde(skip)]
    pub(crate) own_frame: Option<usize>,
}

/// Threads whose names differ only in their numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pool {
    /// The name, with `*` for each number that differs.
    pub name: String,
    /// How many there are.
    pub count: usize,
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(shown_name(&self.name))?;
        if self.count != 1 {
            write!(f, " ×{}", self.count)?;
        }
        Ok(())
    }
}

impl Pool {
    /// The first few pools and the number of threads in the others, for a line of text.
    pub(crate) fn list(pools: &[Self]) -> String {
        Self::list_up_to(pools, POOLS_LISTED)
    }

    pub(crate) fn list_up_to(pools: &[Self], most: usize) -> String {
        let (shown, rest) = pools.split_at(pools.len().min(most));
        let mut names: Vec<_> = shown.iter().map(Self::to_string).collect();
        let others: usize = rest.iter().map(|pool| pool.count).sum();
        if others > 0 {
            names.push(format!("{others} more"));
        }
        names.join(", ")
    }

    /// The pool of threads that have the same [`pool_key`].
    fn of(threads: &[&Thread]) -> Self {
        Self {
            name: folded_name(threads.iter().map(|thread| thread.name.as_str())),
            count: threads.len(),
        }
    }
}

/// One name for names that have the same [`pool_key`], with `*` for each number that differs.
pub fn folded_name<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let mut parts: Vec<_> = name_parts(names.next().unwrap_or_default()).collect();
    for name in names {
        for (part, other) in parts.iter_mut().zip(name_parts(name)) {
            if *part != other {
                *part = b"*";
            }
        }
    }
    String::from_utf8_lossy(&parts.concat()).into_owned()
}

pub fn shown_name(name: &str) -> &str {
    if name.is_empty() { "(unnamed)" } else { name }
}

/// Groups the threads that have a stack. The largest groups come first, and among equals those that
/// run the application's code.
pub fn by_stack(threads: &[Thread], conduct: &[Conduct]) -> Vec<Group> {
    let with_frames = threads
        .iter()
        .zip(conduct)
        .filter(|(thread, _)| !thread.frames.is_empty());
    let mut groups = Vec::new();
    for alike in bucket(with_frames, |(thread, _)| (thread.state, &thread.frames)) {
        let (first, conduct) = alike[0];
        groups.push(Group {
            count: alike.len(),
            state: first.state,
            frames: first.frames.clone(),
            pools: pools(alike.iter().map(|(thread, _)| *thread)),
            idle: conduct.activity.is_idle(),
            rests: conduct.activity == Activity::Rests
                && conduct.own_frame.is_some()
                && !first.daemon,
            own_frame: conduct.own_frame,
        });
    }
    groups.sort_by_cached_key(|group| {
        let is_all_jdk = group.frames.iter().all(Frame::is_jdk);
        (Reverse(group.count), group.own_frame.is_none(), is_all_jdk)
    });
    groups
}

/// A stack in three frames at most: the innermost, the one that called the JDK, and the
/// application's, whose index is `own_frame`.
pub fn outline(frames: &[Frame], own_frame: Option<usize>) -> Vec<&Frame> {
    let caller = frames.iter().position(|frame| !frame.is_jdk());
    // In a stack that is all JDK, the frame beneath the machinery of waiting says most.
    let is_telling = |frame: &Frame| !frame.method_contains_any(WAITING_MACHINERY);
    let caller = caller.or_else(|| frames.iter().position(is_telling));
    let mut indexes: Vec<_> = [Some(0), caller, own_frame].into_iter().flatten().collect();
    indexes.sort_unstable();
    indexes.dedup();
    indexes
        .into_iter()
        .filter_map(|index| frames.get(index))
        .collect()
}

/// Folds names, the most common first.
pub fn pools<'a>(threads: impl IntoIterator<Item = &'a Thread>) -> Vec<Pool> {
    let threads: Vec<_> = threads.into_iter().collect();
    // Where no two stacks are alike, this case is all that there is, so it skips the table.
    if let [only] = threads[..] {
        let name = only.name.clone();
        return vec![Pool { name, count: 1 }];
    }
    let buckets = bucket(threads, |thread| pool_key(&thread.name));
    let mut pools: Vec<_> = buckets.iter().map(|alike| Pool::of(alike)).collect();
    pools.sort_by_key(|pool| Reverse(pool.count));
    pools
}

/// A name with `0` for each number or `*`, so that a pool and all its threads have the same key.
pub fn pool_key(name: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(name.len());
    for part in name_parts(name) {
        if part[0].is_ascii_digit() || part == b"*" {
            key.push(b'0');
        } else {
            key.extend_from_slice(part);
        }
    }
    key
}

/// A name up to its last number, which tells `pool-1-thread-*` from `pool-2-thread-*`.
pub fn executor_key(name: &str) -> &str {
    match name.rfind(|c: char| c.is_ascii_digit()) {
        Some(last) => name[..last].trim_end_matches(|c: char| c.is_ascii_digit()),
        None => name,
    }
}

/// Splits a name into numbers, asterisks, and the text between them.
fn name_parts(name: &str) -> impl Iterator<Item = &[u8]> {
    let is_same_part =
        |a: &u8, b: &u8| a.is_ascii_digit() == b.is_ascii_digit() && *a != b'*' && *b != b'*';
    name.as_bytes().chunk_by(is_same_part)
}

/// Groups items by key, in the order in which the keys first appear. No group is empty.
pub fn bucket<T, K: Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let mut indexes = HashMap::default();
    let mut buckets = Vec::new();
    for item in items {
        let index = *indexes.entry(key(&item)).or_insert(buckets.len());
        if index == buckets.len() {
            buckets.push(vec![item]);
        } else {
            buckets[index].push(item);
        }
    }
    buckets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_numbers_that_differ_are_folded() {
        let threads =
            ["main", "http-8080-exec-1", "http-8080-exec-20", "é1", "é2"].map(|name| Thread {
                name: name.into(),
                ..Thread::default()
            });
        assert_eq!(
            Pool::list(&pools(&threads)),
            "http-8080-exec-* ×2, é* ×2, main"
        );
    }
}
