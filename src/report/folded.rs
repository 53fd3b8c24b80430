//! Stacks in the folded form that flame-graph tools read.

use std::collections::BTreeMap;
use std::fmt;

use crate::analysis::bucket;
use crate::analysis::profile::Profile;
use crate::snapshot::{Frame, Snapshot};

/// How often each stack of methods occurs. `Display` gives one `outer;inner count` line for each.
#[derive(Debug, Default, serde::Serialize)]
pub struct FoldedStacks(BTreeMap<String, usize>);

impl FoldedStacks {
    /// Counts the threads of one more dump.
    pub fn add(&mut self, snapshot: &Snapshot) {
        for alike in bucket(&snapshot.threads, |thread| &thread.frames) {
            let stack = &alike[0].frames;
            if !stack.is_empty() {
                *self
                    .0
                    .entry(fold(stack.iter().map(Frame::method)))
                    .or_default() += alike.len();
            }
        }
    }

    /// The stacks of a profile. The counts are in proportion to the time, and add up to about its
    /// number of samples.
    pub fn of_profile(profile: &Profile) -> Self {
        let mut counts = BTreeMap::new();
        for (stack, count) in super::profile::counts(profile) {
            *counts.entry(fold(stack.methods())).or_default() += count as usize;
        }
        Self(counts)
    }
}

/// Joins the methods, which come innermost first, the other way round.
fn fold<'a>(stack: impl DoubleEndedIterator<Item = &'a str>) -> String {
    let is_separator = |c: char| c == ';' || c == ' ' || c.is_control();
    let mut methods = Vec::new();
    for method in stack.rev() {
        methods.push(method.replace(is_separator, "_"));
    }
    methods.join(";")
}

impl fmt::Display for FoldedStacks {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (stack, count) in &self.0 {
            writeln!(f, "{stack} {count}")?;
        }
        Ok(())
    }
}
