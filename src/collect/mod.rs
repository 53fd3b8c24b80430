//! One bundle of evidence for a ticket.

mod bundle;
mod cgroups;
mod gather;
mod incident;
mod redact;
mod sequence;

use std::path::Path;

use gather::Evidence;
pub use incident::{Incident, Settings};
pub use sequence::{Outcome, Step};

use crate::attach::Client;
use crate::error::{Error, Result};
use crate::inspect::Inspector;
use crate::sys::pending_file::PendingFile;

/// What goes into a bundle.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct CollectOptions {
    /// Add a heap dump. Its values are zeroed, unless secrets are kept.
    pub heap: bool,
    /// Add the class histogram however long the JVM pauses for it. It is otherwise taken of a small
    /// heap only.
    pub histogram: bool,
    /// Keep all properties, options, arguments and environment variables as they are, and the
    /// values in a heap dump.
    pub keep_secrets: bool,
    /// The JVM is known not to answer, so go straight to its memory.
    pub is_hung: bool,
}

/// A bundle that has been written.
#[derive(Debug)]
#[non_exhaustive]
pub struct Bundle {
    /// Its size.
    pub bytes: u64,
    /// What was tried, in order.
    pub steps: Vec<Step>,
    /// Whether it has a thread dump.
    pub has_stacks: bool,
    /// Why it is not all that it should be: the JVM died, the call was cancelled, or no stacks
    /// could be had, or no heap dump though one was wanted.
    pub shortfall: Option<Error>,
}

pub fn collect(
    inspector: &Inspector,
    path: &Path,
    options: CollectOptions,
    incident: Option<Incident>,
) -> Result<Bundle> {
    let client = &inspector.client;
    client.options.cancel.check()?;
    client.ensure_hotspot()?;
    // A caller who cannot act as the JVM's user would get an empty bundle.
    client.target_fs()?.identity().run(|| ())?;
    let _untidy = client.options.cancel.until_tidy();
    let output = PendingFile::create(path, false)?;
    let mut evidence = gather::gather(inspector, options, output.dir())?;
    if let Some(incident) = incident {
        incident.add_to(&mut evidence);
    }
    pack(evidence, options, output, path, &inspector.client)
}

fn pack(
    mut evidence: Evidence,
    options: CollectOptions,
    output: PendingFile,
    path: &Path,
    client: &Client,
) -> Result<Bundle> {
    if !options.keep_secrets {
        // The analysis and the page are made later, and so from the redacted text.
        redact::redact(&mut evidence);
    }
    let dir = bundle::directory_name(path);
    let mut written = bundle::write(&mut evidence, options, &dir, output.file(), &client.options);
    if let Err(cause @ (Error::Interrupted | Error::Malformed { .. })) = written {
        evidence.abandon_heap(cause);
        written = bundle::write(&mut evidence, options, &dir, output.file(), &client.options);
    }
    written?;
    Ok(Bundle {
        bytes: output.commit()?,
        has_stacks: !evidence.dumps.is_empty(),
        steps: evidence.steps,
        shortfall: evidence.shortfall,
    })
}
