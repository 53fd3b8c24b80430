//! An [`Analysis`](crate::Analysis) for people and for other tools.

mod folded;
mod html;
mod text;

pub use folded::FoldedStacks;
pub use text::{Emphasis, Line, escape_controls};

use crate::analysis::{Analysis, count};

impl Analysis {
    /// The size of the evidence, such as `3 dumps, 52 threads, Java 21`.
    fn extent(&self) -> String {
        let mut parts = vec![count(self.dumps, "dump"), count(self.threads, "thread")];
        if self.virtual_threads > 0 {
            parts[1] += &format!(" ({} virtual)", self.virtual_threads);
        }
        parts.extend(
            self.last
                .java_version()
                .map(|version| format!("Java {version}")),
        );
        parts.extend(self.last.time.clone());
        parts.join(", ")
    }
}
