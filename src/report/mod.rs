//! An [`Analysis`] for people and for other tools.

mod escape;
mod folded;
pub(crate) mod holders;
pub(crate) mod hot_threads;
#[cfg(feature = "html")]
mod html;
pub(crate) mod text;

pub(crate) use escape::escape_controls;
pub use folded::FoldedStacks;

use crate::analysis::{Analysis, count};

/// An [`Analysis`] for people to read. `Display` gives it as one screen of text, in which control
/// characters are spelled out.
#[derive(Clone, Copy, Debug)]
pub struct Report<'a> {
    analysis: &'a Analysis,
}

impl<'a> Report<'a> {
    /// The report on an analysis.
    pub fn new(analysis: &'a Analysis) -> Self {
        Self { analysis }
    }

    /// The size of the evidence, such as `3 dumps, 52 threads, Java 21`.
    fn extent(&self) -> String {
        let analysis = self.analysis;
        let dumps = count(analysis.dumps, "dump");
        let mut extent = format!("{dumps}, {}", count(analysis.threads, "thread"));
        if analysis.virtual_threads > 0 {
            extent += &format!(" ({} virtual)", analysis.virtual_threads);
        }
        if let Some(version) = analysis.last.java_version() {
            extent += &format!(", Java {version}");
        }
        if let Some(time) = &analysis.last.time {
            extent += &format!(", {time}");
        }
        extent
    }
}
