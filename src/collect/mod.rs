//! One bundle of evidence for a ticket.

mod bundle;
mod gather;
mod redact;

use std::path::Path;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::jvm::Jvm;
use crate::sys::pending_file::PendingFile;
use crate::sys::wait::HeldSignals;
use gather::Evidence;

/// What goes into a bundle.
#[derive(Clone, Copy, Debug, Default)]
pub struct CollectOptions {
    /// Add a heap dump. It holds every secret that the JVM does, and cannot be redacted.
    pub heap: bool,
    /// Add the class histogram however long the JVM pauses for it. It is otherwise taken of a small heap only.
    pub histogram: bool,
    /// Keep all properties, options, arguments and environment variables as they are.
    pub keep_secrets: bool,
    /// The JVM is known not to answer, so go straight to its memory.
    pub is_hung: bool,
}

/// A bundle that has been written.
#[derive(Debug)]
pub struct Bundle {
    /// Its size.
    pub bytes: u64,
    /// What was tried, in order.
    pub steps: Vec<Step>,
    /// Whether it has a thread dump.
    pub has_stacks: bool,
    /// Why it is not all that it should be: the JVM died, a signal came, or no stacks could be had.
    pub shortfall: Option<Error>,
}

/// One step of a collection, as the manifest records it.
#[derive(Clone, Debug, Serialize)]
pub struct Step {
    /// What it gathers.
    pub name: String,
    /// How it went.
    pub outcome: Outcome,
    /// How long it took.
    pub millis: u64,
    /// Why it failed or was skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// How a [`Step`] went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// Its result is in the bundle.
    Ok,
    /// It was tried in vain.
    Failed,
    /// This JVM does not have it, or it was not worth trying.
    Skipped,
}

impl Jvm {
    /// Writes a `.tar.gz` of mode 0600 with thread dumps, their analysis, flags, properties and more. Forces no GC,
    /// and walks the heap only if that is brief or was asked for.
    ///
    /// The timeout in the options bounds each step. A step that fails does not stop the others. The JVM's
    /// death or a fatal signal does, and what has been gathered is still written.
    pub fn collect(&self, path: &Path, options: CollectOptions) -> Result<Bundle> {
        self.ensure_hotspot()?;
        self.target_fs()?.identity().run(|| ())?;
        let _held = HeldSignals::begin()?;
        let output = PendingFile::create(path, false)?;
        let mut evidence = gather::gather(self, options, output.dir())?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let dir = name.split(".tar").next().unwrap_or_default();
        if !options.keep_secrets {
            // All that is derived comes from the redacted text.
            redact::redact(&mut evidence);
        }
        let write = |evidence: &mut Evidence| {
            bundle::write(evidence, options, dir, output.file(), &self.client.options)
        };
        match write(&mut evidence) {
            Err(Error::Interrupted) => {
                evidence.abandon_heap();
                write(&mut evidence)?;
            }
            written => written?,
        }
        Ok(Bundle {
            bytes: output.commit()?,
            has_stacks: !evidence.dumps.is_empty(),
            steps: evidence.steps,
            shortfall: evidence.shortfall,
        })
    }
}
