//! Stacks in the folded form that flame-graph tools read.

use std::collections::BTreeMap;
use std::fmt;

use crate::analysis::bucket;
use crate::snapshot::{Snapshot, Stack};

/// How often each stack of methods occurs. `Display` gives one `outer;inner count` line for each.
#[derive(Debug, Default, serde::Serialize)]
pub struct FoldedStacks(BTreeMap<String, usize>);

impl FoldedStacks {
    /// Counts the threads of one more dump.
    pub fn add(&mut self, snapshot: &Snapshot) {
        for alike in bucket(&snapshot.threads, |thread| &thread.frames) {
            let stack = &alike[0].frames;
            if !stack.is_empty() {
                *self.0.entry(fold(stack)).or_default() += alike.len();
            }
        }
    }
}

/// Joins the methods, outermost first.
fn fold(stack: &Stack) -> String {
    let is_separator = |c: char| c == ';' || c == ' ' || c.is_control();
    let mut methods = Vec::new();
    for frame in stack.iter().rev() {
        methods.push(frame.method().replace(is_separator, "_"));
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
