//! The holders of a heap as a table.

use super::escape_controls;
use super::text::{Emphasis, Line};
use crate::analysis::Holders;
use crate::analysis::holders::LEAST_PERCENT;
use crate::analysis::holders::words::{grouped, size};

/// The size of the evidence, such as `1.2 GB in 9,000,000 live objects`.
pub fn extent(heap: &Holders) -> String {
    let mut extent = format!(
        "{} in {} live objects",
        size(heap.live_bytes),
        grouped(heap.live_objects)
    );
    if heap.garbage_bytes > heap.live_bytes / 20 {
        extent += &format!(", beside {} of garbage", size(heap.garbage_bytes));
    }
    extent
}

pub fn lines(heap: &Holders) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut add = |emphasis, text: String| {
        let text = escape_controls(&text, &[]);
        lines.push(Line { emphasis, text });
    };
    if heap.out_of_memory {
        add(
            Emphasis::Alarm,
            "The dump was taken at an OutOfMemoryError.".into(),
        );
    }
    add(Emphasis::Heading, format!("The heap has {}:", extent(heap)));
    for holder in &heap.holders {
        let row = format!(
            "{:3.0}% {:>7}  {}",
            holder.percent,
            size(holder.bytes),
            holder.description
        );
        add(Emphasis::Heading, row);
        for detail in &holder.details {
            add(Emphasis::Plain, format!("{:16}{detail}", ""));
        }
    }
    if heap.holders.is_empty() {
        add(
            Emphasis::Plain,
            format!("No object, and no group of like objects, retains {LEAST_PERCENT}% of it."),
        );
    }
    lines
}
