//! Folding threads that are alike.

use std::fmt;

use foldhash::HashMap;
use serde::Serialize;

use crate::snapshot::{Frame, Stack, Thread, ThreadState};

/// Threads with the same state and stack.
#[derive(Clone, Debug, Serialize)]
pub struct Group {
    /// How many there are.
    pub count: usize,
    /// Their state.
    pub state: Option<ThreadState>,
    /// Their names.
    pub pools: Vec<Pool>,
    /// Their stack.
    pub frames: Stack,
}

/// Threads whose names differ only in their numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Pool {
    /// The name, with `*` for each number that differs.
    pub name: String,
    /// How many there are.
    pub count: usize,
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = if self.name.is_empty() {
            "(unnamed)"
        } else {
            &self.name
        };
        if self.count == 1 {
            f.write_str(name)
        } else {
            write!(f, "{name} ×{}", self.count)
        }
    }
}

impl Pool {
    /// The first few, for a line of text.
    pub(crate) fn list(pools: &[Self]) -> String {
        let mut names: Vec<_> = pools.iter().take(3).map(Self::to_string).collect();
        let others: usize = pools.iter().skip(3).map(|pool| pool.count).sum();
        names.extend((others > 0).then(|| format!("{others} more")));
        names.join(", ")
    }
}

pub fn by_stack<'a>(threads: impl IntoIterator<Item = &'a Thread>) -> Vec<Group> {
    let with_frames = threads
        .into_iter()
        .filter(|thread| !thread.frames.is_empty());
    let group = |threads: Vec<&Thread>| Group {
        count: threads.len(),
        state: threads[0].state,
        frames: threads[0].frames.clone(),
        pools: pools(threads),
    };
    let mut groups: Vec<_> = bucket(with_frames, |thread| (thread.state, &thread.frames))
        .into_iter()
        .map(group)
        .collect();
    groups.sort_by_cached_key(|group| {
        (
            std::cmp::Reverse(group.count),
            group.frames.iter().all(Frame::is_jdk),
        )
    });
    groups
}

/// Folds names, the most common first.
pub fn pools<'a>(threads: impl IntoIterator<Item = &'a Thread>) -> Vec<Pool> {
    let threads: Vec<_> = threads.into_iter().collect();
    if let [only] = threads[..] {
        return vec![Pool {
            name: only.name.clone(),
            count: 1,
        }];
    }
    let pool = |threads: Vec<&Thread>| {
        let mut parts: Vec<_> = runs(&threads[0].name).collect();
        for thread in &threads[1..] {
            parts
                .iter_mut()
                .zip(runs(&thread.name))
                .filter(|(part, other)| *part != other)
                .for_each(|(part, _)| *part = b"*");
        }
        Pool {
            name: String::from_utf8_lossy(&parts.concat()).into_owned(),
            count: threads.len(),
        }
    };
    let mut pools: Vec<_> = bucket(threads, |thread| pool_key(&thread.name))
        .into_iter()
        .map(pool)
        .collect();
    pools.sort_by_key(|pool| std::cmp::Reverse(pool.count));
    pools
}

/// A name with each of its numbers replaced.
pub fn pool_key(name: &str) -> Vec<u8> {
    runs(name)
        .flat_map(|run| {
            if run[0].is_ascii_digit() || run == b"*" {
                b"0"
            } else {
                run
            }
        })
        .copied()
        .collect()
}

fn runs(name: &str) -> impl Iterator<Item = &[u8]> {
    name.as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit() && *a != b'*' && *b != b'*')
}

/// Groups items by key, in the order in which the keys first appear.
pub fn bucket<T, K: Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut places, mut buckets) = (HashMap::default(), Vec::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert(buckets.len());
        buckets.resize_with(buckets.len().max(place + 1), Vec::new);
        buckets[place].push(item);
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
