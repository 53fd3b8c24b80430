//! Stacks in the folded form that flame-graph tools read.

use std::collections::BTreeMap;
use std::fmt;

use crate::analysis::bucket;
use crate::snapshot::Snapshot;

/// How often each stack of methods occurs. `Display` gives one `outer;inner count` line for each.
#[derive(Debug, Default, serde::Serialize)]
pub struct FoldedStacks(BTreeMap<String, usize>);

impl FoldedStacks {
    /// Counts the threads of one more dump.
    pub fn add(&mut self, snapshot: &Snapshot) {
        for alike in bucket(
            snapshot
                .threads
                .iter()
                .filter(|thread| !thread.frames.is_empty()),
            |thread| &thread.frames,
        ) {
            let methods = alike[0].frames.iter().rev().map(|frame| {
                frame
                    .method()
                    .replace(|c: char| c == ';' || c == ' ' || c.is_control(), "_")
            });
            *self
                .0
                .entry(methods.collect::<Vec<_>>().join(";"))
                .or_default() += alike.len();
        }
    }
}

impl fmt::Display for FoldedStacks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0
            .iter()
            .try_for_each(|(stack, count)| writeln!(f, "{stack} {count}"))
    }
}
