//! Pools that gain threads from one dump to the next.

use foldhash::HashMap;
use serde::Serialize;

use super::groups::{pool_key, pools};
use crate::snapshot::{Snapshot, Thread, ThreadKind};

/// A healthy pool varies a little, so growth by fewer threads than this is not reported.
const LEAST_GROWTH: usize = 3;

/// A pool that has gained threads.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GrowingPool {
    /// The name of its threads, with `*` for each number that differs.
    pub pool: String,
    /// Its size in the first dump.
    pub from: usize,
    /// Its size in the last.
    pub to: usize,
}

/// Follows the sizes of pools through a series of dumps.
#[derive(Debug, Default)]
pub struct Growth {
    platform_pools: Census,
    /// Most dumps leave virtual threads out, so these are counted only in dumps that have them.
    virtual_pools: Census,
}

/// The pools of the last dump that was counted, by their keys.
#[derive(Debug, Default)]
struct Census {
    has_counted: bool,
    pools: HashMap<Vec<u8>, History>,
}

#[derive(Debug)]
struct History {
    sizes: GrowingPool,
    has_shrunk: bool,
}

impl Growth {
    pub fn add(&mut self, snapshot: &Snapshot) {
        // A dump that was cut off lacks threads that were there.
        if snapshot.incomplete {
            return;
        }
        self.platform_pools.count(snapshot, ThreadKind::Platform);
        if snapshot.coverage.virtual_threads {
            self.virtual_pools.count(snapshot, ThreadKind::Virtual);
        }
    }

    /// The pools that have grown and never shrunk, the largest growth first.
    pub fn growing_pools(&self) -> Vec<GrowingPool> {
        let mut growing = Vec::new();
        for census in [&self.platform_pools, &self.virtual_pools] {
            for History { sizes, has_shrunk } in census.pools.values() {
                if !has_shrunk && sizes.to >= sizes.from + LEAST_GROWTH {
                    growing.push(sizes.clone());
                }
            }
        }
        let growth = |pool: &GrowingPool| pool.to - pool.from;
        growing.sort_by(|a, b| growth(b).cmp(&growth(a)).then(a.pool.cmp(&b.pool)));
        growing
    }
}

impl Census {
    fn count(&mut self, snapshot: &Snapshot, kind: ThreadKind) {
        let earlier = std::mem::take(&mut self.pools);
        let is_counted = |thread: &&Thread| thread.kind == kind && !thread.frames.is_empty();
        for pool in pools(snapshot.threads.iter().filter(is_counted)) {
            let key = pool_key(&pool.name);
            let before = earlier.get(&key);
            let from = match before {
                Some(before) => before.sizes.from,
                // The pool has appeared since the first dump.
                None if self.has_counted => 0,
                None => pool.count,
            };
            let has_shrunk =
                before.is_some_and(|before| before.has_shrunk || pool.count < before.sizes.to);
            let sizes = GrowingPool {
                pool: pool.name,
                from,
                to: pool.count,
            };
            self.pools.insert(key, History { sizes, has_shrunk });
        }
        self.has_counted = true;
    }
}
